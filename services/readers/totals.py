"""The rows that sum up others. They are known by their arithmetic, so their label may be in any language, or absent."""

import math
import re
from collections.abc import Sequence
from functools import reduce
from itertools import compress
from operator import or_
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from services.readers.grid import Grid, Row
from services.readers.headers import is_value
from services.readers.numbers import read_numbers
from services.readers.spelling import without_markers

_WORDS = (
    r"(sub-?|sous-)?tot(ale?s?|aal|alt|aux|ais)|sum(me|ma?|a)?|(ins)?gesamt(summe)?|zwischensumme|som(m?a|me)?"
    r"|razem|celkem|toplam|итого|всего"
)
_TOTAL = rf"(?i)(^|[ (-])({_WORDS})($|[ :()])|^.{{0,4}}(合计|总计|小计|合計|總計|합계)[:\uff1a]?$"
_ONLY_TOTAL = re.compile(rf"(?i)(grand )?({_WORDS}|合计|总计|合計|總計|합계)[:\uff1a]?")
_MEAN = r"(?i)^(mean|average|avg\.?|mittelwert|durchschnitt|moyenne|media|média|promedio|平均值?):?$"
_MOST_MISSES = 1000  # of rows that have the word and are no subtotals; each costs a pass over the rows above it
_LONGEST_LABEL = 40  # bytes
_UNITS = r"\p{Sc}|[%元]|^[A-Z]{3} |\s?\pL{2,}\S*$| \pL$"
_LABEL_COLUMNS, _MOST_COLUMNS, _SAMPLE_ROWS, _MOST_CLOSING_ROWS = 3, 64, 200, 4

# Evidence is counted in powers of ten: 3 means that a row of data would add up so well once in a thousand times.
_ENOUGH, _OF_A_LABEL, _OF_A_GAP = 3, 3, 2

Numbers = NDArray[np.floating[Any]]


def _numbers(cells: pl.DataFrame, missing: Sequence[str]) -> Numbers:
    """[rows, columns], with NaN where a cell is no number. It needs only to read a column alike from top to bottom."""
    text = pl.concat([column.alias("") for column in cells])

    def as_grid(values: pl.Series) -> Numbers:
        return without_markers(values, missing).to_numpy().reshape(cells.width, -1).T

    if not text.str.contains(r"[^-\d.]|\..*\.").any():
        return as_grid(text.cast(pl.Float64, strict=False))
    by_point, by_comma = map(as_grid, read_numbers(text.str.replace_all(_UNITS, "").str.strip_chars()).values())
    return np.where(np.isnan(by_comma).sum(0) < np.isnan(by_point).sum(0), by_comma, by_point)


def _step(numbers: Numbers) -> float:
    """The largest power of ten that divides them all."""
    steps = (10.0**power for power in range(6, -7, -1))
    return next((step for step in steps if np.allclose(numbers / step, np.round(numbers / step), 0, 1e-7)), 1e-7)


def _evidence(total: float, column: Numbers, hint: int) -> float | None:
    """How unlikely it is that a cell equals a column's sum by chance. None if it doesn't equal it."""
    addends = column[~np.isnan(column) & (column != 0)]
    if not len(addends):
        return None
    error, step, largest = abs(total - addends.sum()), _step(addends[:_SAMPLE_ROWS]), np.abs(addends).max()
    by_size = math.log10(math.factorial(min(len(addends), 20)))  # a cell is seldom as large as several others
    rounding = min(min(step, 1) * math.sqrt(len(addends)), 1e-3 * abs(total)) * (hint > 0 or step < 1)
    if error > max(rounding, 1e-9 * abs(total)):
        # A row that says it is the total may be of coarsely rounded cells, or include some that were left blank.
        is_near = error <= 0.02 * abs(total) or (np.isnan(column).any() and 0 < addends.sum() < total)
        return by_size if hint == _OF_A_LABEL and len(addends) > 2 and is_near else None
    if len(addends) == 1 or abs(total) == largest:  # rows repeat a value far more often than they add up
        return 0
    digits = math.log10(max(largest / max(step, 2 * error), 1))
    if addends.min() < 0 < addends.max():
        return digits + 0.3 if abs(total) > largest else max(digits - 1, 0)
    return digits + by_size if len(addends) > 2 or hint else min(digits + by_size, _ENOUGH - 1)


def _adds_up(row: Numbers, others: Numbers, hint: int) -> bool:
    """Whether a row holds the sums of the others. A `hint` is the evidence that it gives besides its numbers."""
    found: dict[tuple[float, ...], float] = {}  # columns in proportion to each other count once
    mismatches = 0
    for total, column in zip(row.tolist(), others.T, strict=True):
        if total and not math.isnan(total):
            if (evidence := _evidence(total, column, hint)) is None:
                mismatches += 1
            else:
                shares = tuple(np.nan_to_num(column[:8] / total).round(6))
                found[shares] = max(evidence, found.get(shares, 0))
    return bool(found) and hint + sum(found.values()) - math.log10(1 + mismatches) >= _ENOUGH


