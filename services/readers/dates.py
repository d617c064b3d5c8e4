"""Dates and times as people write them."""

from typing import Literal

import polars as pl

DateOrder = Literal["day", "month"]  # which comes first

TIME_OF_DAY = r"(?i)^([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)? ?([ap]m)?$"
_DAY_OF_TIMES = "1899-12-31"  # where a spreadsheet puts a time that has no date
_SERIAL = r"^(\d{5}(?:[.,]\d+)?)$"  # a spreadsheet's count of days
_SERIAL_OF_1970, _MS_PER_DAY = 25_569, 86_400_000
_MOMENT = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<date>[^:]+?)"
    r"(?:[t ,]+(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?<sign>[-+])(?<hours_ahead>\d\d):?(?<minutes_ahead>\d\d)?)?)?$"
)
_DAY = r"\d{1,2}"
_FORMATS = {  # by the shape of a date whose parts are set apart by single spaces
    rf"\d{{4}} {_DAY} {_DAY}": "%Y %m %d",
    rf"{_DAY} {_DAY} \d{{4}}": "{order} %Y",
    rf"{_DAY} {_DAY} \d\d": "{order} %y",
    rf"{_DAY} \pL+ \d{{4}}": "%d %B %Y",
    rf"{_DAY} \pL+ \d\d": "%d %B %y",
    rf"\pL+ {_DAY} \d{{4}}": "%B %d %Y",
    rf"\d{{4}} \pL+ {_DAY}": "%Y %B %d",
    r"\pL+ \d{4}": "%B %Y",
    r"\d{8}": "%Y%m%d",
}
_RESPELLINGS = [  # quarters and months, step by step, as their first day
    (r"(?i)^q([1-4]) ?(\d{4})$", "${2}q$1"),
    (r"(?i)^([1-4])q ?(\d{4})$", "${2}q$1"),
    *((rf"(?i)^(\d{{4}}) ?q{quarter}$", f"$1 {3 * quarter - 2}") for quarter in range(1, 5)),
    (r"(?i)^((?:19|20)\d\d)(?: ?m(\d\d?)|(\d\d))$", "$1 $2$3"),
    (r"^(\d\d?) ((?:19|20)\d\d)$", "$2 $1"),
    (r"^((?:1[5-9]|2[01])\d\d \d\d?)$", "$1 1"),
]


def _days(written: pl.Series, order: DateOrder) -> pl.Series:
    spaced = pl.lit(written).str.replace_all(r"(?i)(\d)(?:st|nd|rd|th)\b", "$1").str.replace(r"(?i)\bsept\b", "sep")
    spaced = spaced.str.replace_all(r"[-/.,年月日\s]+", " ").str.strip_chars()
    for shape, respelled in _RESPELLINGS:
        spaced = spaced.str.replace(shape, respelled)
    fields = "%d %m" if order == "day" else "%m %d"
    by_format = (
        pl.col("date")
        .str.extract(f"^{shape}$", 0)
        .str.to_datetime(form.format(order=fields), strict=False, time_unit="ms")
        for shape, form in _FORMATS.items()
    )
    serial = pl.lit(written).str.extract(_SERIAL).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    by_serial = ((serial - _SERIAL_OF_1970) * (_MS_PER_DAY / 1000)).round().cast(pl.Int64) * 1000
    return pl.select(date=spaced).select(pl.coalesce(*by_format, by_serial.cast(pl.Datetime("ms")))).to_series()


def read_dates(text: pl.Series) -> dict[DateOrder, pl.Series]:
    """What each cell is under each order, or null: a date, a time of day, or both. An offset is moved to UTC.

    >>> by_order = read_dates(pl.Series(["1/2/24 1:30 PM", "Mar 3rd, 2024", "1970Q2", "45292.5"]))
    >>> by_order["day"].dt.to_string("%F %R").to_list()
    ['2024-02-01 13:30', '2024-03-03 00:00', '1970-04-01 00:00', '2024-01-01 12:00']
    """
    if text.str.contains(r"^\d{4}-\d\d-\d\d$").all():  # the commonest form, ten times as fast
        dates = text.str.to_datetime("%Y-%m-%d", strict=False, time_unit="ms")
        return {"day": dates, "month": dates}
    text = text.str.replace(TIME_OF_DAY, _DAY_OF_TIMES + " $0")
    text = text.str.replace(r"^(\pL.*) (\d\d:\d\d.*) (\d{4})$", "$1 $3 $2")  # Unix writes the year last
    text = text.str.replace(r"^(\d{8})T?(\d\d)(\d\d)(\d\d)(Z?)$", "$1 $2:$3:$4$5")
    text = text.str.replace(r"^(\d{4}):(Q\d)$", "$1$2")
    parts = text.str.extract_groups(_MOMENT).struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "pm"))
    ahead = (60 * number("hours_ahead") + number("minutes_ahead")) * pl.when(sign="-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + number("minute") - ahead) + number("second")
    times = parts.select(pl.duration(milliseconds=(1000 * seconds).round(), time_unit="ms")).to_series()
    written = parts["date"].unique()

    def moments(order: DateOrder) -> pl.Series:
        days = parts["date"].replace_strict(
            written, _days(written, order), default=None, return_dtype=pl.Datetime("ms")
        )
        return days + times

    by_day = moments("day")
    has_order = written.str.contains(r"^\D*\d\d?[-/., ]+\d\d?[-/., ]").any()
    return {"day": by_day, "month": moments("month") if has_order else by_day}
