"""Which of a grid's first rows is the header, if any is."""

import re
from collections.abc import Collection
from functools import partial
from itertools import pairwise, takewhile
from typing import NamedTuple

from schemas.datasets import UploadOptions
from schemas.errors import InvalidInput
from services.readers.cells import MISSING, NO_VALUE
from services.readers.grid import Grid, Row
from services.readers.numbered_headers import are_names
from services.readers.table_format import Expected

_MOST_TITLE_ROWS = 50
_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 20_000
# A number, with a sign or a unit, or a date. A formula such as =1+1 is neither.
_VALUE = re.compile(
    r"(?!=\d)[^\w\s]{0,2} ?\d[-+\d\s.,:/'’eEQTZ年月日]*(?:[kKMB]|bn)?[^\w\s]{0,2}( \S+){0,3}"
    r"|\d\d?-\w{3}-\d+|\w{3,9}\.? \d\d?, \d{4}.*"
)


class Header(NamedTuple):
    row: int | None  # its position in the grid
    first_data_row: int


def filled(row: Row) -> int:
    return len(row) - row.count(None)


def is_value(cell: str | None, missing: Collection[str] = MISSING) -> bool | None:
    """Whether a cell looks like a number or a date. None if it is missing."""
    if cell is None or cell.lower() in missing or re.match(NO_VALUE, cell):
        return None
    return bool(_VALUE.fullmatch(cell))


def _are_questions(row: Row) -> bool:
    return 2 * sum(len(cell) > 1 and cell.endswith("?") for cell in row if cell) > filled(row)


