"""A table's columns as codes: numbers that need no more than arithmetic to become a network's inputs."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from operator import getitem, itemgetter
from typing import Annotated, Any, Literal

import numpy as np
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
    without_missing,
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


def find_column(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that is meant."""
    return name if name in names else next((other for other in names if fold(other) == fold(name)), None)


def take_columns(table: Table, names: Iterable[str]) -> Table:
    """These columns, under these names. The table's order, letter case and extra columns don't matter."""
    found = {name: find_column(name, table) for name in names}
    for name, column in found.items():
        if column is None:
            raise BadCell(f"the column {name!r} is missing; add it, with empty cells if you have no values", name)
    return {name: table[column] for name, column in found.items() if column is not None}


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

    def codes(self, cells: pl.Series) -> NDArray[Any]:
        return find_labels(cells, self.values).replace(-1, len(self.values)).to_numpy()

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


def rows_to_table(rows: Sequence[Mapping[str, object]], features: Sequence[Feature], missing: Sequence[str]) -> Table:
    """Line objects up by column name."""

    @cache
    def keys_in(layout: tuple[str, ...]) -> list[str | None]:
        return [find_column(feature.name, layout) for feature in features]

    keys, table = [keys_in(tuple(row)) for row in rows], {}
    for position, feature in enumerate(features):
        names: list[Any] = list(map(itemgetter(position), keys))
        if None in names:
            detail = f"the column {feature.name!r} is missing; add it, as null if you have no value"
            raise BadCell(detail, feature.name, names.index(None))
        table[feature.name] = _series(feature, list(map(getitem, rows, names)), missing)
    return table


def _series(feature: Feature, cells: Sequence[object], missing: Sequence[str]) -> pl.Series:
    if feature.type == "number" and set(map(type, cells)) <= {float, type(None)}:
        return pl.Series(cells, dtype=pl.Float64)
    mark = feature.decimal if feature.type == "number" else "."

    def write(cell: object) -> str | None:
        if isinstance(cell, float):
            return None if math.isnan(cell) else str(cell).replace(".", mark)
        return None if cell is None else str(cell)

    return without_missing(trimmed(pl.Series(list(map(write, cells)), dtype=pl.String)), missing)


def encode_columns(table: Table, features: Sequence[Feature]) -> NDArray[Any]:
    """[rows, codes], in the order of the features."""
    columns = take_columns(table, (feature.name for feature in features))
    return np.column_stack([feature.codes(columns[feature.name]) for feature in features]).astype(
        np.float64, copy=False
    )
