"""CSV and its kin, as a grid.

polars splits the rows in which every delimiter ends a cell. Python's `csv` splits the others, padded quotes and all.
"""

import numpy as np
import polars as pl

from schemas.base import Notice
from schemas.limits import Limits
from services.readers.cells import trimmed
from services.readers.delimiters import ONE_COLUMN, first_rows, head_of, usual_width
from services.readers.grid import Grid, check_size, counted_lines
from services.readers.quotes import Records, join_records, split_records

_NUL = "\0"  # which no text holds
_CELLS_PER_CHUNK = 2**20
_CHARACTERS_PER_CHUNK = 2**22


def _lines(text: str) -> pl.Series:
    parts, start = [pl.Series(dtype=pl.String)], 0
    while start < len(text):
        stop = text.find("\n", start + _CHARACTERS_PER_CHUNK) + 1 or len(text)
        parts.append(pl.Series([text[start:stop].removesuffix("\n")]).str.split("\n")[0])
        start = stop
    return pl.concat(parts)


def _split(records: pl.Series, delimiter: str) -> pl.Series:
    """A list of cells for each row."""
    if not records.str.contains('"', literal=True).any():
        return (records.str.replace_all("  +", " ") if delimiter == " " else records).str.split(delimiter)
    mark = rf"\U{ord(delimiter):08x}"
    cell = rf'("[^"{mark}]*"|[^"{mark}]+)' + "?" * (delimiter != " ")
    hard = (~records.str.contains(rf"^{cell}({mark}{cell})*$")).arg_true()
    cells = records.str.replace_all('"', "", literal=True).str.split(delimiter)
    if hard.is_empty():
        return cells
    rows = split_records(records.gather(hard).to_list(), delimiter)
    hard_cells = pl.Series(list(map(_NUL.join, rows)), dtype=pl.String).str.split(_NUL)
    order = np.arange(len(cells))
    order[hard] = len(cells) + np.arange(len(hard))
    return cells.append(hard_cells).gather(order)


def _as_frame(rows: pl.Series, width: int) -> pl.DataFrame:
    """So many columns, and each row's `width`. That is larger only if the row has more cells that aren't empty."""
    widths = rows.list.len().cast(pl.Int64)
    cells = trimmed(rows.explode(empty_as_null=False))
    counts, places = widths.to_numpy(), np.arange(width)[:, np.newaxis]
    positions = np.where(places < counts, counts.cumsum() - counts + places, len(cells))
    by_column = cells.extend_constant(None, 1).gather(positions.ravel())
    if len(longer := (widths > width).arg_true()):
        is_blank = rows.gather(longer).list.slice(width).list.join("").str.strip_chars() == ""
        widths = widths.clone().scatter(longer.filter(is_blank), width)
    return pl.DataFrame({f"c{i}": by_column.slice(i * len(rows), len(rows)) for i in range(width)} | {"width": widths})


def read_delimited(text: str, delimiter: str, limits: Limits) -> tuple[Grid, list[Notice]]:
    rows = first_rows(head_of(text), delimiter)
    width = max(map(len, rows), default=1)
    check_size(1, width, limits)
    check_size(text.count("\n"), 1, limits)
    lines = _lines(text)
    if delimiter == " ":
        lines = lines.str.replace_all("\t", " ", literal=True).str.strip_chars(" ").str.replace("^# *", "#")
    records = Records(lines, counted_lines(len(lines)), [])
    if '"' in text:
        records = join_records(lines, delimiter, usual_width(rows), quotes_are_rare=delimiter in ("\t", ONE_COLUMN))
    check_size(len(records.text), width, limits)
    size = max(_CELLS_PER_CHUNK // width, 1024)
    chunks = (records.text.slice(start, size) for start in range(0, max(len(records.text), 1), size))
    whole = pl.concat([_as_frame(_split(chunk, delimiter), width) for chunk in chunks], rechunk=False)
    return Grid(whole.drop("width"), records.lines, whole["width"]), records.warnings
