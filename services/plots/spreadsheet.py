"""Tables as CSV that both a program and a spreadsheet read correctly."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from schemas.errors import InvalidInput
from schemas.tensors import Array

Column = Array | Sequence[Any] | pl.Series  # a masked value or None is an empty cell
Table = Mapping[str, Column]

MOST_COLUMNS = 16_384  # what a spreadsheet holds

_CELLS_PER_PART = 2**17
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        detail = f"this table would have {columns:,} columns, and a spreadsheet holds {MOST_COLUMNS:,}; ask for json"
        raise InvalidInput(detail, "/format")


def columns_of(records: Sequence[object], names: Iterable[str]) -> dict[str, list[Any]]:
    """A row for each record, and a column for each of these attributes."""
    return {name: [getattr(record, name) for record in records] for name in names}


def _series(name: str, column: Column) -> pl.Series:
    if isinstance(column, np.ma.MaskedArray):
        return _series(name, column.data).set(pl.Series(np.ma.getmaskarray(column)), None)
    if isinstance(column, np.ndarray):
        # Narrow floats are widened, as in JSON: the shortest digits of a float32 would read back as another float64.
        return pl.Series(name, column.astype(np.float64, copy=False) if column.dtype.kind == "f" else column)
    if isinstance(column, list) and set(map(type, column)) == {int} and max(map(abs, column)) >= 2**63:
        return pl.Series(name, list(map(str, column)))
    return pl.Series(name, column, strict=False)


def _cells(series: pl.Series) -> pl.Series:
    if series.dtype == pl.String:  # an apostrophe keeps a spreadsheet from running the cell
        runs = series.str.contains(_FORMULA) & ~series.str.contains(_NUMBER)
        return ("'" + series).zip_with(runs, series).alias(series.name) if runs.any() else series
    if series.dtype.is_float() and series.is_infinite().any():
        return series.cast(pl.String).str.replace("inf", "Infinity", literal=True)
    return series


def csv_parts(table: Table) -> Iterator[bytes]:
    """Write a table. Numbers read back exactly, and no text, a column's name included, runs as a formula.

    >>> print(b"".join(csv_parts({"label": ["=1+1", "-3"], "value": np.array([0.1, -np.inf])})).decode(), end="")
    label,value
    '=1+1,0.1
    -3,-Infinity
    """
    frame = pl.DataFrame([_cells(_series(str(place), column)) for place, column in enumerate(table.values())])
    names = _cells(pl.Series(list(table), dtype=pl.String))
    texts = [names, *(cells for cells in frame if cells.dtype == pl.String)]
    if any(cells.str.contains("[[:^ascii:]]").any() for cells in texts):
        yield codecs.BOM_UTF8  # without it, Excel guesses a legacy encoding
    csv.writer(header := io.StringIO()).writerow(names)
    yield header.getvalue().removesuffix("\r\n").encode() + b"\n"
    rows = max(_CELLS_PER_PART // max(frame.width, 1), 64)
    for start in range(0, len(frame), rows):
        frame.slice(start, rows).write_csv(file := io.BytesIO(), include_header=False)
        yield file.getvalue()
