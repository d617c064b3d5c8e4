"""The one rule for a cell of a number or a date.

Each cell is read under both conventions: decimal point and comma, or day and month first. If only one can read it, or
both agree, that is its value, whatever else the file holds. Only an ambiguous cell, such as 1.078 or 01/02/2024, needs
a convention to be chosen for it, and is refused if none can be.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import polars as pl

from schemas.datasets import UploadOptions
from services.readers.cells import Cells, as_text, null_where, plain_numbers
from services.readers.dates import DateOrder, read_dates
from services.readers.numbers import POINT_IS_DECIMAL, DecimalMark, read_numbers

Convention = DecimalMark | DateOrder
Quantity = Literal["number", "date"]
Choose = Callable[[str], Convention | None]

_GLANCE = 1000
_QUESTIONS = {
    "number": 'which may be thousands or a fraction; set `decimal` to "." or ","',
    "date": "which may start with the day or the month; set `day_first`",
}
_LISTED_NUMBER = re.compile(r" *-?[0-9][0-9.,]*([eE][-+]?[0-9]+)? *")


class BadCell(ValueError):
    """The cell in `row` of a column can't be read. `fault` continues a sentence that quotes it."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(fault)
        self.row, self.fault = row, fault


class Readings:
    """A column of text, read under both conventions."""

    def __init__(self, quantity: Quantity, cells: pl.Series, by_convention: Mapping[Any, pl.Series]) -> None:
        self.type, self.cells, self._by_convention = quantity, cells, by_convention
        first, second = by_convention.values()
        self.either = first.fill_null(second) if first.has_nulls() else first  # by the first that can read each cell

    @cached_property
    def shown(self) -> set[Convention]:
        """The conventions that some cell can only be read by."""
        (first, by_first), (second, by_second) = self._by_convention.items()
        unreadable = self.either.null_count()
        return {shown for shown, other in ((first, by_second), (second, by_first)) if other.null_count() > unreadable}

    @cached_property
    def separators(self) -> str:
        """Those that stand between the digits of any cell."""
        marks = ".," if self.type == "number" else "./- "
        return "".join(mark for mark in marks if self.cells.str.contains(mark, literal=True).any())

    def settled(self, choose: Choose) -> pl.Series:
        """The values. `choose` gives the convention of the ambiguous cells that have a separator, if it can."""
        values, (first, second) = self.either, self._by_convention.values()
        if first is second or (ambiguous := (first != second).arg_true()).is_empty():
            return values
        separators = self.cells.gather(ambiguous).str.normalize("NFKC").str.extract(r"\d(\D)")
        for separator in separators.unique(maintain_order=True):
            rows = ambiguous.filter(separators == separator)
            if (convention := choose(separator)) is None:
                raise BadCell(rows[0], _QUESTIONS[self.type])
            values = values.clone().scatter(rows, self._by_convention[convention].gather(rows))
        return values


class _Stored(Readings):
    """A column that its format stores as numbers or dates, so that nothing is open."""

    def __init__(self, quantity: Quantity, values: pl.Series) -> None:
        self.type, self.cells, self.either, self.shown, self.separators = quantity, values, values, set(), ""

    def settled(self, choose: Choose) -> pl.Series:
        return self.either


class _PlainNumbers(Readings):
    """Numbers as a program writes them. That is the commonest column, and it seldom needs a second reading."""

    def __init__(self, text: pl.Series, numbers: pl.Series) -> None:
        self.type, self.cells, self.either = "number", text, numbers
        parts = (text.head(_GLANCE), text) if len(text) > _GLANCE else (text,)
        self.shown = {"."} if any(part.str.contains(POINT_IS_DECIMAL).any() for part in parts) else set()
        self.separators = "." if self.shown or text.str.contains(".", literal=True).any() else ""

    def settled(self, choose: Choose) -> pl.Series:
        if not self.separators or choose(".") == ".":
            return self.either
        return Readings("number", self.cells, read_numbers(self.cells)).settled(choose)


def as_plain_numbers(cells: Cells) -> Readings | None:
    """The readings of a column that has nothing but plain numbers, if it is one."""
    if cells.values.dtype.is_numeric():
        return _Stored("number", plain_numbers(cells.values))
    if cells.values.dtype != pl.String or cells.numbers is not None:
        return None
    numbers = plain_numbers(cells.values)
    return _PlainNumbers(cells.values, numbers) if numbers.null_count() == cells.values.null_count() else None


def as_numbers(cells: Cells, unit: str = "", suffixes: bool = True) -> Readings:
    text = as_text(cells.values)
    if cells.numbers is None:
        return Readings("number", text, read_numbers(text, unit, suffixes))
    stored = null_where(plain_numbers(cells.numbers), text.is_null())
    text = null_where(text, stored.is_not_null())
    by_mark = read_numbers(text, unit, suffixes)
    return Readings("number", text, {mark: stored.fill_null(numbers) for mark, numbers in by_mark.items()})


def as_dates(cells: Cells) -> Readings:
    if cells.values.dtype == pl.Datetime:
        return _Stored("date", cells.values)
    return Readings("date", text := as_text(cells.values), read_dates(text))


def missing_markers(missing: Sequence[str]) -> list[float]:
    """The numbers among the words for a missing value, however the list spells them."""
    if not (listed := list(filter(_LISTED_NUMBER.fullmatch, missing))):
        return []
    return as_numbers(Cells(pl.Series(listed).str.strip_chars())).either.drop_nulls().to_list()


def without_markers(values: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Numbers with null for those that stand for a missing value."""
    if not values.dtype.is_numeric() or not (markers := missing_markers(missing)):
        return values
    return null_where(values, values.is_in(markers))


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
