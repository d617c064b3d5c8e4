"""What a column holds, worked out from all of its cells."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from schemas.base import Notice, brief
from schemas.datasets import Column, ColumnType
from schemas.errors import InvalidInput
from services.preprocessing.spelling import (
    NO,
    TIME_OF_DAY,
    YES,
    DecimalMark,
    as_text,
    plain_numbers,
    read_dates,
    read_numbers,
    unread,
)
from services.preprocessing.tokens import UNSPACED

_SAMPLE_CELLS = 500
_FEW_VALUES, _MOST_CATEGORIES = 20, 1000
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(index|idx|row|#|unnamed: 0|__index_level_0__)$|编号$|序号$)|[a-z](Id|ID)$"
)
_SIGN = r"^[-−+(]*([$€£¥₹₩₽]|R\$|[A-Z]{3} )\s?[-−\d.]|\d\s?([$€£¥₹₩₽%元]|°[CF]?)\)?$"
_MEASURE = r"^[-−+]?[\d.,'’ ]*\d ?(\pL[\pL/]{0,7}|[kcm]?m[23]|ft[23])$"
_DATE_LIKE = r"\d{4}|\d\d?[-/ ]\w+[-/ ]\d\d|\d\d\.\d\d\.\d\d"


@dataclass(frozen=True)
class Habits:
    """How a file writes what one column alone may leave open. None where the whole file leaves it open."""

    beside_point: DecimalMark | None = "."  # the decimal mark, where 1.234 stands
    beside_comma: DecimalMark | None = "."  # and where 1,234 does
    day_first: bool | None = None
    unit: str = ""
    is_guessed: bool = False  # whether the marks follow from the delimiter alone


@dataclass(frozen=True)
class Typed:
    """A column's values: floats, datetimes, or text."""

    type: ColumnType
    values: pl.Series
    spelling: dict[str, Any] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)

    def describe(self, name: str) -> Column:
        missing = self.values.null_count()
        distinct = self.values.n_unique() - bool(missing)
        return Column(name=name, type=self.type, missing=missing, distinct=distinct, **self.spelling)


