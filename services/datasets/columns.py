"""What a column holds, worked out from all of its cells."""

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from schemas.base import Notice, brief
from schemas.datasets import Column, ColumnType, UploadOptions
from services.datasets.words import has_na_code, kind_of_words, merge_spellings
from services.readers.cells import Cells, as_text, plain_numbers, sample_of, unread, without_missing
from services.readers.dates import TIME_OF_DAY, read_dates
from services.readers.names import ID_NAME
from services.readers.numbers import FLAGGED, find_unit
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
from services.readers.table_format import ColumnFormat, missing_words, without_na

_FEW_VALUES = 20
_DATE_LIKE = r"\d{4}|\d\d?[-/ ]\w+[-/ ]\d\d|\d\d\.\d\d\.\d\d"
_DATE_NAME = re.compile(
    r"(?i:(?<!to)(^|[\W_])(dates?|dt|fecha|dob|дата)($|[\W_\d])|(?<=\w)(?<!candi)(?<!up)(?<!to)(?<!to_)date$|datum$|日期"
    r"|^(day|month|period|timestamp)$)|[a-z](?<!To)Date|^Date[A-Z]"
)
_EVENT_NAME = re.compile(r"(?i:[ _](at|on)$|^(created|updated|modified|ordered|shipped|joined|hired)$)|[a-z](At|On)$")
_SERIALS, _RECENT_SERIALS = (15_000, 70_000), (36_526, 49_310)  # a spreadsheet's days: 1941 to 2091, and 2000 to 2035
_CODE = r"^(0[0-9]+|[0-9]{17,})$"  # leading zeros, or more digits than a float holds
_NUMBER_LIKE = r"^(R\$|[A-Z]{3} )?[^\pL\d]*\d([^-/]|[eE]-|/\pL)*-?$"
_QUALIFIED = r"^[<>~≈≤≥±*†] ?[\d.,]+$|^-?[\d.,]+( \S.{0,20}|[^\w\s.,]+)$|^-?\d*[.,]\d+\pL+$"


@dataclass(frozen=True)
class Typed:
    """A column's values: floats, datetimes, or text."""

    type: ColumnType
    values: pl.Series
    format: ColumnFormat
    warnings: list[Notice] = field(default_factory=list)

    def describe(self, distinct: int) -> Column:
        """`distinct` counts a missing cell as a value."""
        written, missing = self.format, self.values.null_count()
        return Column(
            name=written.name,
            type=self.type,
            missing=missing,
            distinct=distinct - bool(missing),
            decimal="," if written.convention == "," and written.separators else None,
            unit=written.unit or None,
            day_first={"day": True, "month": False}.get(written.convention or ""),
        )


class _Extent(NamedTuple):
    low: float
    high: float
    is_whole: bool

    @classmethod
    def of(cls, values: pl.Series) -> Self:
        numbers = (values.drop_nulls() if values.has_nulls() else values).to_numpy()
        if not len(numbers):
            return cls(math.nan, math.nan, False)
        return cls(
            float(numbers.min()),
            float(numbers.max()),
            numbers[0].is_integer() and bool((numbers == np.floor(numbers)).all()),
        )

    def is_within(self, low: float, high: float) -> bool:
        return low <= self.low and self.high <= high


def _may_be_dates(sample: pl.Series) -> bool:
    if sample.str.contains(TIME_OF_DAY).all():
        return sample.n_unique() > _FEW_VALUES  # a few fixed times are categories
    dated = sample.str.contains(_DATE_LIKE) & ~sample.str.contains(r"^\d+([.,]\d+)?$")
    return dated.sum() > len(sample) / 2 and any(dates.count() for dates in read_dates(sample).values())


def _has_suffixes(sample: pl.Series) -> bool:
    """Whether K, M and B multiply these numbers. In 1A and 2B they make codes, and 3M, 6M and 12M are months."""
    if sample.str.contains(r"^\d\d?M$").all() and sample.n_unique() < 10:
        return False
    letters = set(sample.str.extract(r"^\d+ ?([A-Z])$").drop_nulls())
    return letters <= set("KMB") and (letters != {"B"} or bool(sample.str.contains(r"\d[.,]\d+[KMB]|^\D").any()))


