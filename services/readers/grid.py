"""Cells as they stand in a file: a grid while its header is unknown, and then a table of named columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Self

import polars as pl

from schemas.base import Notice, brief, listed
from schemas.datasets import MAX_COLUMNS, Reading, Split
from schemas.errors import InvalidInput, json_pointer
from schemas.limits import Limits
from services.readers.cells import Cells, as_text
from services.readers.spelling import BadCell

Row = tuple[str | None, ...]

_BYTES_PER_CELL = 16


@dataclass(frozen=True)
class Grid:
    cells: pl.DataFrame  # trimmed text, null where empty
    lines: pl.Series  # where each row starts in the file, from 1
    widths: pl.Series | None = None  # how many cells each row had, if rows can differ in that
    numbers: pl.DataFrame | None = None  # the cells that the format stores as numbers, if it has such

    @classmethod
    def of(cls, rows: Sequence[Sequence[Any]]) -> Self:
        """From rows of Python's values."""
        text, numbers = {}, {}
        for position, values in enumerate(zip_longest(*rows)):
            cells, name = Cells.of(values), f"c{position}"
            stored = cells.values if cells.values.dtype.is_float() else cells.numbers
            text[name] = as_text(cells.values)
            numbers[name] = pl.repeat(None, len(rows), dtype=pl.Float64, eager=True) if stored is None else stored
        return cls(pl.DataFrame(text), counted_lines(len(rows)), numbers=pl.DataFrame(numbers))

    def __len__(self) -> int:
        return len(self.lines)

    def keep(self, rows: pl.Series) -> Self:
        if rows.all():
            return self
        widths = None if self.widths is None else self.widths.filter(rows)
        numbers = None if self.numbers is None else self.numbers.filter(rows)
        return type(self)(self.cells.filter(rows), self.lines.filter(rows), widths, numbers)

    def between(self, start: int, stop: int) -> Self:
        widths = None if self.widths is None else self.widths[start:stop]
        numbers = None if self.numbers is None else self.numbers[start:stop]
        return type(self)(self.cells[start:stop], self.lines[start:stop], widths, numbers)

    def column(self, position: int) -> Cells:
        text = self.cells.to_series(position).alias("")
        if self.numbers is None or not (numbers := self.numbers.to_series(position).alias("")).count():
            return Cells(text)
        return Cells(numbers) if numbers.count() == text.count() else Cells(text, numbers)


@dataclass(frozen=True)
class RawTable:
    """Named columns whose cells are still to be read."""

    columns: Mapping[str, Cells]
    lines: pl.Series  # each row's line in its file, or its place among the records, from 1
    reading: Reading
    skipped_rows: int = 0
    warnings: list[Notice] = field(default_factory=list)
    headings: list[str] | None = None  # the file's own names, if `column_names` replaced them
    files: list[str] | None = None  # if each row is a file, its name
    splits: list[Split] | None = None  # each row's, if the author kept them in folders such as train and test
    is_inline: bool = False  # whether the rows came in a request's body, where a pointer can name a cell

    def bad_cell(self, name: str, cells: pl.Series, bad: BadCell) -> InvalidInput:
        place = f"{'line' if self.reading.format in ('delimited', 'workbook') else 'row'} {self.lines[bad.row]:,}"
        detail = f"{place} has {brief(as_text(cells)[bad.row])} in the column {brief(name)}, {bad.fault}"
        if self.is_inline:
            return InvalidInput(f"{detail}{' in `options`' * ('; set `' in bad.fault)}", json_pointer(bad.row, name))
        return InvalidInput(detail, "/file")

    def missing_column(self, name: str) -> InvalidInput:
        way_out = ". For a file without a header, say what its columns are in `column_names`"
        return InvalidInput(
            f"the column {brief(name)} is missing among {listed(self.columns)}; add it, with empty cells if you have "
            f"no values{way_out * (self.reading.header is not None)}",
            "/file",
        )


def counted_lines(rows: int) -> pl.Series:
    return pl.int_range(1, rows + 1, eager=True)


def check_size(rows: int, columns: int, limits: Limits) -> None:
    if columns > MAX_COLUMNS:
        raise InvalidInput(
            f"there are {columns:,} columns, and the limit is {MAX_COLUMNS:,}; send an NPZ file", "/file"
        )
    limits.check("max_dataset_bytes", rows * columns * _BYTES_PER_CELL)
