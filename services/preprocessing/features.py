"""A table's columns as codes: numbers that need no more than arithmetic to become a network's inputs."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from operator import getitem, itemgetter
from typing import Annotated, Any, Literal

import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from .spelling import (
    DecimalMark,
    as_text,
    find_labels,
    plain_numbers,
    read_dates,
    read_numbers,
    trimmed,
    unread,
)
from .tokens import Vocabulary

Table = dict[str, pl.Series]  # not a DataFrame, which would take a name such as "^a$" for a pattern


class BadCell(ValueError):
    """A column is missing, or the cell in `row` can't be read."""

    def __init__(self, detail: str, column: str, row: int | None = None) -> None:
        super().__init__(detail)
        self.column, self.row = column, row


def fold(name: str) -> str:
    """Drop what doesn't matter in a column's name."""
    return " ".join(name.casefold().replace("_", " ").split())


def find_columns(wanted: Collection[str], names: Iterable[str]) -> list[str | None]:
    """The one of `names` that each wanted name means. No column stands in for another that is wanted too.

    >>> find_columns(["a", "A", "b_c"], ["B c", "a"])
    ['a', None, 'B c']
    """
    present, exact = dict.fromkeys(names), set(wanted)
    if exact <= present.keys():
        return list(wanted)
    folded = {fold(name): name for name in reversed(present) if name not in exact}
    return [name if name in present else folded.get(fold(name)) for name in wanted]


def find_column(name: str, names: Collection[str]) -> str | None:
    return name if name in names else find_columns([name], names)[0]


def take_columns(table: Table, names: Collection[str]) -> Table:
    """These columns, under these names. The table's order, letter case and extra columns don't matter."""
    taken = {}
    for name, column in zip(names, find_columns(names, table), strict=True):
        if column is None:
            raise BadCell(f"the column {name!r} is missing; add it, with empty cells if you have no values", name)
        taken[name] = table[column]
    return taken


class _Feature(BaseModel):
    name: str

    def _read(self, cells: pl.Series, what: str, readers: Iterable[Callable[[], pl.Series]]) -> pl.Series:
        """What the first reader gives that can read every cell."""
        faults = []
        for read in readers:
            if (left := unread(cells, values := read())).is_empty():
                return values
            faults.append(left[0])
        detail = f"{cells[faults[0]][:60]!r} in the column {self.name!r} is not {what}; correct it, or leave it empty"
        raise BadCell(detail, self.name, faults[0])


class _Quantity(_Feature):
    """One code: the value, or NaN if it is missing."""

    mean: float = 0
    std: float = 1
    flags_missing: bool = False
    knots: list[float] = []  # standardized quantiles; the network also gets how far the value is from each to the next
    periods: list[float] = []  # the network also gets the sine and cosine of the value's phase in each


class NumberFeature(_Quantity):
    type: Literal["number"] = "number"
    decimal: DecimalMark = "."
    unit: str = ""

    def read(self, text: pl.Series) -> pl.Series:
        return read_numbers(text, self.decimal, self.unit)

    def codes(self, cells: pl.Series) -> NDArray[Any]:
        if cells.dtype.is_numeric():
            return plain_numbers(cells).to_numpy()
        text = as_text(cells)
        marks: list[DecimalMark] = [".", ","] if self.decimal == "." else [",", "."]
        return self._read(text, "a number", (lambda m=m: read_numbers(text, m, self.unit) for m in marks)).to_numpy()


class DateFeature(_Quantity):
    """Its value is the seconds since 1970."""

    type: Literal["date"] = "date"
    day_first: bool | None = None  # None if the training data didn't show it

    def read(self, text: pl.Series) -> pl.Series:
        return read_dates(text, bool(self.day_first))

    def codes(self, cells: pl.Series) -> NDArray[Any]:
        if cells.dtype != pl.Datetime:
            text = as_text(cells)
            orders = [bool(self.day_first), not self.day_first]
            cells = self._read(text, "a date", (lambda o=o: read_dates(text, o) for o in orders))
            if self.day_first is None and len(unclear := (cells != read_dates(text, True)).arg_true()):
                detail = f"{text[unclear[0]]!r} in the column {self.name!r} has two meanings; write it as YYYY-MM-DD"
                raise BadCell(detail, self.name, unclear[0])
        return (cells.dt.epoch("ms") / 1000).to_numpy()


class CategoryFeature(_Feature):
    """One code: the position in `values`, where None stands for a missing cell, or one past their end."""

    type: Literal["category"] = "category"
    values: list[str | None]
    trains_others: bool  # whether training met values too rare to be listed
    written_as: NumberFeature | DateFeature | None = None  # if its values are those, in the file's own spelling

    def codes(self, cells: pl.Series) -> NDArray[Any]:
        found = find_labels(cells, self.values)
        if self.written_as and cells.dtype == pl.String and (found < 0).any():
            respelled = as_text(self.written_as.read(cells)).fill_null(cells)
            found = found.zip_with(found >= 0, find_labels(respelled, self.values))
        return found.replace(-1, len(self.values)).to_numpy()

    def slots(self) -> list[float]:
        """What each code sets its input to. An input that never trained stays 0, since its weights are random."""
        return [1.0] * len(self.values) + [float(self.trains_others)]


class TextFeature(_Feature):
    """A code for each of the first tokens."""

    type: Literal["text"] = "text"
    vocabulary: Vocabulary

    def codes(self, cells: pl.Series) -> NDArray[Any]:
        return self.vocabulary.encode_cells(as_text(cells))

    def slots(self) -> list[float]:
        return [0.0, 0.0] + [1.0] * len(self.vocabulary.tokens)


Feature = Annotated[NumberFeature | DateFeature | CategoryFeature | TextFeature, Field(discriminator="type")]


def code_count(feature: Feature) -> int:
    return feature.vocabulary.context_length if feature.type == "text" else 1


def rows_to_table(rows: Sequence[Mapping[str, object]], features: Sequence[Feature]) -> Table:
    """Line objects up by column name."""
    keys_in = cache(partial(find_columns, [feature.name for feature in features]))
    keys, table = [keys_in(tuple(row)) for row in rows], {}
    for position, feature in enumerate(features):
        names: list[Any] = list(map(itemgetter(position), keys))
        if None in names:
            detail = f"the column {feature.name!r} is missing; add it, as null if you have no value"
            raise BadCell(detail, feature.name, names.index(None))
        table[feature.name] = _series(feature, list(map(getitem, rows, names)))
    return table


def _series(feature: Feature, cells: Sequence[object]) -> pl.Series:
    if feature.type == "number" and set(map(type, cells)) <= {float, type(None)}:
        return pl.Series(cells, dtype=pl.Float64)
    mark = feature.decimal if feature.type == "number" else "."

    def write(cell: object) -> str | None:
        if isinstance(cell, float):
            return None if math.isnan(cell) else str(cell).removesuffix(".0").replace(".", mark)
        return None if cell is None else str(cell)

    return trimmed(pl.Series(list(map(write, cells)), dtype=pl.String))
