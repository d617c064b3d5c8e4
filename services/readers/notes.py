"""The notes below a table: its source, footnotes, a count of rows."""

import re

from services.readers.grid import Grid, Row
from services.readers.headers import filled, is_value

_MOST_NOTES, _SAMPLE_ROWS = 30, 100
_WORD = re.compile(r"[^\W\d_]{2}")
_LABEL = r"(data )?sources?|notes?|quellen?|hinweis|anmerkung(en)?|fuente|fonte|notas?|bron|источник|.{0,4}来源|注"
_SURE_START = re.compile(rf"(?i)({_LABEL}) ?[:\uff1a]|[*†‡©]|[(\[]?\w[)\]] |\(?\d+ rows?\b")
_LIKELY_START = re.compile(r"\w+( \w+){0,2} ?(: |\uff1a)")


def _first_cell(row: Row) -> tuple[int, str]:
    return next((column, cell) for column, cell in enumerate(row) if cell)


def count_notes(grid: Grid, empty_lines: set[int]) -> int:
    """How many of the last rows are notes.

    A note doesn't fit the table's columns. So may a row whose other cells are missing, so a note must also be set off
    by an empty line, be worded like one, or be unlike the cells above it.
    """
    tail = grid.between(max(len(grid) - _SAMPLE_ROWS, 0), len(grid))
    rows: list[Row] = tail.cells.rows()
    widths = [0] * len(rows) if tail.widths is None else tail.widths.to_list()
    wide = [at for at, row in enumerate(rows) if filled(row) > 1] or list(range(len(rows)))
    usual_width = sorted(widths[at] for at in wide)[len(wide) // 2]

    def holds_values(column: int) -> bool:
        kinds = [is_value(rows[at][column]) for at in wide[1:]]
        return kinds.count(True) > kinds.count(False)

    def is_misfit(at: int) -> bool:
        column, cell = _first_cell(row := rows[at])
        if not _WORD.search(cell):
            return False
        is_lone = filled(row) == 1 and filled(rows[wide[0]]) > 1
        is_unlike = holds_values(column) and not is_value(cell) and not any(map(is_value, row))
        return is_lone or is_unlike or widths[at] != usual_width or bool(_SURE_START.match(cell))

    end = len(rows)
    while end > 1 and is_misfit(end - 1):
        end -= 1
        if len(rows) - end > _MOST_NOTES:
            return 0
    if end < 2:  # no row of data is left above them
        return 0

    for at in range(end, len(rows)):
        column, cell = _first_cell(rows[at])
        most_words = max(len((row[column] or "").split()) for row in rows[:end][-len(wide) + 1 or -1 :])
        is_set_off = tail.lines[at] - 1 in empty_lines and tail.lines[end - 1] - 1 not in empty_lines
        is_unlike = holds_values(column) or most_words < min(len(cell.split()), 4)
        signs = [
            is_set_off,
            widths[at] < usual_width,
            is_unlike and (filled(rows[at]) == 1 or is_set_off),
            is_unlike and len(cell.split()) > 4 and filled(rows[at]) == 1,
            bool(_SURE_START.match(cell) or _LIKELY_START.match(cell)) and (is_set_off or is_unlike or most_words < 4),
            bool(_SURE_START.match(cell)) and most_words < 4 and not any(map(is_value, rows[at])),
        ]
        if sum(signs) >= 2:
            return len(rows) - at
    return 0
