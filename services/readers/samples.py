"""Samples in memory or mapped from a file, and walking over them in bounded pieces."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from schemas.tensors import Array

BLOCK_VALUES = 2**21

_TORCH_LACKS = {"uint16": "int32", "uint32": "int64", "uint64": "float64", "float128": "float64"}


@dataclass(frozen=True)
class Samples:
    """Inputs, [rows, ...], and their targets if there are any."""

    x: Array
    y: Array | None = None
    label_texts: list[str] | None = None  # with these, `y` holds positions in this list


def torch_ready(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A dtype that holds these values, and that torch computes with."""
    return np.dtype(_TORCH_LACKS.get(dtype.name, dtype)).newbyteorder("=")


def rows_per_block(array: Array) -> int:
    return max(BLOCK_VALUES // max(math.prod(array.shape[1:]) * -(-array.itemsize // 8), 1), 1)


def blocks(array: Array, rows: Array | None = None) -> Iterator[Array]:
    """The array, or these rows of it, a few megabytes at a time."""
    size = rows_per_block(array)
    for start in range(0, len(array if rows is None else rows), size):
        yield array[start : start + size] if rows is None else array[rows[start : start + size]]