def _subtotals(row: Numbers, others: Numbers, hint: int) -> list[int]:
    """If a row is half the sum of the others, since those have subtotals among them, the positions of these."""
    if len(others) < 5 or not _adds_up(2 * row, others, hint):
        return []
    column = np.nanargmin(np.abs(np.nansum(others, 0) / np.where(row == 0, np.nan, row) - 2))
    found, so_far = [], 0.0
    for position, value in enumerate(np.nan_to_num(others[:, column]).tolist()):
        is_subtotal = bool(so_far) and math.isclose(value, so_far, rel_tol=1e-3)
        found += [position] * is_subtotal
        so_far = 0 if is_subtotal else so_far + value
    return found if found and _adds_up(row, np.delete(others, found, 0), hint) else []


def _are_means(row: Numbers, others: Numbers) -> bool:
    columns = ~np.isnan(row) & ~np.isnan(others).all(0)
    errors = np.abs(np.nanmean(others[:, columns], axis=0) - row[columns])
    roundings = [min(_step(np.array([mean])), 1) / 2 for mean in row[columns]]
    return bool((errors <= roundings).sum() > columns.sum() / 2)


def _labelled(cells: pl.DataFrame, pattern: str) -> set[int]:
    """The rows with such a label. One that recurs in complete rows is a category, as in Male, Female and Total."""
    rows: set[int] = set()
    for column in cells[:, :_LABEL_COLUMNS]:
        short = column.str.len_bytes().is_between(3, _LONGEST_LABEL).arg_true()
        if len(short) and len(found := short.filter(column.gather(short).str.contains(pattern))):
            labels = column.gather(found)
            rows_found = cells[found]
            gaps = (
                own.is_null()
                for own, every in zip(rows_found, cells, strict=True)
                if own.null_count() == every.null_count()
            )
            has_gap = reduce(or_, gaps, labels.is_null())  # in a column that all other rows fill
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


def _outsized(cells: pl.DataFrame, missing: Sequence[str]) -> list[int]:
    """The columns in which one of the last two rows might be the sum of many. Only those are worth reading whole."""
    closing = cells.tail(2)
    columns = [at for at, pair in enumerate(closing) if any(is_value(cell) and len(cell) > 1 for cell in pair)]
    if not columns:
        return []
    numbers = np.nan_to_num(_numbers(pl.concat([cells.head(_SAMPLE_ROWS - 2), closing])[:, columns], missing))
    sample, last = numbers[:-2], np.abs(numbers[-2:]).max(0)
    return list(compress(columns, last > np.maximum(np.abs(sample).max(0), 0.49 * np.abs(sample.sum(0)))))


def says_total(row: Row) -> bool:
    return any(_ONLY_TOTAL.fullmatch(cell) for cell in row[:_LABEL_COLUMNS] if cell)


def _hint(cells: pl.DataFrame, row: int, is_labelled: bool) -> int:
    """A label that only has the word in it may be a name, such as Total SA, and counts no more than a blank cell."""
    if is_labelled:
        return _OF_A_LABEL if says_total(cells.row(row)) else _OF_A_GAP
    above = cells.slice(max(row - 20, 0), min(row, 20)).null_count().row(0)
    return _OF_A_GAP * any(cell is None and not gaps for cell, gaps in zip(cells.row(row), above, strict=True))


def find_totals(grid: Grid, missing: Sequence[str]) -> list[int]:
    """The positions of the closing total and mean, of subtotals, and of a labelled total at the top."""
    cells, count = grid.cells[:, :_MOST_COLUMNS], len(grid)
    if count < 2:
        return []
    closing_start = max(count - _MOST_CLOSING_ROWS, 1)
    labelled = _labelled(cells, _TOTAL)
    means = {closing_start + row for row in _labelled(cells[closing_start:], _MEAN)}
    columns = list(range(cells.width)) if labelled or means or count <= _SAMPLE_ROWS else _outsized(cells, missing)
    if not columns:
        return []
    numbers, is_data, start = _numbers(cells[:, columns], missing), np.ones(count, bool), 0
    if count > 4 and _are_means(numbers[-1], numbers[:-2]) and _adds_up(numbers[-2], numbers[:-2], _OF_A_GAP):
        means.add(count - 1)
    last = max(set(range(closing_start - 1, count)) - means)

    misses = 0
    for row in sorted((labelled | means | {last}) - {0}):
        if misses > _MOST_MISSES and row < closing_start:
            continue
        hint = max(_hint(cells, row, row in labelled), _OF_A_GAP * (row + 1 in means))
        is_closing = row >= closing_start
        above = np.flatnonzero(is_data[:row]) if is_closing else None
        if above is not None and row in means:
            is_total = _are_means(numbers[row], numbers[above])
        else:
            is_total = row in labelled and _adds_up(numbers[row], numbers[max(start, row - 10_000) : row], hint)
        if above is not None and not is_total and row not in means:
            subtotals = _subtotals(numbers[row], numbers[above], hint)
            is_data[above[subtotals]] = False
            is_total = bool(subtotals) or _adds_up(numbers[row], numbers[above], hint)
            is_total = is_total or (row in labelled and _is_no_data(cells, row))
        if is_total:
            is_data[row], start = False, row + 1
        misses += not is_total
    if 0 in labelled and count > 2 and _adds_up(numbers[0], numbers[1:][is_data[1:]], _OF_A_GAP):
        is_data[0] = False
    return np.flatnonzero(~is_data).tolist()
