"""Quotes in CSV: joining the lines of a quoted cell, and mending the quotes that break the standard.

Each line is judged by itself and the lines that its quote would swallow, so one odd line changes no other row.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

from schemas.base import Notice, listed
from schemas.errors import InvalidInput

_STANDARD = r'"[^"]*(?:""[^"]*)*'  # all of a quoted cell but its closing quote
_BACKSLASHED = r'"[^"\\]*(?:\\.[^"\\]*)*'

csv.field_size_limit(2**31 - 1)


class Records(NamedTuple):
    text: pl.Series  # of each row, quoted as the standard says
    lines: pl.Series  # where each starts, from 1
    warnings: list[Notice]


def split_records(records: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(records, delimiter=delimiter, skipinitialspace=True)


class _Dialect:
    def __init__(self, delimiter: str, width: int) -> None:
        self.delimiter, self.width = delimiter, width
        mark = rf"\U{ord(delimiter):08x}"
        gap, pad = (" +", "") if delimiter == " " else (mark, " *")
        bare = rf'[^" {mark}][^{mark}]*' if delimiter == " " else rf' *(?:[^" {mark}][^{mark}]*)?'
        standard, backslashed = (rf'(?:{pad}{quoted}"{pad}|{bare})' for quoted in (_STANDARD, _BACKSLASHED))
        self.whole = re.compile(rf"^(?:{standard}(?:{gap}{standard})*)?$")
        self.open = re.compile(rf"^(?:{standard}{gap})*{pad}{_STANDARD}$")
        self.open_backslashed = re.compile(rf"^(?:{backslashed}{gap})*{pad}{_BACKSLASHED}$")
        self._backslashed = re.compile(rf"^{backslashed}(?:{gap}{backslashed})*$")
        self._cell = re.compile(rf'{gap}(?:({pad}{_STANDARD}"{pad})(?={mark}|$)|([^{mark}]*))')

    def is_full(self, line: str) -> bool:
        """Whether a line is a whole row when its quotes are plain text."""
        return line.count(self.delimiter) + 1 == self.width

    def are_alike(self, lines: list[str]) -> bool:
        """Whether lines that a quote would join look like rows: they have numbers in the same cells before it.

        In a cell of several lines, a comma has a space after it, or the last line holds only the closing quote.
        """
        before = lines[0][: lines[0].rfind('"')].count(self.delimiter)
        shapes = {
            tuple(cell.lstrip("-+.")[:1].isdigit() for cell in line.split(self.delimiter)[:before])
            for line in lines
            if line
        }
        is_prose = any(line.startswith(f'"{self.delimiter}') or f"{self.delimiter} " in line for line in lines)
        return len(shapes) == 1 and not is_prose

    def without_backslashes(self, line: str) -> str | None:
        if '\\"' not in line or not self._backslashed.match(line):
            return None
        if self.whole.match(line) and len(next(split_records([line], self.delimiter))) == self.width:
            return None
        return re.sub(r'\\(["\\])', lambda found: found[1].replace('"', '""'), line)

    def literal(self, line: str) -> str:
        """The line, with every quote that doesn't enclose a cell kept as text."""
        cells = (
            quoted or '"{}"'.format(bare.replace('"', '""'))
            for quoted, bare in self._cell.findall(f"{self.delimiter}{line}")
        )
        return self.delimiter.join(cells)


def _closing_line(lines: list[str], start: int, dialect: _Dialect) -> int | None:
    for at in range(start + 1, len(lines)):
        if '"' in lines[at] and not dialect.open.match(f'"{lines[at]}'):
            return at if dialect.whole.match(f'"{lines[at]}') else None
    return None


def join_records(text: pl.Series, delimiter: str, width: int, quotes_are_rare: bool) -> Records:
    """From a file's lines to its rows. `quotes_are_rare` in the formats that programs often write with none at all."""
    dialect, numbers = _Dialect(delimiter, width), pl.int_range(1, len(text) + 1, eager=True)
    odd = (~text.str.contains(dialect.whole.pattern) | text.str.contains('\\"', literal=True)).arg_true()
    if odd.is_empty():
        return Records(text, numbers, [])
    lines, is_kept, doubtful, end = text.to_list(), [True] * len(text), [], -1
    for at in odd:
        line = lines[at]
        if at <= end:
            continue
        if mended := dialect.without_backslashes(line):
            lines[at] = mended
        elif dialect.whole.match(line) or not (dialect.open.match(line) or dialect.open_backslashed.match(line)):
            lines[at] = dialect.literal(line)
        else:
            last = _closing_line(lines, at, dialect) if dialect.open.match(line) else None
            spanned = lines[at : (last or at + 1) + 1]
            are_rows = all(map(dialect.is_full, filter(None, spanned)))
            are_alike = are_rows and width > 1 and dialect.are_alike(spanned)
            doubtful += [at + 1] * bool(last and are_alike)
            if quotes_are_rare and (are_alike if last else are_rows):
                lines[at] = dialect.literal(line)
            elif last is None:
                detail = f'a quote in line {at + 1:,} is never closed; close it, or write a quote within a cell as ""'
                raise InvalidInput(detail, "/file")
            else:
                lines[at], is_kept[at + 1 : last + 1], end = "\n".join(spanned), [False] * (last - at), last
    taken = (
        "as text, and each line as a row"
        if quotes_are_rare
        else "to enclose one cell, although each line looks like a row"
    )
    detail = f"a quote that opens in line {listed(doubtful)} and closes in a later line was taken {taken}"
    warnings = [Notice(code="doubtful_quotes", detail=detail)] if doubtful else []
    return Records(pl.Series(lines, dtype=pl.String).filter(is_kept), numbers.filter(is_kept), warnings)
