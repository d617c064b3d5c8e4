"""Samples in memory or mapped from a file, and walking over them in bounded pieces."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from schemas.tensors import Array
from services.preprocessing.features import Table

BLOCK_VALUES = 2**21


@dataclass(frozen=True)
class Samples:
    """Inputs, [rows, ...], and their targets if there are any."""

    x: Array
    y: Array | None = None
    label_texts: list[str] | None = None  # with these, `y` holds positions in this list


Data = Samples | Table | str  # what a dataset holds: arrays or images, columns, or a text


def rows_per_block(array: Array) -> int:
    return max(BLOCK_VALUES // max(math.prod(array.shape[1:]) * -(-array.itemsize // 8), 1), 1)


def blocks(array: Array, rows: Array | None = None) -> Iterator[Array]:
    """The array, or these rows of it, a few megabytes at a time."""
    size = rows_per_block(array)
    for start in range(0, len(array if rows is None else rows), size):
        yield array[start : start + size] if rows is None else array[rows[start : start + size]]
