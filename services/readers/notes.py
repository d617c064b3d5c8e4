"""The notes below a table: its source, footnotes, a count of rows."""

import re

from services.readers.grid import Grid, Row
from services.readers.headers import filled, is_value

_MOST_NOTES, _SAMPLE_ROWS = 30, 100
_WORD = re.compile(r"[^\W\d_]{2}")
_LABEL = re.compile(
    r"(?i)((data )?sources?|notes?|quellen?|hinweis|anmerkung|fuente|fonte|notas?|bron|источник|.{0,4}来源|注|出典)"
    r" ?[:\uff1a]|©"
)
_WORDED_LIKE_A_NOTE = re.compile(
    r"\w+( \w+){0,2} ?(: |:$|\uff1a)|[*†‡©]|[(\[]?\w[)\]] |\(?\d+ rows?\b|https?://|.* \d{4}-\d\d"
)


def _first_cell(row: Row) -> tuple[int, str]:
    return next((column, cell) for column, cell in enumerate(row) if cell)


class _Tail:
    """The last rows, and what the table's own rows among them are like."""

    def __init__(self, grid: Grid) -> None:
        tail = grid.between(max(len(grid) - _SAMPLE_ROWS, 0), len(grid))
        self.rows: list[Row] = tail.cells.rows()
        self.lines: list[int] = tail.lines.to_list()
        self._widths = [0] * len(tail) if tail.widths is None else tail.widths.to_list()
        wide = [at for at, row in enumerate(self.rows) if filled(row) > 1]
        self._is_wide = len(wide) > 1
        own = wide[1:] if self._is_wide else list(range(1, len(tail)))  # the first may be the header
        self._own = own[: len(own) // 2 + 1]
        self._width = self._widths[self._own[len(self._own) // 2]] if own else 0

    def _holds_values(self, column: int) -> bool:
        kinds = [is_value(self.rows[at][column]) for at in self._own]
        return kinds.count(True) > kinds.count(False)

    def is_misfit(self, at: int) -> bool:
        """Whether a row has words, and can't be a complete row of the table."""
        row = self.rows[at]
        if not any(_WORD.search(cell) for cell in row if cell):
            return False
        if self._widths[at] != self._width or (self._is_wide and filled(row) == 1):
            return True
        has_stray_words = any(cell and is_value(cell) is False and self._holds_values(i) for i, cell in enumerate(row))
        return has_stray_words and (self.is_labelled(at) or not any(map(is_value, row[1:])))

    def is_labelled(self, at: int) -> bool:
        return self._is_wide and bool(_LABEL.match(_first_cell(self.rows[at])[1]))

    def is_worded_like_a_note(self, at: int, is_set_off: bool) -> bool:
        """A row of data whose other cells are missing is a misfit too, but its first cell is like those above it."""
        column, cell = _first_cell(row := self.rows[at])
        words, is_short = len(cell.split()), self._widths[at] < self._width
        most_words = max((len((self.rows[own][column] or "").split()) for own in self._own), default=0)
        if is_set_off:
            return is_short or filled(row) > 1 or words > most_words or bool(_WORDED_LIKE_A_NOTE.match(cell))
        if most_words > 3 and not is_short:  # a column of free text may hold anything
            return False
        is_lone = filled(row) == 1 or self._widths[at] > self._width
        is_unlike = words > 4 or (is_short and (words > max(most_words, 2) or self._holds_values(column)))
        return self.is_labelled(at) or (is_lone and (is_unlike or bool(_WORDED_LIKE_A_NOTE.match(cell))))


def count_notes(grid: Grid, empty_lines: set[int]) -> int:
    """How many of the last rows are notes: none of them fits the table, and the first is set off or worded like one."""
    tail = _Tail(grid)
    is_set_off = [line - 1 in empty_lines for line in tail.lines]
    start = end = len(tail.rows)
    while start > 2 and (tail.is_misfit(start - 1) or (is_set_off[start - 1] and tail.is_labelled(start - 1))):
        start -= 1
    if end - start > _MOST_NOTES:
        return 0
    is_double_spaced = start > 2 and is_set_off[start - 1]
    firsts = (at for at in range(start, end) if tail.is_worded_like_a_note(at, is_set_off[at] and not is_double_spaced))
    return end - next(firsts, end)