class ColumnReader:
    """Reads one column. Its type is `stated`, or worked out. `shown` then takes part in settling the other columns."""

    def __init__(self, name: str, cells: Cells, stated: ColumnType | None, options: UploadOptions) -> None:
        self.name, self._stated, self._options = name, stated, options
        self._missing, self._written, self._unit = missing_words(options), cells.values, ""
        self._cells = Cells(without_missing(cells.values, self._missing), cells.numbers)
        self._may_be_flagged = False
        self.readings: Readings | None = None

    @property
    def cells(self) -> pl.Series:
        return self._cells.values

    def find_type(self) -> None:
        """Read the cells as numbers or dates, if they are, under both conventions."""
        stated, is_date = self._stated, self.cells.dtype == pl.Datetime
        if stated == "number" or (stated is None and not is_date):
            self.readings = self._numbers()
        if stated == "date" or (stated is None and (is_date or self._looks_dated())):
            dates = as_dates(self._cells)
            is_rival = self.readings is not None
            if not is_rival or unread(dates.cells, dates.either).is_empty():
                self.readings = self._accept(dates)

    def _looks_dated(self) -> bool:
        if self.readings is None:
            return self.cells.dtype == pl.String and _may_be_dates(sample_of(self.cells))
        if self._unit or ID_NAME.search(self.name) or (self.readings.either[0] or math.inf) < _SERIALS[0]:
            return False
        extent = _Extent.of(self.readings.either)
        if extent.is_whole and extent.is_within(1900_01_01, 2100_12_31):
            return True
        is_monthly = extent.is_whole and extent.is_within(1900_01, 2100_12)
        if _EVENT_NAME.search(self.name):
            return extent.is_within(*_RECENT_SERIALS)
        return bool(_DATE_NAME.search(self.name)) and (is_monthly or extent.is_within(*_SERIALS))

    def _numbers(self) -> Readings | None:
        cells, is_guess = self.cells, self._stated is None and self.cells.dtype == pl.String
        if is_guess and cells.str.contains(_CODE).any():
            return None
        if plain := as_plain_numbers(self._cells):
            return self._accept(plain)
        sample = sample_of(as_text(cells))
        if is_guess and sample.str.contains(_NUMBER_LIKE).sum() < len(sample) / 10:
            return None
        self._unit, suffixes = find_unit(sample), not is_guess or _has_suffixes(sample)
        has_numbers = plain_numbers(sample).count() or as_numbers(Cells(sample), self._unit, suffixes).either.count()
        if is_guess and not has_numbers and len(sample) > 3:
            return None
        self._may_be_flagged = True
        return self._accept(as_numbers(self._cells, self._unit, suffixes))

    def _accept(self, readings: Readings) -> Readings | None:
        """Keep a reading that took every cell. A few cells among many that were read are mistakes, and are named."""
        values = readings.either
        if (left := unread(readings.cells, values)).is_empty():
            return readings if self._stated or values.count() else None
        read, is_varied, odd = values.count(), values.n_unique() > _FEW_VALUES, readings.cells.gather(left)
        are_few = len(left) <= max(read * (0.05 if is_varied else 0.002), read > 3)
        endings = odd.str.extract(r"^\d+(\pL{1,2})$")
        are_qualified = odd.str.contains(_QUALIFIED).all() or (not endings.has_nulls() and endings.n_unique() <= 2)
        are_qualified = are_qualified and read > len(left) and values.n_unique() > 10 and not ID_NAME.search(self.name)
        if self._stated or are_few or are_qualified or (is_varied and odd.n_unique() <= 3):
            way_out = "correct it, list it in `missing_values`, or give the column another type in `types`"
            raise BadCell(left[0], f"which is not a {readings.type}; {way_out}")
        return None

    def read(self, shown: set[Convention], delimiter: str | None, may_number_rows: bool) -> Typed:
        """The column's values. `shown` are the conventions that the file's columns of this type show."""
        if (readings := self.readings) is None:
            return self._words()
        stated, chosen = stated_convention(readings.type, self._options), []

        def choose(separator: str) -> Convention | None:
            usual, by_file = usual_convention(readings.type, separator, delimiter), only(shown)
            if readings.shown:
                convention = only(readings.shown) or stated
            elif by_file == "," and delimiter == "," and separator == ".":  # "1,2" beside 45.123 may be a list
                convention = stated
            else:
                convention = stated or by_file or usual
            chosen.append(convention)
            return convention

        values = without_markers(readings.settled(choose), self._missing)
        convention = only(readings.shown) or next(iter(chosen), None) or stated or only(shown)
        written = ColumnFormat(
            name=self.name,
            type=readings.type,
            convention=convention,
            is_mixed=len(readings.shown) > 1,
            separators=readings.separators,
        )
        if readings.type == "date":
            return Typed("date", values, written, self._warnings(readings, may_be_dates=False))

        extent = _Extent.of(values)
        written.convention, written.unit = convention or ".", self._unit
        written.is_whole, written.is_large = extent.is_whole, max(-extent.low, extent.high) >= 1000
        written.is_binary = extent.is_whole and extent.is_within(0, 1)
        written.is_id = self._identifies(extent, values, may_number_rows)
        may_be_dates = (
            extent.is_whole and extent.is_within(*_RECENT_SERIALS) and len(values) >= 10 and not written.is_id
        )
        return Typed("id" if written.is_id else "number", values, written, self._warnings(readings, may_be_dates))

    def _warnings(self, readings: Readings, may_be_dates: bool) -> list[Notice]:
        warnings, name = [], brief(self.name)
        if len(readings.shown) > 1:
            ways = "both decimal marks" if readings.type == "number" else "both orders of day and month"
            detail = f"the column {name} has {ways}, so each cell was read in the way that it can be"
            warnings.append(Notice(code="mixed_spellings", detail=detail))
        if may_be_dates and not (self._stated or self._unit):
            detail = f"{name} was read as numbers, but they may be a spreadsheet's dates; if so, say that in `types`"
            warnings.append(Notice(code="may_be_dates", detail=detail))
        if self._may_be_flagged and readings.type == "number" and not self._unit[-1:].isalpha():
            flagged = readings.cells.filter(readings.cells.str.contains(FLAGGED) & readings.either.is_not_null())
            if len(flagged):
                detail = f"in {name}, flags such as that of {brief(flagged[0])} were dropped: {len(flagged):,} in all"
                warnings.append(Notice(code="flagged_numbers", detail=detail))
        return warnings

    def _identifies(self, numbers: _Extent, values: pl.Series, may_number_rows: bool) -> bool:
        """Whether numbers only tell rows apart: by the column's name, or since they count the rows."""
        if self._stated or not numbers.is_whole:
            return False
        if ID_NAME.search(self.name):
            return values.n_unique() > len(values) / 2
        counts_rows = numbers.low in (0, 1, 2) and numbers.high < 2 * len(values) and not values.has_nulls()
        return may_number_rows and len(values) >= _FEW_VALUES and counts_rows and values.n_unique() == len(values)

    def _words(self) -> Typed:
        cells, warnings = as_text(self.cells), []
        if is_code := self._options.missing_values is None and has_na_code(self._written, cells):
            cells = without_missing(self._written, without_na(self._missing))
            detail = (
                f"in {brief(self.name)}, NA is one of the codes; if it is a missing value, list it in `missing_values`"
            )
            warnings.append(Notice(code="na_is_a_code", detail=detail))
        kind = self._stated or kind_of_words(self.name, cells)
        if kind == "category":
            cells, merged = merge_spellings(self.name, cells)
            warnings += merged
        written = ColumnFormat(name=self.name, type="text", is_id=kind == "id", has_na_code=is_code)
        if kind == "category" and self.cells.dtype != pl.String:  # so that a text file's spellings of these will match
            written.type = "date" if self.cells.dtype == pl.Datetime else "number"
        return Typed(kind, cells, written, warnings)
