"""The rows that sum up others. They are known by their arithmetic, so their label may be in any language, or absent."""

import math
import re
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from services.readers.grid import Grid
from services.readers.headers import is_value
from services.readers.numbers import read_numbers

_WORDS = (
    r"(sub-?|sous-)?tot(ale?s?|aal|alt|aux|ais)|sum(me|ma?|a)?|(ins)?gesamt(summe)?|zwischensumme|som(m?a|me)?"
    r"|razem|celkem|toplam|итого|всего"
)
_TOTAL = rf"(?i)(^|[ (-])({_WORDS})($|[ :()])|^.{{0,4}}(合计|总计|小计|合計|總計|합계)[:\uff1a]?$"
_ONLY_TOTAL = re.compile(rf"(?i)(grand )?({_WORDS}|合计|总计|合計|總計|합계)[:\uff1a]?")
_MEAN = r"(?i)^(mean|average|avg\.?|mittelwert|durchschnitt|moyenne|media|média|promedio|平均值?):?$"
_LONGEST_LABEL = 40  # bytes
_UNITS = r"\p{Sc}|[%元]|^[A-Z]{3} |\s?\pL{2,}\S*$| \pL$"
_LABEL_COLUMNS, _MOST_COLUMNS, _SAMPLE_ROWS, _MOST_CLOSING_ROWS = 3, 64, 200, 4

# Evidence is counted in powers of ten: 3 means that a row of data would add up so well once in a thousand times.
_ENOUGH, _OF_A_LABEL, _OF_A_GAP = 3, 3, 2

Numbers = NDArray[np.floating[Any]]


def _numbers(cells: pl.DataFrame) -> Numbers:
    """[rows, columns], with NaN where a cell is no number. It needs only to read a column alike from top to bottom."""
    text = pl.concat([column.alias("") for column in cells])
    if not text.str.contains(r"[^-\d.]|\..*\.").any():
        return text.cast(pl.Float64, strict=False).to_numpy().reshape(cells.width, -1).T
    text = text.str.replace_all(_UNITS, "").str.strip_chars()
    by_point, by_comma = (values.to_numpy().reshape(cells.width, -1).T for values in read_numbers(text).values())
    return np.where(np.isnan(by_comma).sum(0) < np.isnan(by_point).sum(0), by_comma, by_point)


def _step(numbers: Numbers) -> float:
    """The largest power of ten that divides them all."""
    steps = (10.0**power for power in range(6, -7, -1))
    return next((step for step in steps if np.allclose(numbers / step, np.round(numbers / step), 0, 1e-7)), 1e-7)


def _evidence(total: float, addends: Numbers, may_be_rounded: bool) -> float | None:
    """How unlikely it is that a cell equals the sum of these by chance. None if it doesn't equal it."""
    error = abs(total - addends.sum())
    if not len(addends) or error > 1e-3 * abs(total):
        return None
    step = _step(addends[:_SAMPLE_ROWS])
    rounding = min(step, 1) * math.sqrt(len(addends)) * (may_be_rounded or step < 1)
    if error > max(rounding, 1e-9 * abs(total)):
        return None
    digits = math.log10(max(np.abs(addends).max() / max(step, 2 * error), 1))
    if len(addends) == 1 or addends.min() < 0 < addends.max():
        return max(digits - 1, 0) * (len(addends) > 1)
    return digits + math.log10(math.factorial(min(len(addends), 20)))  # a cell is seldom as large as several others


def _adds_up(row: Numbers, others: Numbers, hint: int) -> bool:
    """Whether a row holds the sums of the others. A `hint` is the evidence that it gives besides its numbers."""
    found: dict[tuple[float, ...], float] = {}  # columns in proportion to each other count once
    mismatches = 0
    for total, column in zip(row.tolist(), others.T, strict=True):
        if total and not math.isnan(total):
            addends = column[~np.isnan(column) & (column != 0)]
            if (evidence := _evidence(total, addends, hint > 0)) is None:
                mismatches += 1
            else:
                shares = tuple((addends[:8] / total).round(6))
                found[shares] = max(evidence, found.get(shares, 0))
    return bool(found) and hint + sum(found.values()) - math.log10(1 + mismatches) >= _ENOUGH