class _Head:
    """The first rows, and what the later ones among them show about each column."""

    def __init__(self, grid: Grid, missing: Collection[str]) -> None:
        size = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // grid.cells.width), 20)
        self.rows: list[Row] = grid.cells.head(size).rows()
        self.lines: list[int] = grid.lines.head(size).to_list()
        self._missing = {*MISSING, *(word.lower() for word in missing)}
        body = self.rows[min(len(self.rows) // 2, _MOST_TITLE_ROWS) :]
        self.used, self._valued = [], []
        for column, cells in enumerate(zip(*body, strict=True)):
            self.used += [column] * any(cells)
            kinds = [is_value(cell, self._missing) for cell in cells]
            self._valued += [column] * (kinds.count(True) > 4 * kinds.count(False))

    def has_words_for_values(self, index: int, share: float = 0) -> bool:
        """Whether a row has words in over this share of the places where the others have numbers or dates."""
        kinds = [is_value(self.rows[index][column], self._missing) for column in self._valued]
        return kinds.count(False) > share * (len(kinds) - kinds.count(None))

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
        recurs = recurs or self.rows.count(row) > max(len(self.rows) / 3, 3)  # too often for a repeated header
        is_counted = row == tuple(map(str, range(len(row)))) and 1 < len(row) > len(self._valued) and not recurs
        if is_counted or self.has_words_for_values(index, share=0.5 * recurs):
            return True
        if recurs or not self._valued:
            return not recurs
        if (verdict := are_names(self.rows[index:], self._valued)) is None:
            raise InvalidInput(
                f"the numbers in line {self.lines[index]} are in order, so they may be the columns' names or a row of "
                "data; set `header` to true or false",
                "/file",
            )
        return verdict

    def first_row(self) -> int:
        """The first row of the table. Titles and notes above it are narrower, or set off by an empty line."""
        rows = self.rows[:_MOST_TITLE_ROWS]
        widths = (filled(row) + (row[0] is None and 0 in self.used) for row in rows)  # a header may have a blank corner
        wide = next((i for i, width in enumerate(widths) if width > len(self.used) / 2), 0)
        full = next(
            (i for i, row in enumerate(rows) if all(row[column] for column in self.used[1:] or self.used)), wide
        )
        first = full if self.has_words_for_values(full, share=0.5) else wide
        if self._is_upper_header(first - 1):
            first -= 1
        after_gap = (i for i in range(first + 1, min(len(rows), first + 10)) if self.lines[i] > self.lines[i - 1] + 1)
        return next((i for i in after_gap if self._starts_anew(i, first)), first)

    def _is_upper_header(self, index: int) -> bool:
        """Whether a row names a column that the row below it leaves unnamed, as a survey's questions do."""
        if index < 0 or self.lines[index] + 1 < self.lines[index + 1] or filled(upper := self.rows[index]) < 2:
            return False
        names_more = any(upper[column] and not self.rows[index + 1][column] for column in self.used)
        return names_more and self.has_words_for_values(index, 0.99) and self.has_words_for_values(index + 1, 0.99)

    def _starts_anew(self, index: int, first: int) -> bool:
        is_double_spaced = all(b - a > 1 for a, b in pairwise(self.lines[index:]))
        is_wide = filled(self.rows[index]) > len(self.used) / 2
        return (
            is_wide
            and not is_double_spaced
            and self.rows[index] != self.rows[first]
            and self.has_words_for_values(index, 0.99)
        )

    def named_row(self, expected: Expected) -> int | None:
        """The row that has the most of a model's names."""
        counts = [expected.count_names(row) for row in self.rows[:_MOST_TITLE_ROWS]]
        least = len(expected.needed) / 2 if expected.format.reading.header is False else 0
        return counts.index(max(counts)) if max(counts) > least else None

    def _continues_header(self, header: int, at: int) -> bool:
        upper, row = self.rows[header], self.rows[at]
        cells = [cell for cell in row if cell]
        if row == upper:
            return False
        if len(cells) < 2:  # pandas gives the name of the index a row of its own
            return bool(row[0]) and not is_value(row[0]) and (at > header + 1 or (header > 0 and upper[0] is None))
        form = "({})" if 0 in self._valued or row[0] != "1" else "{}"
        numbers_the_columns = cells == [form.format(number) for number in range(1, len(cells) + 1)]
        alone_asks = list(map(_are_questions, self.rows[at : at + 3])) == [True, False, False]
        has_blank_corner = row[0] is None and all(later[0] for later in self.rows[at + 1 :])
        if numbers_the_columns or alone_asks or (has_blank_corner and any(row[i] and not upper[i] for i in self.used)):
            return True
        is_flawed_data = any((row[column] or "")[:1].isdigit() for column in [0, *self._valued])
        recurs = bool(row[0]) and any(later[0] == row[0] for later in self.rows[at + 1 :])
        return self.has_words_for_values(at, share=0.99) and not (is_flawed_data or recurs)

    def second_headers(self, header: int) -> int:
        """How many rows below the header continue it, as a row of units does."""
        rows = range(header + 1, min(len(self.rows) - 1, header + 4))
        return len(list(takewhile(partial(self._continues_header, header), rows)))


def _is_line(header: bool | int | None) -> bool:
    return not isinstance(header, bool | None)


def find_header(grid: Grid, options: UploadOptions, expected: Expected | None) -> Header:
    """A model's names find the header of a file that is to be predicted, so that its rows have no say in that."""
    head, stated = _Head(grid, options.missing_values or ()), options.header
    if _is_line(stated):
        if stated not in head.lines:
            raise InvalidInput(f"line {stated} is empty, or too far down to be the header", "/options/header")
        first = head.lines.index(stated)
        return Header(first, first + 1 + head.second_headers(first))
    if expected and stated is not False and (named := head.named_row(expected)) is not None:
        return Header(named, named + 1 + head.second_headers(named) * _is_line(expected.format.options.header))
    if expected and stated is None and expected.format.reading.header is False:
        stated = False

    first = head.first_row()
    if stated is False or (stated is None and not head.is_header(first)):
        if stated is None and any(not "".join(filter(None, row)).startswith("#") for row in head.rows[:first]):
            raise InvalidInput(
                f"line {head.lines[0]} has fewer cells than the rows below it, and no header follows it. If it is a "
                'title, set `header` to false; if it heads one column of decimal commas, set `delimiter` to ";"',
                "/file",
            )
        return Header(None, first)
    if head.second_headers(first):
        raise InvalidInput(
            f"lines {head.lines[first]} and {head.lines[first + 1]} both look like headers; set "
            "`header` to the number of the line that names the columns, and the other is skipped",
            "/file",
        )
    return Header(first, first + 1)
