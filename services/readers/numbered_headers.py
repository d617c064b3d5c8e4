"""Whether a first row of numbers or dates names the columns, as years, wavelengths and pandas' 0, 1, 2 do.

Such names are in order, and are unlike the cells below them.
"""

import re
from collections.abc import Sequence
from itertools import chain, pairwise

from services.readers.grid import Row

_NUMBER = re.compile(r"(-?\d+(?:[.,]\d+)?) ?[^\d\s]{0,4}")
_PERIOD = re.compile(  # a date, a time, a span of years or ages, or a duration
    r".*\d[-/.]\w+[-/.]\d.*|\d+ ?[-–/:Q]Q? ?\d+|\d+\+|.*[年月].*|\w{3}.* \d{4}|\d{4} \S{3,}|\d+ (h|min|d|days?|nm)"
)
_ENOUGH_ROWS = 4  # to show what a column's cells are like


def _form(cell: str | None) -> str:
    """What a cell looks like, whatever its digits: 12.5 and 3.25 are alike."""
    return re.sub(r"\d+", "0", cell or "").lstrip("-")


def _number(cell: str | None) -> float | None:
    return float(found[1].replace(",", ".")) if (found := _NUMBER.fullmatch(cell or "")) else None


def _is_year(number: float | None) -> bool:
    return number is not None and number.is_integer() and 1000 <= number < 2200


def _is_recent(number: float | None) -> bool:
    return _is_year(number) and 1900 <= (number or 0) <= 2100


def _steps(numbers: Sequence[float | None]) -> set[float]:
    """The differences between neighbours, if all are numbers and they only rise or only fall."""
    steps = set() if None in numbers else {round((b or 0) - (a or 0), 9) for a, b in pairwise(numbers)}
    return steps if all(step > 0 for step in steps) or all(step < 0 for step in steps) else set()


def _stands_out(column: Row) -> bool:
    """Whether the first cell is written unlike the others, or lies outside their range."""
    first, *others = map(_number, column)
    numbers = [number for number in others if number is not None]
    is_inside = first is not None and bool(numbers) and min(numbers) <= first <= max(numbers)
    return not is_inside or _form(column[0]) not in map(_form, column[1:])


def are_names(rows: Sequence[Row], valued: Sequence[int]) -> bool | None:
    """Whether the first row's cells in the `valued` columns are names. None if they may as well be data."""
    columns = [tuple(row[column] for row in rows) for column in valued if rows[0][column] is not None]
    if len(rows) < 2 or not columns:
        return False
    first, *below = zip(*(map(_number, cells) for cells in columns), strict=True)
    are_periods = [bool(_PERIOD.fullmatch(c[0] or "")) and _form(c[0]) not in map(_form, c[1:]) for c in columns]
    if any(are_periods) and all(
        is_period or _is_year(year) for is_period, year in zip(are_periods, first, strict=True)
    ):
        return True

    steps, are_years = _steps(first), all(map(_is_year, first))
    if (
        len(first) > 1
        and all(map(_is_recent, first))
        and 2 * sum(map(_is_recent, chain(*below))) < len(first) * len(below)
    ):
        is_regular = bool(steps) and all(step == 1 or step % 5 == 0 for step in map(abs, steps))
        return is_regular or not any(map(_is_year, chain(*below))) or None
    if len(first) > 1 and not steps:
        return False
    has_blank_corner = rows[0][0] is None and all(row[0] for row in rows[1:])  # above the names of the rows
    if has_blank_corner and (are_years or (first[0] in (0, 1) and steps <= {1})):
        return True
    if are_years and not any(map(_is_year, chain(*below))):
        return len(first) > 1 or (_is_recent(first[0]) and (len(below) >= _ENOUGH_ROWS or None))

    is_even, is_telling = len(steps) == 1, len(below) >= _ENOUGH_ROWS
    rivals = sum(len(found) == 1 or bool(found and not is_even and not are_years) for found in map(_steps, below))
    standing_out = sum(map(_stands_out, columns)) / len(columns) if is_telling else 0
    if len(first) < 3:
        is_count = first == (0, 1) and all(_form(cells[0]) not in map(_form, cells[1:]) for cells in columns)
        return (len(rows[0]) > 2 or None) if is_count else False
    if rivals > len(below) / 4:
        return False
    if is_even:
        return (first[0] == 0 and steps == {1}) or len(first) > 4 or standing_out > 0.5 or None
    if (len(first) > 7 and not rivals) or (are_years and standing_out > 0.5):
        return True
    return None if standing_out == 1 or (are_years and first[0] > 1800 and len(first) > 3) else False