def _are_means(row: Numbers, others: Numbers) -> bool:
    columns = ~np.isnan(row) & ~np.isnan(others).all(0)
    errors = np.abs(np.nanmean(others[:, columns], axis=0) - row[columns])
    return bool(
        sum(error <= min(_step(np.array([mean])), 1) / 2 for error, mean in zip(errors, row[columns], strict=True))
        > columns.sum() / 2
    )


def _labelled(cells: pl.DataFrame, pattern: str) -> set[int]:
    """The rows with such a label. One that recurs in complete rows is a category, as in Male, Female and Total."""
    rows: set[int] = set()
    for column in cells[:, :_LABEL_COLUMNS]:
        short = column.str.len_bytes().is_between(3, _LONGEST_LABEL).arg_true()
        if len(short) and len(found := short.filter(column.gather(short).str.contains(pattern))):
            labels = column.gather(found)
            has_gap = cells[found].select(pl.any_horizontal(pl.all().is_null())).to_series()
            is_subtotal = labels.str.contains(r"(?i)^(sub|sous|zwischen|小)")
            rows |= set(found.filter(labels.is_unique() | has_gap | is_subtotal))
    return rows


def _is_no_data(cells: pl.DataFrame, row: int) -> bool:
    """Whether a labelled row has nothing but its label, or has it in a column of numbers or dates."""
    written = [(column, cell) for column, cell in enumerate(cells.row(row)) if cell]
    above = cells.slice(max(row - 20, 0), min(row, 20))
    if len(above) < 2 or not _ONLY_TOTAL.fullmatch(written[0][1]):
        return False
    is_lone = len(written) == 1 and all(sum(map(bool, other)) > 1 for other in above.rows())
    return is_lone or all(map(is_value, above.to_series(written[0][0])))


def _outsized(cells: pl.DataFrame, row: int) -> list[int]:
    """The columns in which a row might be the sum of many. Only those are worth reading whole."""
    if not (columns := [column for column, cell in enumerate(cells.row(row)) if is_value(cell) and len(cell) > 1]):
        return []
    numbers = _numbers(pl.concat([cells.head(_SAMPLE_ROWS), cells.slice(row, 1)])[:, columns])
    sample, last = np.nan_to_num(numbers[:-1]), np.abs(numbers[-1])
    is_outsized = last > np.maximum(np.abs(sample).max(0), 0.999 * np.abs(sample.sum(0)))
    return list(compress(columns, is_outsized))


def find_totals(grid: Grid) -> list[int]:
    """The positions of the closing total and mean, of labelled subtotals, and of a labelled total at the top."""
    cells, count = grid.cells[:, :_MOST_COLUMNS], len(grid)
    if count < 2:
        return []
    closing_start = max(count - _MOST_CLOSING_ROWS, 1)
    labelled = _labelled(cells, _TOTAL)
    means = {closing_start + row for row in _labelled(cells[closing_start:], _MEAN)}
    last = max(set(range(closing_start - 1, count)) - means, default=count - 1)
    columns = list(range(cells.width)) if labelled or means or count <= _SAMPLE_ROWS else _outsized(cells, last)
    if not columns:
        return []

    numbers, is_data, start = _numbers(cells[:, columns]), np.ones(count, bool), 0
    for row in sorted((labelled | means | {last}) - {0}):
        has_gap = row == last and any(
            column[row] is None and column[:row].tail(20).count() == min(row, 20) for column in cells
        )
        hint = _OF_A_LABEL if row in labelled else _OF_A_GAP * has_gap
        is_closing = row >= closing_start
        if row in means:
            is_total = _are_means(numbers[row], numbers[:row][is_data[:row]])
        else:
            is_total = (
                (row in labelled and _adds_up(numbers[row], numbers[max(start, row - 10_000) : row], hint))
                or (is_closing and _adds_up(numbers[row], numbers[:row][is_data[:row]], hint))
                or (is_closing and row in labelled and _is_no_data(cells, row))
            )
        if is_total:
            is_data[row], start = False, row + 1
    if 0 in labelled and count > 2 and _adds_up(numbers[0], numbers[1:][is_data[1:]], _OF_A_LABEL):
        is_data[0] = False
    return np.flatnonzero(~is_data).tolist()