def sample_of(cells: pl.Series) -> pl.Series:
    present = cells.drop_nulls()
    return present.gather_every(len(present) // _SAMPLE_CELLS + 1)


def shown_decimal(sample: pl.Series) -> DecimalMark | None:
    """The decimal mark, if these cells are numbers that can have only one."""
    if not sample.str.contains(r"\d[.,]\d").any():
        return None
    if sample.str.contains(r"^-?\d*\.?\d*$").all() and sample.str.contains(r"\.(\d\d?|\d{4,})$").any():
        return "."  # the commonest case, told at a glance
    unit = _find_unit(sample)
    point, comma = (len(unread(sample, read_numbers(sample, mark, unit))) for mark in (".", ","))
    return None if point == comma or min(point, comma) else "." if point < comma else ","


def _find_unit(sample: pl.Series) -> str:
    """A sign may stand beside only some numbers. A word must stand beside all, or "3 million" would be read as 3."""
    numbers = sample.filter(sample.str.contains(r"\d")).str.normalize("NFKC")
    signs = numbers.str.extract_groups(_SIGN).struct.unnest().select(pl.coalesce(pl.all())).to_series().drop_nulls()
    found = (signs if len(signs) else numbers.filter(numbers != "0").str.extract(_MEASURE)).unique()
    return str(found[0] or "") if len(found) == 1 else ""


def _may_be_dates(sample: pl.Series) -> bool:
    if sample.str.contains(TIME_OF_DAY).all():
        return sample.n_unique() > _FEW_VALUES  # a few fixed times are categories
    dated = sample.str.contains(_DATE_LIKE) & ~sample.str.contains(r"^\d+$")
    return dated.sum() > len(sample) / 2 and any(read_dates(sample, order).count() for order in (True, False))


class ColumnReader:
    """Reads one column. Its type is `stated`, or worked out."""

    def __init__(self, name: str, lines: pl.Series, habits: Habits, stated: ColumnType | None) -> None:
        self._name, self._lines, self._habits, self._stated = name, lines, habits, stated

    def read(self, cells: pl.Series, may_number_rows: bool) -> Typed:
        stated, typed = self._stated, None
        if cells.dtype != pl.String:
            typed = Typed("date", cells) if cells.dtype == pl.Datetime else Typed("number", plain_numbers(cells))
            if stated not in (None, typed.type):
                typed, cells = None, as_text(cells)
        if stated in (None, "number"):
            typed = typed or self._numbers(cells)
        if stated in (None, "date"):
            typed = typed or self._dates(cells)
        if typed is None:
            return self._words(cells)
        is_id = not stated and typed.type == "number" and self._identifies(typed.values, may_number_rows)
        return replace(typed, type="id") if is_id else typed

    def _refusal(self, cells: pl.Series, row: int, fault: str) -> InvalidInput:
        place = f"line {self._lines[row]:,} has {brief(cells[row])} in the column {brief(self._name)}"
        return InvalidInput(f"{place}, {fault}", "/file")

    def _accept(self, cells: pl.Series, typed: Typed) -> Typed | None:
        """Keep a reading that took every cell. A few cells among many that were read are mistakes, and are named."""
        if (left := unread(cells, typed.values)).is_empty():
            return typed if self._stated or typed.values.null_count() < len(cells) else None
        read, is_varied = len(cells) - typed.values.null_count(), typed.values.n_unique() > _FEW_VALUES
        are_few = len(left) <= max(read * (0.05 if is_varied else 0.002), read > 3)
        if self._stated or are_few or (is_varied and cells.gather(left).n_unique() <= 3):
            fault = (
                f"which is not a {typed.type}; correct it, list it in `missing_values`, or set the column in `types`"
            )
            raise self._refusal(cells, left[0], fault)
        return None

    def _numbers(self, cells: pl.Series) -> Typed | None:
        sample = sample_of(cells)
        if not self._stated:
            has_no_digits = len(sample) and sample.str.contains(r"\d").sum() < len(sample) / 10
            # Leading zeros and more digits than a float holds make codes, not quantities.
            if has_no_digits or cells.str.contains(r"^(0[0-9]+|[0-9]{17,})$").any():
                return None
        point = plain_numbers(cells)
        if point.null_count() == cells.null_count() and self._habits.beside_point == ".":
            return Typed("number", point)

        unit = self._habits.unit or _find_unit(sample)
        has_numbers = any(read_numbers(sample, mark, unit).count() for mark in (".", ","))
        if not (has_numbers or self._stated or len(sample) <= 3):
            return None
        point = read_numbers(cells, ".", unit)
        comma = read_numbers(cells, ",", unit) if cells.str.contains("[.,]").any() else point
        decimal: DecimalMark | None = "," if comma.null_count() < point.null_count() else "."
        if comma.null_count() == point.null_count() and len(unclear := (comma != point).arg_true()):
            decimal = self._habits.beside_comma if "," in cells[unclear[0]] else self._habits.beside_point
            if decimal is None:
                raise self._refusal(
                    cells, unclear[0], 'which may be thousands or a fraction; set `decimal` to "." or ","'
                )
        spelling = {"decimal": "," if decimal == "," else None, "unit": unit or None}
        return self._accept(cells, Typed("number", comma if decimal == "," else point, spelling))

    def _dates(self, cells: pl.Series) -> Typed | None:
        if not self._stated and not _may_be_dates(sample_of(cells)):
            return None
        by_month, day_first = read_dates(cells, day_first=False), self._habits.day_first
        has_order = cells.str.contains(r"^\D*\d\d?[-/. ]+\d\d?[-/. ]").any()
        by_day = read_dates(cells, day_first=True) if has_order else by_month
        if by_day.null_count() != by_month.null_count():
            day_first = by_day.null_count() < by_month.null_count()
        elif day_first is None and len(unclear := (by_day != by_month).arg_true()):
            if "." not in cells[unclear[0]][:3]:  # whoever writes points starts with the day
                raise self._refusal(cells, unclear[0], "which may start with the day or the month; set `day_first`")
            day_first = True
        return self._accept(cells, Typed("date", by_day if day_first else by_month, {"day_first": day_first}))

    def _identifies(self, numbers: pl.Series, may_number_rows: bool) -> bool:
        """Whether numbers only tell rows apart: by the column's name, or since they count the rows."""
        if _ID_NAME.search(self._name):
            return bool((numbers == numbers.floor()).all()) and numbers.n_unique() > len(numbers) / 2
        if not may_number_rows or len(numbers) < _FEW_VALUES or numbers.has_nulls():
            return False
        in_order = numbers.sort()
        counts_rows = (
            in_order[0] in (0, 1, 2) and in_order[-1] < 2 * len(numbers) and (numbers == numbers.floor()).all()
        )
        return bool(counts_rows) and numbers.n_unique() == len(numbers)

    def _words(self, cells: pl.Series) -> Typed:
        kind = self._stated or self._kind_of_words(cells)
        return _merge_spellings(self._name, cells) if kind == "category" else Typed(kind, cells)

    def _kind_of_words(self, cells: pl.Series) -> ColumnType:
        present, distinct = len(cells) - cells.null_count(), cells.drop_nulls().unique(maintain_order=True)
        is_varied, sample = len(distinct) > present / 2, sample_of(distinct)
        words = sample.str.count_matches(r"\s+") + 1 + sample.str.count_matches(f"[{UNSPACED}]") / 2
        words_per_cell = float(words.sum()) / max(len(sample), 1)
        if is_varied and _ID_NAME.search(self._name):
            return "id"
        if len(distinct) <= _FEW_VALUES:
            return "text" if is_varied and words_per_cell >= 3 else "category"
        if words_per_cell >= (2 if is_varied or len(distinct) > _MOST_CATEGORIES else 6):
            return "text"
        return "id" if len(distinct) > 0.7 * present and present > len(cells) / 2 else "category"


def _merge_spellings(name: str, cells: pl.Series) -> Typed:
    """Give each category its commonest spelling. Short codes, such as Aa and aa, may differ by their case alone."""
    counts = cells.drop_nulls().alias("cell").value_counts().sort("count", "cell", descending=[True, False])
    plain = pl.col("cell").str.normalize("NFKC").str.replace_all(r"\s+", " ")
    lower = plain.str.to_lowercase()
    key = (
        pl.when((plain.str.len_chars() > 2) | (lower == "no") | lower.is_in(YES + NO).all())
        .then(lower)
        .otherwise(plain)
    )
    merged = counts.select("cell", usual=pl.col("cell").first().over(key)).filter(pl.col("cell") != pl.col("usual"))
    if merged.is_empty():
        return Typed("category", cells)
    cell, usual = merged.row(0)
    detail = (
        f"in {brief(name)}, {len(merged):,} spellings count as commoner ones, such as {brief(cell)} as {brief(usual)}"
    )
    values = cells.replace(merged["cell"], merged["usual"])
    return Typed("category", values, warnings=[Notice(code="merged_spellings", detail=detail)])
