"""A column's cells before they have a type, and the words that stand for a missing one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import polars as pl

Table = dict[str, pl.Series]  # not a DataFrame, which would take a name such as "^a$" for a pattern

MISSING = ("na", "n/a", "?", "nan", "null", "#n/a")
# Where a number or a date is expected, these can only mean that there is none.
NO_VALUE = r"(?i)^(none|nil|nat|<na>|n\.a\.?|\\n|[-–—.…]+|:( [a-z])?|[-+]?(inf|infinity|∞)|#[a-z/0]+[!?])$"
YES, NO = ("yes", "y", "true", "t"), ("no", "n", "false", "f")
LARGEST_NUMBER = 1e100  # its square still fits a float64
LARGEST_EXACT = 2**53  # beyond it, a float64 can't tell whole numbers apart

_DECIMAL = re.compile(r" *-?[0-9]+(\.[0-9]*)? *")
_SAMPLE_CELLS = 500


@dataclass(frozen=True)
class Cells:
    """One column, as its file holds it."""

    values: pl.Series  # trimmed text, null where empty; or floats or datetimes, if the format stores those
    numbers: pl.Series | None = None  # among text, the cells that the format stores as numbers
    sent: Sequence[object] | None = None  # the values themselves, if they came as JSON

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Cells":
        """From Python's values. A number stays that number, whatever stands beside it.

        >>> cells = Cells.of([1.234, " 2,5", None, True])
        >>> cells.values.to_list(), cells.numbers.to_list()
        (['1.234', '2,5', None, 'true'], [1.234, None, None, None])
        """
        kinds = set(map(type, values)) - {type(None)}
        if kinds <= {float} or (kinds <= {float, int} and all(abs(v or 0) < LARGEST_EXACT for v in values)):
            return cls(pl.Series([None if v != v else v for v in values], dtype=pl.Float64, strict=False), sent=values)
        floats = {kind for kind in kinds if issubclass(kind, Real) and not issubclass(kind, Integral)}
        words = values if kinds == {str} else [None if type(v) in floats else _written(v) for v in values]
        text = trimmed(pl.Series(words, dtype=pl.String))
        if not floats:
            return cls(text, sent=values)
        numbers = pl.Series([v if type(v) in floats else None for v in values], dtype=pl.Float64).fill_nan(None)
        return cls(text.fill_null(as_text(numbers)), numbers, values)

    def as_sent(self) -> list[object]:
        return as_text(self.values).to_list() if self.sent is None else list(self.sent)


def _written(value: object) -> str | None:
    if value is None or type(value) is str:
        return value
    if type(value) is bool:
        return str(value).lower()
    return f"{value.total_seconds():.15g}" if type(value) is timedelta else str(value)


def null_where(cells: pl.Series, condition: pl.Series) -> pl.Series:
    return cells.set(condition, None) if condition.any() else cells


def trimmed(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars()
    return null_where(cells, cells == "")


def sample_of(cells: pl.Series) -> pl.Series:
    present = cells.drop_nulls()
    return present.gather_every(len(present) // _SAMPLE_CELLS + 1)


def as_text(cells: pl.Series) -> pl.Series:
    """Cells of any type as text, with whole numbers written as such."""
    if cells.dtype == pl.String:
        return cells
    text = cells.cast(pl.String)
    if cells.dtype == pl.Datetime:
        return text.str.replace(r"( 00:00:00)?\.0+$", "")
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def plain_numbers(cells: pl.Series) -> pl.Series:
    """The cells that are numbers as a program writes them; null for the others."""
    numbers = cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64, strict=False)
    extremes: list[Any] = [numbers.min(), numbers.max(), numbers.sum()]  # only the sum shows a NaN
    if all(abs(extreme or 0) <= LARGEST_NUMBER for extreme in extremes):
        return numbers
    return null_where(numbers, ~numbers.is_between(-LARGEST_NUMBER, LARGEST_NUMBER))


def numbers_among(words: Sequence[str]) -> list[float]:
    """Such as the -999 that some files write for a missing value."""
    return [float(word) for word in words if _DECIMAL.fullmatch(word)]


def without_missing(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Cells with null for the words that stand for a missing value, in any letter case.

    >>> without_missing(pl.Series(["na", "-999.0", "5"]), ["NA", "-999"]).to_list()
    [None, None, '5']
    """
    if (numbers := numbers_among(missing)) and not cells.dtype.is_temporal():
        cells = null_where(cells, plain_numbers(cells).is_in(numbers))
    if not missing or cells.dtype != pl.String:
        return cells
    return null_where(cells, cells.str.contains(f"(?i)^({'|'.join(pl.escape_regex(w.strip()) for w in missing)})$"))


def unread(cells: pl.Series, values: pl.Series) -> pl.Series:
    """The positions of the cells that hold something, but gave no value."""
    if cells.dtype != pl.String or not values.has_nulls():
        return pl.Series(dtype=pl.UInt32)
    positions = (values.is_null() & cells.is_not_null()).arg_true()
    if positions.is_empty():
        return positions
    left = without_missing(cells.gather(positions), MISSING)
    return positions.filter(~left.str.contains(NO_VALUE))
