"""Cells as they stand in a file, before anything is known about headers or types."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from schemas.datasets import MAX_COLUMNS
from schemas.errors import InvalidInput
from schemas.limits import Limits

_BYTES_PER_CELL = 16


@dataclass(frozen=True)
class Grid:
    cells: pl.DataFrame  # trimmed text, null where empty
    lines: pl.Series  # where each row starts in the file, from 1
    widths: pl.Series | None = None  # how many cells each row had, if rows can differ in that

    def __len__(self) -> int:
        return len(self.lines)

    def keep(self, rows: pl.Series) -> Self:
        if rows.all():
            return self
        widths = None if self.widths is None else self.widths.filter(rows)
        return type(self)(self.cells.filter(rows), self.lines.filter(rows), widths)


def check_size(rows: int, columns: int, limits: Limits) -> None:
    if columns > MAX_COLUMNS:
        raise InvalidInput(
            f"there are {columns:,} columns, and the limit is {MAX_COLUMNS:,}; send an NPZ file", "/file"
        )
    limits.check("max_dataset_bytes", rows * columns * _BYTES_PER_CELL)


def too_many_cells(line: int, found: int, expected: int) -> InvalidInput:
    return InvalidInput(
        f"line {line:,} has {found} cells, but the table has {expected} columns; put quotes around a cell that holds "
        "the delimiter, or set `delimiter`",
        "/file",
    )
