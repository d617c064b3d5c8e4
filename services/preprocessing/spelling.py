"""Numbers and dates as people write them. Each reader takes text cells, and gives null where it can't read one."""

import re
from collections.abc import Sequence
from typing import Literal

import polars as pl

DecimalMark = Literal[".", ","]

MISSING = ("na", "n/a", "?", "nan", "null", "#n/a")
# Where a number or a date is expected, these can only mean that there is none.
NO_VALUE = r"(?i)^(none|nil|nat|<na>|n\.a\.?|\\n|[-–—.]+|[-+]?(inf|infinity|∞)|#[a-z/0]+[!?])$"
YES, NO = ("yes", "y", "true", "t"), ("no", "n", "false", "f")
_TRUTH: dict[object, bool] = dict.fromkeys((*YES, 1), True) | dict.fromkeys((*NO, 0), False)
TIME_OF_DAY = r"(?i)^([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)? ?([ap]m)?$"
_DAY_OF_TIMES = "1899-12-31"  # where a spreadsheet puts a time that has no date
LARGEST_NUMBER = 1e100  # its square still fits a float64

_DECIMAL = re.compile(r" *-?[0-9]+(\.[0-9]*)? *")
_MOMENT = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<date>[^:]+?)"
    r"(?:[t ,]+(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?<sign>[-+])(?<hours_ahead>\d\d):?(?<minutes_ahead>\d\d)?)?)?$"
)
_DAY = r"\d{1,2}"
_DATE_FORMATS = {  # by the shape of a date whose parts are set apart by single spaces
    rf"\d{{4}} {_DAY} {_DAY}": "%Y %m %d",
    rf"{_DAY} {_DAY} \d{{4}}": "{order} %Y",
    rf"{_DAY} {_DAY} \d\d": "{order} %y",
    rf"{_DAY} \pL+ \d{{4}}": "%d %B %Y",
    rf"{_DAY} \pL+ \d\d": "%d %B %y",
    rf"\pL+ {_DAY} \d{{4}}": "%B %d %Y",
    rf"\d{{4}} \pL+ {_DAY}": "%Y %B %d",
    r"\pL+ \d{4}": "%B %Y",
    rf"\d{{4}} {_DAY}": "%Y %m",
    r"\d{8}": "%Y%m%d",
}


def null_where(cells: pl.Series, condition: pl.Series) -> pl.Series:
    return cells.set(condition, None) if condition.any() else cells


