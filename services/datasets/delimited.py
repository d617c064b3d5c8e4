"""CSV and its kin.

Python's `csv` splits the lines. Unlike polars, it takes padded and stray quotes, and knows each row's line and length.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TextIO

import polars as pl

from schemas.errors import InvalidInput
from schemas.limits import MIB, Limits
from services.datasets.grid import Grid, check_size, too_many_cells
from services.preprocessing.spelling import trimmed

ONE_COLUMN = "\x1f"  # a delimiter that splits nothing

_DELIMITERS = "\t;|,"  # on a tie the comma loses, since it also stands within numbers
_HEAD_ROWS = 200
_CELLS_PER_CHUNK = 2**18
_NUMBERS_ONLY = re.compile(r"[-+.\deE\s]+")

csv.field_size_limit(2**31 - 1)


def _head(file: TextIO) -> str:
    start = file.tell()
    head = file.read(MIB)
    file.seek(start)
    return head[: head.rfind("\n") + 1] or head if len(head) == MIB else head


def _first_rows(head: str, delimiter: str) -> list[list[str]]:
    lines = (line.strip(" \n") + "\n" for line in io.StringIO(head))
    rows = islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), _HEAD_ROWS)
    return [row for row in rows if any(map(str.strip, row)) and not (len(row) == 1 and row[0].startswith("#"))]


def find_delimiter(file: TextIO) -> tuple[str, bool]:
    """The delimiter that splits the most rows alike, and whether it does so for nearly all."""
    head = _head(file)
    if stated := re.match(r"(?i)sep=([^\n\"])\n", head):  # a note for Excel
        return stated[1], True
    best, best_share, best_rank = ONE_COLUMN, 0.0, 0.0
    for delimiter in _DELIMITERS + " " * bool(_NUMBERS_ONLY.fullmatch(head.partition("\n")[2])):
        rows = _first_rows(head, delimiter)
        widths = list(map(len, rows))
        for width, count in Counter(width for width in widths if width > 1).most_common(1):
            share = count / len(rows)
            # Free text under a lone heading holds commas too, but seldom as many in each line.
            splits = widths[0] > 1 or share > 0.7 or (set(widths[widths.index(width) :][:20]) == {width} and count > 2)
            cut_quotes = sum(any(cell.count('"') % 2 for cell in row) for row in rows) / len(rows)
            rank = (share if len(rows) > 1 else 0.5) * (1 - cut_quotes / 2)
            if splits and rank > best_rank and (delimiter != " " or share == 1):
                best, best_share, best_rank = delimiter, share, rank
    return best, best_share > 0.8 and head.strip().count("\n") > 0


def _check_quotes(record: list[str], delimiter: str, line: int) -> None:
    """Refuse a record whose quote was left open. It would swallow the rows after it."""
    unpadded = re.sub(rf'" +(?={re.escape(delimiter)}|\n|$)', '"', "".join(record))
    with suppress(csv.Error):
        next(csv.reader(io.StringIO(unpadded), delimiter=delimiter, skipinitialspace=True, strict=True))
        return
    detail = f'a quote in line {line:,} is never closed; close it, or write a quote within a cell as ""'
    raise InvalidInput(detail, "/file")


def _records(file: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, and its cells."""
    record: list[str] = []

    def remembered() -> Iterator[str]:
        for text in file:
            record.append(text)
            yield text

    line = 1
    for cells in csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True):
        if len(record) > 1:
            _check_quotes(record, delimiter, line)
        yield line, cells
        line += len(record)
        record.clear()


def read_delimited(file: TextIO, delimiter: str, limits: Limits) -> Grid:
    width = max(map(len, _first_rows(_head(file), delimiter)), default=1)
    check_size(1, width, limits)
    records, chunks = _records(file, delimiter), []
    while True:
        flat, lines, widths = [], [], []
        for line, cells in islice(records, _CELLS_PER_CHUNK // width):
            lines.append(line)
            widths.append(len(cells))
            if len(cells) != width:
                if any(map(str.strip, cells[width:])):
                    raise too_many_cells(line, len(cells), width)
                cells = (cells + [""] * width)[:width]
            flat += cells
        text = trimmed(pl.Series(flat, dtype=pl.String))
        if text.str.contains("\0", literal=True).any():
            raise InvalidInput("the file holds NUL bytes, so it is damaged or not text; save it again", "/file")
        by_column = text.reshape((len(lines), width)).arr.to_struct([f"c{i}" for i in range(width)]).struct.unnest()
        chunks.append(
            by_column.with_columns(line=pl.Series(lines, dtype=pl.Int64), width=pl.Series(widths, dtype=pl.Int64))
        )
        check_size(sum(map(len, chunks)), width, limits)
        if len(lines) < _CELLS_PER_CHUNK // width:
            break
    rows = pl.concat(chunks, rechunk=True)
    return Grid(rows.drop("line", "width"), rows["line"], rows["width"])
