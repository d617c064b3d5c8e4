"""What a column holds, worked out from all of its cells."""

import re
from dataclasses import dataclass, field

import polars as pl

from schemas.base import Notice, brief
from schemas.datasets import Column, ColumnType, UploadOptions
from services.datasets.words import has_na_code, kind_of_words, merge_spellings
from services.readers.cells import Cells, as_text, plain_numbers, sample_of, unread, without_missing
from services.readers.dates import TIME_OF_DAY, read_dates
from services.readers.names import ID_NAME
from services.readers.numbers import FLAGGED, find_unit, read_numbers
from services.readers.spelling import BadCell, Convention, Readings, only, stated_convention, usual_convention
from services.readers.table_format import ColumnFormat, missing_words, without_na

_FEW_VALUES = 20
_DATE_LIKE = r"\d{4}|\d\d?[-/ ]\w+[-/ ]\d\d|\d\d\.\d\d\.\d\d"
_DATE_NAME = re.compile(
    r"(?i:(^|[\W_])(dates?|dt|fecha|dob|дата)($|[\W_\d])|(?<!candi)(?<!up)date$|datum$|日期|[ _](at|on)$"
    r"|^(day|month|period|timestamp|born|created|updated|modified|ordered|shipped|delivered|joined|hired|listed)$)"
    r"|[a-z](Date|At$|On$)|^Date[A-Z]"
)
_SERIALS, _RECENT_SERIALS = (15_000, 70_000), (36_526, 49_310)  # a spreadsheet's days: 1941 to 2091, and 2000 to 2035
_QUALIFIED = r"^[<>~≈≤≥±] ?[\d.,]+$|^-?[\d.,]+( \S.{0,20}|[^\w\s.,]+)$|^-?\d*[.,]\d+\pL+$"


@dataclass(frozen=True)
class Typed:
    """A column's values: floats, datetimes, or text."""

    type: ColumnType
    values: pl.Series
    format: ColumnFormat
    warnings: list[Notice] = field(default_factory=list)

    def describe(self) -> Column:
        written, missing = self.format, self.values.null_count()
        return Column(
            name=written.name,
            type=self.type,
            missing=missing,
            distinct=self.values.n_unique() - bool(missing),
            decimal="," if written.convention == "," and written.separators else None,
            unit=written.unit or None,
            day_first={"day": True, "month": False}.get(written.convention or ""),
        )


def _may_be_dates(sample: pl.Series) -> bool:
    if sample.str.contains(TIME_OF_DAY).all():
        return sample.n_unique() > _FEW_VALUES  # a few fixed times are categories
    dated = sample.str.contains(_DATE_LIKE) & ~sample.str.contains(r"^\d+([.,]\d+)?$")
    return dated.sum() > len(sample) / 2 and any(dates.count() for dates in read_dates(sample).values())


def _has_suffixes(sample: pl.Series) -> bool:
    """Whether K, M and B multiply these numbers. In 1A and 2B, they make codes."""
    letters = set(sample.str.extract(r"^\d+([A-Z])$").drop_nulls())
    return letters <= set("KMB") and (letters != {"B"} or bool(sample.str.contains(r"\d[.,]\d+[KMB]|^\D").any()))


