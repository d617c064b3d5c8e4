"""Reading a table's columns for a model.

An ambiguous cell is presumed to mean what it would have meant in the training file, or in that file's plain twin. That
follows from the model and the delimiter, never from other rows. Those settle only what has no such presumption, and
where they contradict one, the cell is refused. So adding a row can't turn another row's answer into a different one.
"""

import re
from collections.abc import Collection
from functools import partial

import polars as pl

from schemas.datasets import UploadOptions
from services.readers.cells import NO, YES, Cells, Table, as_text, unread, without_missing
from services.readers.grid import RawTable
from services.readers.names import find_columns
from services.readers.numbers import CURRENCY, find_unit
from services.readers.spelling import (
    BadCell,
    Convention,
    Readings,
    as_dates,
    as_numbers,
    as_plain_numbers,
    only,
    stated_convention,
    usual_convention,
    without_markers,
)
from services.readers.table_format import ColumnFormat, TableFormat, without_na

_AS_DIGITS = dict.fromkeys(YES, "1") | dict.fromkeys(NO, "0")


def presumed_convention(
    column: ColumnFormat, separator: str, delimiter: str | None, trained_delimiter: str | None
) -> Convention | None:
    """What an ambiguous cell with this separator means to a model, in a file with this delimiter."""
    assert column.type != "text"
    usual, was_seen = usual_convention(column.type, separator, delimiter), separator in column.separators
    if column.type == "date":
        if was_seen and column.convention:
            return column.convention
        return usual if column.convention in (None, usual) else None

    may_be_twin = separator == "." and delimiter in (None, ",")
    if was_seen:
        if may_be_twin and column.convention == ",":  # training had points for thousands, and its twin for fractions
            return "," if column.is_whole or (column.is_whole is None and delimiter is None) else None
        is_like_training = None in (delimiter, trained_delimiter) or delimiter == trained_delimiter
        return column.convention if is_like_training or usual == column.convention else None
    if not may_be_twin and usual != column.convention:
        return None
    # The column never had this separator. Thousands suit one of large whole numbers, and a fraction any other.
    return usual if (separator != usual) == bool(column.is_whole and column.is_large) else None


class TrainedReader:
    """Reads the columns of one table as a model's training file was read."""

    def __init__(self, table: RawTable, trained: TableFormat, options: UploadOptions) -> None:
        self._table, self._trained, self._options = table, trained, options
        self._missing = [*trained.missing_values, *(options.missing_values or ())]
        found = zip(trained.columns, find_columns(trained.names, table.columns), strict=True)
        self._present = {column.name: (column, name) for column, name in found if name is not None}
        self._readings: dict[str, Readings] = {}
        self._shown: dict[tuple[str, Convention | None], set[Convention]] = {}

    def read(self, names: Collection[str], quantities: Collection[str]) -> Table:
        """These columns. The cells of `quantities` must be readable; any other that isn't stays text."""
        for name in names:
            if name not in self._present:
                raise self._table.missing_column(name)
        return {name: self._read(name, name in quantities) for name in names}

    def _read(self, name: str, is_quantity: bool) -> pl.Series:
        column, key = self._present[name]
        if column.type == "text":
            missing = without_na(self._missing) if column.has_na_code else self._missing
            return as_text(without_missing(self._table.columns[key].values, missing))
        readings = self._both_ways(name)
        try:
            values = without_markers(readings.settled(partial(self._choose, column)), self._missing)
            left = unread(readings.cells, readings.either)
            if len(left) and is_quantity:
                raise BadCell(left[0], f"which is not a {column.type}; correct it, or leave it empty")
        except BadCell as bad:
            raise self._table.bad_cell(name, readings.cells, bad) from None
        return as_text(values).scatter(left, readings.cells.gather(left)) if len(left) else values

    def _both_ways(self, name: str) -> Readings:
        if name not in self._readings:
            column, key = self._present[name]
            written = self._table.columns[key]
            cells = Cells(without_missing(written.values, self._missing), written.numbers)
            self._readings[name] = as_dates(cells) if column.type == "date" else self._numbers(column, cells)
        return self._readings[name]

    def _numbers(self, column: ColumnFormat, cells: Cells) -> Readings:
        if plain := as_plain_numbers(cells):
            return plain
        if column.is_binary and cells.values.dtype == pl.String:
            digits = cells.values.str.to_lowercase().replace_strict(_AS_DIGITS, default=None)
            cells = Cells(digits.fill_null(cells.values), cells.numbers)
        readings = as_numbers(cells, column.unit)
        if column.unit or (left := unread(readings.cells, readings.either)).is_empty():
            return readings
        # A currency is only formatting. Any other unit may change what a number means.
        sign = find_unit(readings.cells.gather(left))
        return as_numbers(cells, sign) if re.fullmatch(CURRENCY, sign) else readings

    def _shown_by(self, quantity: str, convention: Convention | None) -> set[Convention]:
        """What the file shows in its columns of this type: in all, or in those that training read by one convention."""
        if (quantity, convention) not in self._shown:
            columns = (column for column, _ in self._present.values() if column.type == quantity)
            alike = (c for c in columns if convention is None or (c.convention == convention and not c.is_mixed))
            self._shown[quantity, convention] = {shown for c in alike for shown in self._both_ways(c.name).shown}
        return self._shown[quantity, convention]

    def _choose(self, column: ColumnFormat, separator: str) -> Convention | None:
        assert column.type != "text"
        stated = stated_convention(column.type, self._options)
        is_exception = stated == stated_convention(column.type, self._trained.options) != column.convention
        if stated and not is_exception:
            return stated
        delimiters = self._table.reading.delimiter, self._trained.reading.delimiter
        if (presumed := presumed_convention(column, separator, *delimiters)) is None:
            return only(self._shown_by(column.type, None))
        if column.is_mixed and presumed == column.convention:
            return presumed
        shown = self._both_ways(column.name).shown
        if column.convention is not None:
            shown = shown | self._shown_by(column.type, column.convention)
        return presumed if shown <= {presumed} else None