def trimmed(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars()
    return null_where(cells, cells == "")


def without_missing(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Cells with null for the words that stand for a missing value, in any letter case or, for a number, any form.

    >>> without_missing(pl.Series(["na", "-999.0", "5"]), ["NA", "-999"]).to_list()
    [None, None, '5']
    """
    if (numbers := numbers_among(missing)) and not cells.dtype.is_temporal():
        cells = null_where(cells, plain_numbers(cells).is_in(numbers))
    if not missing or cells.dtype != pl.String:
        return cells
    return null_where(cells, cells.str.contains(f"(?i)^({'|'.join(pl.escape_regex(w.strip()) for w in missing)})$"))


def numbers_among(words: Sequence[str]) -> list[float]:
    """Such as the -999 that some files write for a missing value."""
    return [float(word) for word in words if _DECIMAL.fullmatch(word)]


def unread(cells: pl.Series, values: pl.Series) -> pl.Series:
    """The positions of the cells that hold something, but gave no value."""
    positions = (values.is_null() & cells.is_not_null()).arg_true()
    left = without_missing(cells.gather(positions), MISSING)
    return positions.filter(~left.str.contains(NO_VALUE))


def plain_numbers(cells: pl.Series) -> pl.Series:
    numbers = cells.cast(pl.Float64, strict=False)
    return null_where(numbers, numbers.is_nan() | (numbers.abs() > LARGEST_NUMBER))


def read_numbers(cells: pl.Series, decimal: DecimalMark, unit: str = "") -> pl.Series:
    """Read numbers that may have thousands separators, a unit, and the minus of a typesetter or an accountant.

    >>> read_numbers(pl.Series(["1.234,5 €", "(7)", "1.5"]), ",", "€").to_list()
    [1234.5, -7.0, None]
    """
    if decimal == "." and unread(cells, numbers := plain_numbers(cells)).is_empty():
        return numbers
    point, thousands = re.escape(decimal), "[., '’]".replace(decimal, "")
    text = cells.str.normalize("NFKC").str.replace(unit, "", literal=True).str.strip_chars()
    text = text.str.replace(r"^(?:\((.+)\)|(.+)-|[-−–] ?(.+))$", "-$1$2$3")
    grouped = rf"[1-9]\d{{0,2}}(?:{thousands}\d{{2,3}})*{thousands}\d{{3}}"  # India groups by two, but for the last
    text = text.str.extract(rf"^[-+]?(?:{grouped}|\d*)(?:{point}\d*)?(?:[eE][-+]?\d+)?$", 0)
    return plain_numbers(text.str.replace_all(thousands, "").str.replace(",", ".", literal=True))


def read_dates(cells: pl.Series, day_first: bool) -> pl.Series:
    """Read dates, times of day, or both. One with an offset is moved to UTC.

    >>> read_dates(pl.Series(["1/2/24 1:30 PM", "Mar 3rd, 2024"]), day_first=True).dt.to_string("%F %R").to_list()
    ['2024-02-01 13:30', '2024-03-03 00:00']
    """
    if cells.str.contains(r"^\d{4}-\d\d-\d\d$").all():  # the commonest form, ten times as fast
        return cells.str.to_datetime("%Y-%m-%d", strict=False, time_unit="ms")
    cells = cells.str.replace(TIME_OF_DAY, _DAY_OF_TIMES + " $0")
    cells = cells.str.replace(r"^(\pL.*) (\d\d:\d\d.*) (\d{4})$", "$1 $3 $2")  # Unix writes the year last
    parts = cells.str.extract_groups(_MOMENT).struct.unnest()
    written = parts["date"].unique()
    spaced = written.str.replace_all(r"(?i)(\d)(?:st|nd|rd|th)\b", "$1").str.replace(r"(?i)\bsept\b", "sep")
    spaced = spaced.str.replace_all(r"[-/.,年月日\s]+", " ").str.strip_chars()
    order = "%d %m" if day_first else "%m %d"
    days = pl.select(
        pl.coalesce(
            spaced.str.extract(f"^{shape}$", 0).str.to_datetime(form.format(order=order), strict=False, time_unit="ms")
            for shape, form in _DATE_FORMATS.items()
        )
    ).to_series()

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "pm"))
    ahead = (60 * number("hours_ahead") + number("minutes_ahead")) * pl.when(sign="-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + number("minute") - ahead) + number("second")
    day = pl.col("date").replace_strict(written, days, default=None, return_dtype=pl.Datetime("ms"))
    return parts.select(day + pl.duration(milliseconds=(1000 * seconds).round(), time_unit="ms")).to_series()


def as_text(cells: pl.Series) -> pl.Series:
    """Cells of any type as text, with whole numbers written as such."""
    text = cells.cast(pl.String)
    if cells.dtype == pl.Datetime:
        return text.str.replace(r"( 00:00:00)?\.0+$", "")
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def _meanings(text: pl.Series) -> list[float | str | None]:
    """Cells without what doesn't matter in a label: letter case, the width of spaces, and a number's form."""
    folded = text.str.normalize("NFKC").str.replace_all(r"\s+", " ").str.to_lowercase()
    pairs = zip(plain_numbers(text), folded, strict=True)
    return [number if number is not None and abs(number) < 2**53 else word for number, word in pairs]


def _positions_by_meaning(labels: Sequence[str | None]) -> dict[object, int]:
    positions: dict[object, int] = {key: i for i, key in enumerate(_meanings(pl.Series(labels, dtype=pl.String)))}
    if len(positions) <= 2 + (None in positions) and all(key is None or key in _TRUTH for key in positions):
        by_truth = {_TRUTH[key]: position for key, position in positions.items() if key in _TRUTH}
        return {word: by_truth[truth] for word, truth in _TRUTH.items() if truth in by_truth} | positions
    return positions


def find_labels(cells: pl.Series, labels: Sequence[str | None]) -> pl.Series:
    """Each cell's position in `labels`, or -1. Failing an exact match, any spelling of a label will do.

    >>> find_labels(pl.Series(["YES", "7.0", "no"]), ["yes", "7"]).to_list()
    [0, 1, -1]
    >>> find_labels(pl.Series(["True", "0"]), ["no", "yes"]).to_list()
    [1, 0]
    """
    text, exact = as_text(cells), {label: position for position, label in enumerate(labels)}
    distinct = text.unique()
    found = [exact.get(cell, -1) for cell in distinct]
    if -1 in found:
        loose = _positions_by_meaning(labels)
        found = [loose.get(key, -1) if at < 0 else at for at, key in zip(found, _meanings(distinct), strict=True)]
    return text.replace_strict(distinct, pl.Series(found, dtype=pl.Int64), return_dtype=pl.Int64)