class ColumnReader:
    """Reads one column. Its type is `stated`, or worked out. `shown` then takes part in settling the other columns."""

    def __init__(self, name: str, cells: Cells, stated: ColumnType | None, options: UploadOptions) -> None:
        self.name, self._stated, self._options = name, stated, options
        self._missing, self._written, self._unit = missing_words(options), cells.values, ""
        self._cells = Cells(without_missing(cells.values, self._missing), cells.numbers)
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
            dates = Readings.of_dates(self._cells, ())
            is_rival = self.readings is not None
            if not is_rival or unread(dates.cells, dates.either).is_empty():
                self.readings = self._accept(dates)

    def _looks_dated(self) -> bool:
        if self.readings is None:
            return self.cells.dtype == pl.String and _may_be_dates(sample_of(self.cells))
        numbers = self.readings.either.drop_nulls()
        if self._unit or ID_NAME.search(self.name) or not (numbers.head(20) > _SERIALS[0]).all():
            return False
        is_whole = bool((numbers == numbers.floor()).all())
        if is_whole and numbers.is_between(1900_01_01, 2100_12_31).all():
            return True
        is_monthly = is_whole and numbers.is_between(1900_01, 2100_12).all()
        return bool(_DATE_NAME.search(self.name) and (is_monthly or numbers.is_between(*_SERIALS).all()))

    def _numbers(self) -> Readings | None:
        cells = self.cells
        if cells.dtype != pl.String:
            return self._accept(Readings.of_numbers(self._cells, ()))
        sample = sample_of(cells)
        if not self._stated:
            has_no_digits = len(sample) and sample.str.contains(r"\d").sum() < len(sample) / 10
            # Leading zeros and more digits than a float holds make codes, not quantities.
            if has_no_digits or cells.str.contains(r"^(0[0-9]+|[0-9]{17,})$").any():
                return None
        suffixes = True
        if plain_numbers(cells).null_count() > cells.null_count():
            self._unit, suffixes = find_unit(sample), bool(self._stated) or _has_suffixes(sample)
            has_numbers = any(numbers.count() for numbers in read_numbers(sample, self._unit, suffixes).values())
            are_all_flagged = sample.str.contains(r"\d ?\pL+$").all() and sample.str.contains(FLAGGED).any()
            if not self._stated and (not (has_numbers or len(sample) <= 3) or (are_all_flagged and not self._unit)):
                return None
        return self._accept(Readings.of_numbers(self._cells, (), self._unit, suffixes))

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

        values = readings.settled(choose, self._missing)
        convention = only(readings.shown) or next(iter(chosen), None) or stated or only(shown)
        is_id = not self._stated and readings.type == "number" and self._identifies(values, may_number_rows)
        written = self._format(readings, values, convention, is_id)
        return Typed("id" if is_id else readings.type, values, written, self._warnings(readings, is_id))

    def _format(
        self, readings: Readings, values: pl.Series, convention: Convention | None, is_id: bool
    ) -> ColumnFormat:
        text, is_number = readings.cells, readings.type == "number"
        if is_number and self._cells.numbers is not None:
            text = text.filter(self._cells.numbers.is_null())
        marks = ".," if is_number else "./- "
        return ColumnFormat(
            name=self.name,
            type=readings.type,
            is_id=is_id,
            convention=convention or ("." if is_number else None),
            is_mixed=len(readings.shown) > 1,
            separators="".join(
                m for m in marks if text.dtype == pl.String and text.str.contains(m, literal=True).any()
            ),
            unit=self._unit * is_number,
            is_whole=is_number and bool((values == values.floor()).all()),
            is_large=is_number and bool((values.abs() >= 1000).any()),
            is_binary=is_number and bool(((values == 0) | (values == 1)).all()),
        )

    def _warnings(self, readings: Readings, is_id: bool) -> list[Notice]:
        warnings, name = [], brief(self.name)
        if len(readings.shown) > 1:
            ways = "both decimal marks" if readings.type == "number" else "both orders of day and month"
            detail = f"the column {name} has {ways}, so each cell was read in the way that it can be"
            warnings.append(Notice(code="mixed_spellings", detail=detail))
        values = readings.either.drop_nulls()
        may_be_dates = readings.type == "number" and not (self._stated or self._unit or is_id) and len(values) >= 10
        if may_be_dates and values.is_between(*_RECENT_SERIALS).all() and (values == values.floor()).all():
            detail = f"{name} was read as numbers, but they may be a spreadsheet's dates; if so, say that in `types`"
            warnings.append(Notice(code="may_be_dates", detail=detail))
        if readings.type == "number" and readings.cells.dtype == pl.String:
            flagged = readings.cells.filter(readings.cells.str.contains(FLAGGED) & readings.either.is_not_null())
            if len(flagged) and not self._unit[-1:].isalpha():
                detail = (
                    f"in {name}, {len(flagged):,} numbers were read without their flags, such as {brief(flagged[0])}"
                )
                warnings.append(Notice(code="flagged_numbers", detail=detail))
        return warnings

    def _identifies(self, numbers: pl.Series, may_number_rows: bool) -> bool:
        """Whether numbers only tell rows apart: by the column's name, or since they count the rows."""
        if ID_NAME.search(self.name):
            return bool((numbers == numbers.floor()).all()) and numbers.n_unique() > len(numbers) / 2
        if not may_number_rows or len(numbers) < _FEW_VALUES or numbers.has_nulls():
            return False
        in_order = numbers.sort()
        counts_rows = (
            in_order[0] in (0, 1, 2) and in_order[-1] < 2 * len(numbers) and (numbers == numbers.floor()).all()
        )
        return bool(counts_rows) and numbers.n_unique() == len(numbers)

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
