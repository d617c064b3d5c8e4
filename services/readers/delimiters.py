"""Which character separates the cells of a text, if any does."""

import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from services.readers.cells import MISSING, NO_VALUE
from services.readers.quotes import split_records
from services.readers.table_format import Expected

ONE_COLUMN = "\x1f"  # a delimiter that splits nothing

_DELIMITERS = "\t;|,"  # on a tie the comma loses, since it also stands within numbers
_HEAD_ROWS, _HEAD_LINES, _HEAD_CHARACTERS = 200, 600, 2**20
_NUMBER = re.compile(r"[-+]?[.,]?\d([\d.,]*\d)?\.?([eE][-+]?\d+)?")


class Found(NamedTuple):
    delimiter: str
    share: float  # of the rows that it splits alike


def head_of(text: str) -> str:
    """The first whole lines."""
    end = 0
    for _ in range(_HEAD_LINES):
        if (end := text.find("\n", end) + 1 or len(text)) > _HEAD_CHARACTERS or end == len(text):
            break
    return text[:end]


def first_rows(head: str, delimiter: str) -> list[list[str]]:
    """The first rows that aren't empty."""
    if delimiter == " ":
        head = re.sub("(?m)^ *# *", "#", head.replace("\t", " "))
    lines = (line.strip(" ") + "\n" for line in head.split("\n"))
    rows = islice(split_records(lines, delimiter), _HEAD_ROWS)
    return [row for row in rows if any(map(str.strip, row))]


def _without_comments(rows: list[list[str]]) -> list[list[str]]:
    return [row for row in rows if not row[0].startswith("# " if len(row) > 1 else "#")]


def usual_width(rows: list[list[str]]) -> int:
    return next((width for width, _ in Counter(len(row) for row in rows if len(row) > 1).most_common(1)), 1)


def _by_marks(head: str) -> Found:
    """The punctuation mark that splits the most rows alike."""
    best, best_rank = Found(ONE_COLUMN, 0), 0.0
    for delimiter in _DELIMITERS:
        rows = _without_comments(first_rows(head, delimiter)) if delimiter in head else []
        if (width := usual_width(rows)) == 1:
            continue
        widths = list(map(len, rows))
        count = widths.count(width)
        share = (count + (widths[0] == width - 1 > 1)) / len(rows)  # R writes no heading above the rows' names
        # Free text under a lone heading holds commas too, but seldom as many in each line.
        splits = widths[0] > 1 or share > 0.7 or (set(widths[widths.index(width) :][:20]) == {width} and count > 2)
        cut_quotes = sum(any(cell.count('"') % 2 for cell in row) for row in rows) / len(rows)
        rank = (share if len(rows) > 1 else 0.5) * (1 - cut_quotes / 2)
        if splits and rank > best_rank:
            best, best_rank = Found(delimiter, share), rank
    return best


def _holds_numbers(cells: tuple[str, ...]) -> bool:
    present = [cell for cell in cells if cell.lower() not in MISSING and not re.match(NO_VALUE, cell)]
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in present) > 0.9 * len(present)


def _has_rival(head: str, rival: Found, first: list[str]) -> bool:
    """Whether a punctuation mark splits the rows alike, and isn't just padding or the numbers' decimal comma."""
    if rival.delimiter == "\t":
        widths = list(map(len, rows := first_rows(head, "\t")))
        is_padding = bool(re.search(r"\d  +-?\d", head)) or (max(widths) > usual_width(rows) and "\t\t" in head)
        return not is_padding
    commas = sum("," in cell for cell in first)
    return rival.share > 0.7 and not (rival.delimiter == "," and commas in (0, len(first)))


def _is_spaced(head: str, rival: Found) -> bool:
    """Whether spaces separate the cells. Prose has spaces too, so some columns must hold numbers."""
    if not re.search(r"\d[ \t]+[-+.\d]", head) and rival.share == 1:
        return False
    rows = [row for row in first_rows(head, " ") if not row[0].startswith("#")]
    if (width := usual_width(rows)) == 1 or len(rows) < 2:
        return False
    alike = [at for at, row in enumerate(rows) if len(row) == width]
    if len(alike) < 0.95 * (alike[-1] + 1 - alike[0]) or len(alike) < 0.6 * len(rows):  # titles and notes may differ
        return False
    first, *body = (rows[at] for at in alike)
    if rival.share > 0.5 and _has_rival(head, rival, first):
        return False
    columns = list(zip(*(body or [first]), strict=True))
    numbers = [at for at, cells in enumerate(columns) if _holds_numbers(cells)]
    if len(numbers) > 0.85 * width:
        return alike[0] == 0 or width > 2 or len(rows[0]) > 1  # not "1 234" under a lone heading
    constants = sum(len(set(cells)) == 1 for at, cells in enumerate(columns) if at not in numbers and len(cells) > 1)
    if not numbers or 2 * constants >= width:  # such as the "kg" of "5 kg"
        return False
    has_header = not any(_NUMBER.fullmatch(first[at]) for at in numbers)
    has_row_names = alike[0] > 0 and len(rows[alike[0] - 1]) == width - 1 > 1
    return has_header or has_row_names or (len(rows[0]) > 1 and len(numbers) >= max(width / 3, 2 * constants))


def _by_names(head: str, expected: Expected) -> str | None:
    """The delimiter under which the file has a model's header or, if training had none, as many columns."""
    trained, best, most = expected.format, None, 0
    for delimiter in dict.fromkeys([(trained.reading.delimiter or "").strip(" ") or ",", *_DELIMITERS, " "]):
        rows = first_rows(head, delimiter)[:50]
        if trained.reading.header is False and rows and len(rows[0]) == len(trained.columns) > 1 and not most:
            return delimiter
        header = max(rows, key=expected.count_names, default=[])
        if (count := expected.count_names(header)) > most:
            best, most = delimiter if len(header) > 1 else ONE_COLUMN, count
    return best


def find_delimiter(text: str, expected: Expected | None = None) -> tuple[str, bool]:
    """The delimiter, and whether it makes a table of nearly all the first rows."""
    head = head_of(text)
    if stated := re.match(r"(?i)sep=([^\n\"])\n", head):  # a note for Excel
        return stated[1], True
    if expected and (delimiter := _by_names(head, expected)):
        return delimiter, True
    found = _by_marks(head)
    if _is_spaced(head, found):
        return " ", True
    return found.delimiter, found.share > 0.8 and head.strip().count("\n") > 0
