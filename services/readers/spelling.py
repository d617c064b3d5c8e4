"""The one rule for a cell of a number or a date.

Each cell is read under both conventions: decimal point and comma, or day and month first. If only one can read it, or
both agree, that is its value, whatever else the file holds. Only an ambiguous cell, such as 1.078 or 01/02/2024, needs
a convention to be chosen for it, and is refused if none can be.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import polars as pl

from schemas.datasets import UploadOptions
from services.readers.cells import Cells, as_text, null_where, plain_numbers, without_missing
from services.readers.dates import DateOrder, read_dates
from services.readers.numbers import DecimalMark, read_numbers

Convention = DecimalMark | DateOrder
Quantity = Literal["number", "date"]

_QUESTIONS = {
    "number": 'which may be thousands or a fraction; set `decimal` to "." or ","',
    "date": "which may start with the day or the month; set `day_first`",
}
_LISTED_NUMBER = re.compile(r" *-?[0-9][0-9.,]* *")


class BadCell(ValueError):
    """The cell in `row` of a column can't be read. `fault` continues a sentence that quotes it."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(fault)
        self.row, self.fault = row, fault


@dataclass(frozen=True)
class Readings:
    """A column, read under both conventions."""

    type: Quantity
    cells: pl.Series
    by_convention: Mapping[Any, pl.Series]

    @classmethod
    def of_numbers(cls, cells: Cells, missing: Sequence[str], unit: str = "", suffixes: bool = True) -> "Readings":
        values = without_missing(cells.values, missing)
        if values.dtype.is_numeric():
            return cls("number", values, dict.fromkeys(".,", plain_numbers(values)))
        values = as_text(values)
        if cells.numbers is None:
            return cls("number", values, read_numbers(values, unit, suffixes))
        stored = null_where(plain_numbers(cells.numbers), values.is_null())
        by_mark = read_numbers(null_where(values, stored.is_not_null()), unit, suffixes)
        return cls("number", values, {mark: stored.fill_null(numbers) for mark, numbers in by_mark.items()})

    @classmethod
    def of_dates(cls, cells: Cells, missing: Sequence[str]) -> "Readings":
        if cells.values.dtype == pl.Datetime:
            return cls("date", cells.values, dict.fromkeys(("day", "month"), cells.values))
        text = as_text(without_missing(cells.values, missing))
        return cls("date", text, read_dates(text))

    @cached_property
    def either(self) -> pl.Series:
        """Each cell's value, under the first convention that can read it."""
        first, second = self.by_convention.values()
        return first.fill_null(second) if first.has_nulls() and first is not second else first

    @cached_property
    def ambiguous(self) -> pl.Series:
        """The positions of the cells that have two values."""
        first, second = self.by_convention.values()
        return pl.Series(dtype=pl.UInt32) if first is second else (first != second).arg_true()

    @cached_property
    def shown(self) -> set[Convention]:
        """The conventions that some cell can only be read by."""
        first, second = self.by_convention
        unreadable = self.either.null_count()
        pairs = (first, second), (second, first)
        return {shown for shown, other in pairs if self.by_convention[other].null_count() > unreadable}

    def settled(self, choose: Callable[[str], Convention | None], missing: Sequence[str]) -> pl.Series:
        """The values. `choose` gives the convention of the ambiguous cells that have a separator, if it can."""
        values, convention = self.either, None
        if len(self.ambiguous):
            separators = self.cells.gather(self.ambiguous).str.normalize("NFKC").str.extract(r"\d(\D)")
            for separator in separators.unique(maintain_order=True):
                rows = self.ambiguous.filter(separators == separator)
                if (convention := choose(separator)) is None:
                    raise BadCell(rows[0], _QUESTIONS[self.type])
                values = values.clone().scatter(rows, self.by_convention[convention].gather(rows))
        if self.type == "number" and (listed := list(filter(_LISTED_NUMBER.fullmatch, missing))):
            by_mark = read_numbers(pl.Series(listed).str.strip_chars())
            markers = by_mark["."].fill_null(by_mark[","])
            values = null_where(values, values.is_in(markers.drop_nulls().to_list()))
        return values


def stated_convention(quantity: Quantity, options: UploadOptions) -> Convention | None:
    if quantity == "number":
        return options.decimal
    return None if options.day_first is None else "day" if options.day_first else "month"


def usual_convention(quantity: Quantity, separator: str, delimiter: str | None) -> Convention | None:
    """What an ambiguous cell nearly always means in a file with this delimiter, if anything."""
    if quantity == "date":
        return "day" if separator == "." else None  # whoever writes points starts with the day
    if delimiter == ";":  # what spreadsheets write where the comma is the decimal mark
        return "," if separator == "," else None
    return "." if separator == "." or delimiter in (None, ",") else None


def only(conventions: set[Convention]) -> Convention | None:
    return next(iter(conventions)) if len(conventions) == 1 else None
