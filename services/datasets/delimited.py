"""CSV and its kin.

Python's `csv` splits the lines. Unlike polars, it takes padded and stray quotes, and knows each row's line and length.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, islice, pairwise, tee
from typing import TYPE_CHECKING, TextIO

import polars as pl

from schemas.errors import InvalidInput
from schemas.limits import MIB, Limits
from services.datasets.grid import Grid, check_size, too_many_cells
from services.preprocessing.spelling import trimmed

if TYPE_CHECKING:
    from _csv import Reader

ONE_COLUMN = "\x1f"  # a delimiter that splits nothing

_DELIMITERS = "\t;|,"  # on a tie the comma loses, since it also stands within numbers
_HEAD_ROWS = 200
_CELLS_PER_CHUNK = 2**18
_NUMBERS_ONLY = re.compile(r"[-+.\deE\s]+")

csv.field_size_limit(2**31 - 1)


class _OpenQuote(InvalidInput):
    """A quote that would swallow the rows after it."""


def _reader(lines: Iterable[str], delimiter: str, has_quotes: bool = True, strict: bool = False) -> "Reader":
    quotechar = '"' if has_quotes else None
    return csv.reader(lines, delimiter=delimiter, quotechar=quotechar, skipinitialspace=True, strict=strict)


def _head(file: TextIO) -> str:
    start = file.tell()
    head = file.read(MIB)
    file.seek(start)
    return head[: head.rfind("\n") + 1] or head if len(head) == MIB else head


def _first_rows(head: str, delimiter: str, has_quotes: bool = True) -> list[list[str]]:
    lines = (line.strip(" \n") + "\n" for line in io.StringIO(head))
    rows = islice(_reader(lines, delimiter, has_quotes), _HEAD_ROWS)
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
    unpadded = re.sub(rf'" +(?={re.escape(delimiter)}|\n|$)', '"', "".join(record))
    with suppress(csv.Error):
        next(_reader(io.StringIO(unpadded), delimiter, strict=True))
        return
    detail = f'a quote in line {line:,} is never closed; close it, or write a quote within a cell as ""'
    raise _OpenQuote(detail, "/file")


def _chunks(
    file: Iterable[str], delimiter: str, has_quotes: bool, size: int
) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
    """So many rows at a time: the line that each starts in, and its cells."""
    texts, again = tee(file)
    reader, line = _reader(texts, delimiter, has_quotes), 1
    while rows := list(islice(reader, size)):
        raw = list(islice(again, reader.line_num + 1 - line))
        starts: Sequence[int] = range(line, line + len(rows) + 1)
        if len(raw) > len(rows):  # some cells hold line breaks
            starts = list(accumulate((1 + "".join(row).count("\n") for row in rows), initial=line))
            for start, stop in pairwise(starts):
                if stop > start + 1:
                    _check_quotes(raw[start - line : stop - line], delimiter, start)
        yield starts[:-1], rows
        line += len(raw)


def _as_frame(lines: Sequence[int], rows: list[list[str]], width: int) -> pl.DataFrame:
    widths = pl.Series(list(map(len, rows)), dtype=pl.Int64)
    for odd in (widths != width).arg_true():
        if any(map(str.strip, rows[odd][width:])):
            raise too_many_cells(lines[odd], len(rows[odd]), width)
        rows[odd] = (rows[odd] + [""] * width)[:width]
    text = trimmed(pl.Series(list(chain.from_iterable(rows)), dtype=pl.String))
    if text.str.contains("\0", literal=True).any():
        raise InvalidInput("the file holds NUL bytes, so it is damaged or not text; save it again", "/file")
    by_column = text.reshape((len(rows), width)).arr.to_struct([f"c{i}" for i in range(width)]).struct.unnest()
    return by_column.with_columns(line=pl.Series(lines, dtype=pl.Int64), width=widths)


def _read_grid(file: TextIO, delimiter: str, has_quotes: bool, limits: Limits) -> Grid:
    width = max(map(len, _first_rows(_head(file), delimiter, has_quotes)), default=1)
    check_size(1, width, limits)
    frames = [_as_frame([], [], width)]
    for lines, rows in _chunks(file, delimiter, has_quotes, _CELLS_PER_CHUNK // width):
        frames.append(_as_frame(lines, rows, width))
        check_size(sum(map(len, frames)), width, limits)
    whole = pl.concat(frames, rechunk=True)
    return Grid(whole.drop("line", "width"), whole["line"], whole["width"])


def read_delimited(file: TextIO, delimiter: str, limits: Limits) -> Grid:
    start = file.tell()
    try:
        return _read_grid(file, delimiter, True, limits)
    except _OpenQuote:
        # Many programs write tabs with no quoting at all. Then each line is a whole row.
        file.seek(start)
        if delimiter != "\t" or len({line.count("\t") for line in file if line.strip()}) > 1:
            raise
    file.seek(start)
    return _read_grid(file, delimiter, False, limits)
