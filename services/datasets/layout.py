"""Where the table is in a grid: its header, and the rows that hold no data."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from schemas.base import Notice, listed
from schemas.datasets import UploadOptions
from schemas.errors import InvalidInput
from services.datasets.grid import Grid, too_many_cells
from services.preprocessing.features import Table, fold
from services.preprocessing.spelling import MISSING, NO_VALUE

Row = tuple[str | None, ...]

_MOST_TITLE_ROWS = 50
_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 20_000
# A number, with a sign or a unit, or a date. A formula such as =1+1 is neither.
_VALUE = re.compile(
    r"(?!=\d)[^\w\s]{0,2} ?\d[-+\d\s.,:/'’eETZ年月日]*[^\w\s]{0,2}( \S+){0,3}"
    r"|\d\d?-\w{3}-\d+|\w{3,9}\.? \d\d?, \d{4}.*"
)
_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|合计|总计):?")


@dataclass(frozen=True)
class Layout:
    table: Table
    lines: pl.Series
    header: int | bool  # its line, or False
    skipped_rows: int
    warnings: list[Notice]


def _filled(row: Row) -> int:
    return len(row) - row.count(None)


class _Head:
    """The first rows, and what the later ones among them show about each column."""

    def __init__(self, grid: Grid, missing: Collection[str]) -> None:
        size = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // grid.cells.width), 20)
        self.rows: list[Row] = grid.cells.head(size).rows()
        self.lines: list[int] = grid.lines.head(size).to_list()
        self._missing = {*MISSING, *(word.lower() for word in missing)}
        self._columns = list(zip(*self.rows, strict=True))
        body = self.rows[min(len(self.rows) // 2, _MOST_TITLE_ROWS) :]
        self.used, self._valued = [], []
        for column, cells in enumerate(zip(*body, strict=True)):
            self.used += [column] * any(cells)
            kinds = [self._is_value(cell) for cell in cells]
            self._valued += [column] * (kinds.count(True) > 4 * kinds.count(False))

    def _is_value(self, cell: str | None) -> bool | None:
        is_missing = cell is None or cell.lower() in self._missing or re.match(NO_VALUE, cell)
        return None if is_missing else bool(_VALUE.fullmatch(cell or ""))

    def has_words_for_values(self, index: int, share: float = 0) -> bool:
        """Whether a row has words in over this share of the places where the others have numbers or dates."""
        kinds = [self._is_value(self.rows[index][column]) for column in self._valued]
        return kinds.count(False) > share * (len(kinds) - kinds.count(None))

    def _counts_up(self, index: int) -> bool:
        """Whether a row's values are 0, 1, 2, which is how programs name columns, or are evenly spaced years."""
        cells = [self.rows[index][column] or "" for column in self._valued]
        numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 6]
        if len(numbers) < max(len(cells), 3):
            return False
        steps = {b - a for a, b in pairwise(numbers)}
        are_years = 1900 < numbers[0] < numbers[-1] < 2200 and len(steps) == 1
        return are_years or (numbers[0] == 0 and steps == {1})

    def is_header(self, index: int) -> bool:
        row = self.rows[index]
        recurs = any(
            cell
            and cell != self.rows[later][column - 1]
            and cell == self.rows[later][column]
            and self.rows[later] != row
            for column, cell in enumerate(row)
            if column not in self._valued
            for later in range(index + 1, len(self.rows))
        )
        if self.has_words_for_values(index, share=0.5 * recurs):
            return True
        if self._valued:
            return self._counts_up(index) and not (index + 1 < len(self.rows) and self._counts_up(index + 1))
        return not recurs

    def first_row(self) -> int:
        """The first row of the table. Titles and notes above it are narrower, or set off by an empty line."""
        rows = self.rows[:_MOST_TITLE_ROWS]
        wide = next((i for i, row in enumerate(rows) if _filled(row) > len(self.used) / 2), 0)
        full = next(
            (i for i, row in enumerate(rows) if all(row[column] for column in self.used[1:] or self.used)), wide
        )
        first = full if self.has_words_for_values(full, share=0.5) else wide
        after_gap = (i for i in range(first + 1, min(len(rows), first + 10)) if self.lines[i] > self.lines[i - 1] + 1)
        return next((i for i in after_gap if self._starts_anew(i, first)), first)

    def _starts_anew(self, index: int, first: int) -> bool:
        is_double_spaced = all(b - a > 1 for a, b in pairwise(self.lines[index:]))
        is_wide = _filled(self.rows[index]) > len(self.used) / 2
        return (
            is_wide
            and not is_double_spaced
            and self.rows[index] != self.rows[first]
            and self.has_words_for_values(index, 0.99)
        )


def _find_header(head: _Head, stated: bool | int | None, expected: Collection[str]) -> tuple[int | None, int]:
    """The positions of the header and of the first row of data."""
    if not isinstance(stated, bool | None):
        if stated not in head.lines:
            raise InvalidInput(f"line {stated} is empty, or too far down to be the header", "/options/header")
        first = head.lines.index(stated)
    else:
        names = set(map(fold, expected))
        named = (i for i, row in enumerate(head.rows) if names and names <= {fold(cell) for cell in row if cell})
        first = next(named, head.first_row())
        if stated is None and expected:
            stated = any(fold(cell) in names for cell in head.rows[first] if cell) or None
            stated = False if stated is None and all(re.fullmatch(r"column_\d+", name) for name in expected) else stated
    if stated is False or (stated is None and not head.is_header(first)):
        if stated is None and any(not "".join(filter(None, row)).startswith("#") for row in head.rows[:first]):
            raise InvalidInput(
                f"line {head.lines[0]} has fewer cells than the rows below it, and no header follows it. If it is a "
                'title, set `header` to false; if it heads one column of decimal commas, set `delimiter` to ";"',
                "/file",
            )
        return None, first

    data = first + 1
    while data < min(len(head.rows) - 2, first + 4) and head.has_words_for_values(data, share=0.99):
        is_sparse = sum(head.rows[data][column] is not None for column in head.used) < 2
        if (
            is_sparse
            or _VALUE.search("".join(filter(None, head.rows[data]))[:1])
            or head.rows[data] == head.rows[first]
        ):
            break  # a row with a wrong cell, which is named later
        if isinstance(stated, bool | None):
            raise InvalidInput(
                f"lines {head.lines[first]} and {head.lines[data]} both have words above columns of numbers; set "
                "`header` to the number of the line that names the columns, and the other is skipped",
                "/file",
            )
        data += 1
    return first, data


def unique_names(written: Sequence[str | None], stated: Sequence[str] | None) -> tuple[list[str], list[Notice]]:
    if stated is not None and len(stated) != len(written):
        detail = f"this has {len(stated)} names, but the table has {len(written)} columns; give one for each"
        raise InvalidInput(detail, "/options/column_names")
    cells = stated or written
    wanted = [" ".join((cell or "").split())[:990] or f"column_{i}" for i, cell in enumerate(cells, start=1)]
    names, taken, seen = [], set(wanted), Counter[str]()
    for name in wanted:
        seen[name] += 1
        while seen[name] > 1 and f"{name}_{seen[name]}" in taken:
            seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    renamed = [new for new, old in zip(names, wanted, strict=True) if new != old]
    detail = f"some columns had the same name, so the later ones are called {listed(renamed)}"
    return names, [Notice(code="renamed_columns", detail=detail)] if renamed else []


def _not_data(grid: Grid, header: Row | None) -> pl.Series:
    """Which rows repeat the header, or are the total at the end."""
    cells = grid.cells
    repeats = (
        pl.all_horizontal(pl.nth(i).eq_missing(name) for i, name in enumerate((header or ())[:20]))
        if header
        else pl.lit(False)
    )
    found = cells.with_columns(repeats.alias("found"))["found"]
    column, word = next((i, cell) for i, cell in enumerate(cells.row(-1)) if cell)
    if _TOTAL.fullmatch(word) and cells.width > 1 and (cells.to_series(column) == word).sum() == 1:
        found[-1] = True
    return found


def _decoration(grid: Grid) -> pl.Series:
    """Which rows are empty, a rule such as -----, or a comment."""
    cells = grid.cells
    filled = cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    first = cells.to_series(0)
    found = (filled == 0) | ((filled == 1) & first.str.contains("^(# |sep=.?$)") & (cells.width > 1))
    maybe_rules = first.str.contains("^:?[-=_]{3,}:?$").arg_true()
    rules = cells[maybe_rules].select(pl.all_horizontal(pl.all().str.contains("^:?[-=_]+:?$").fill_null(True)))
    return found.fill_null(False).scatter(maybe_rules, rules.to_series())


def _check_widths(body: Grid, width: int) -> list[Notice]:
    """Refuse rows that spill over the header, and say which are short."""
    assert body.widths is not None
    for column in body.cells[:, width:]:
        if (row := column.is_not_null().arg_max()) is not None and column[row]:
            raise too_many_cells(body.lines[row], body.widths[row], width)
    short = body.lines.filter(body.widths < width)
    detail = f"rows that end early have their last cells missing: {len(short):,}, in line {listed(short)}"
    return [Notice(code="short_rows", detail=detail)] if len(short) else []


def find_layout(whole: Grid, options: UploadOptions, expected: Collection[str] = ()) -> Layout:
    """Find the table. `expected` are the columns that a model needs, which help to tell its header."""
    grid = whole.keep(~_decoration(whole)) if len(whole) and whole.cells.width else whole
    if not len(grid) or not grid.cells.width:
        raise InvalidInput("the file is empty; send one with rows", "/file")
    head = _Head(grid, options.missing_values or ())
    header_index, data_index = _find_header(head, options.header, expected)
    header = None if header_index is None else head.rows[header_index]
    body = grid.keep(pl.int_range(len(grid), eager=True) >= data_index)
    body = body.keep(~_not_data(body, header)) if len(body) else body
    if not len(body):
        raise InvalidInput("the table has a header but no rows; add some, or set `header` to false", "/file")

    written = header or (None,) * grid.cells.width
    used = [i for i, column in enumerate(body.cells) if written[i] or column.null_count() < len(column)]
    warnings = []
    if grid.widths is not None:
        usual = grid.widths.head(_SAMPLE_ROWS).mode().max() if header_index is None else grid.widths[header_index]
        warnings += _check_widths(body, min(int(usual), used[-1] + 1))  # type: ignore[arg-type]
    if header is None:  # columns go by their places, so an empty one keeps its own
        start = used[0] if grid.widths is None else 0
        wanted = start + len(options.column_names) if options.column_names else grid.cells.width if expected else 0
        used = list(range(start, max(used[-1] + 1, min(wanted, grid.cells.width))))
    names, renamings = unique_names([written[i] for i in used], options.column_names)

    header_line = header_index is not None and head.lines[header_index]
    skipped = whole.lines.filter(~whole.lines.is_in(body.lines.implode()) & (whole.lines != int(header_line)))
    if len(skipped):
        detail = f"skipped as empty, or as a title, note or total: line {listed(skipped)} ({len(skipped):,} in all)"
        warnings.append(Notice(code="skipped_rows", detail=detail))
    table = {name: body.cells.to_series(i) for name, i in zip(names, used, strict=True)}
    return Layout(table, body.lines, header_line, len(skipped), warnings + renamings)
