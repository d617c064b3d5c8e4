"""Formats whose columns already have names: Parquet, JSON records and JSON Lines."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import IO, Any

import polars as pl
import pydantic_core

from schemas.base import brief
from schemas.datasets import Reading
from schemas.errors import InvalidInput, json_pointer
from schemas.limits import Limits
from services.readers.cells import LARGEST_EXACT, Cells, null_where, trimmed
from services.readers.grid import RawTable, check_size, counted_lines
from services.readers.names import find_columns, unique_names
from services.readers.table_format import Expected

JSON_START = re.compile(
    r"\s*((```|//).*\s+)*+"  # with a fence or a comment above it, it is JSON to be corrected, and no text
    r'((\[\s*)?\{\s*"[^"]*"\s*:|\[\s*\[\s*(".*?"|[-\d.]+|null)\s*[,\]]|\[("[^"]*"|[-\d.]+|null), ?["\d-].*\]\s*\n\[)'
)

_FARTHEST_MS = 10**15  # some 30,000 years from now

Record = Mapping[str, Any]
Columns = Mapping[str, Cells | None]  # None for a column of lists, which no network can take


def name_columns(
    columns: Columns, lines: pl.Series, reading: Reading, stated: Sequence[str] | None, expected: Expected | None
) -> RawTable:
    """A table of these columns. If a model is to read it, only those that it needs must be readable."""
    if not columns or not len(lines):
        raise InvalidInput("the table has no rows; send one with some", "/file")
    names, warnings = unique_names(list(columns), stated)
    names = expected.renamed(names) if expected and not stated else names
    named = dict(zip(names, columns.values(), strict=True))
    for name in filter(None, find_columns(expected.needed, names)) if expected else names:
        if named[name] is None:
            raise InvalidInput(f"the column {brief(name)} holds lists or raw bytes; drop or flatten it", "/file")
    headings = unique_names(list(columns))[0] if stated else None
    readable = {name: cells for name, cells in named.items() if cells is not None}
    return RawTable(readable, lines, reading, warnings=warnings, headings=headings)


def _parquet_cells(column: pl.Series) -> Cells | None:
    dtype, column = column.dtype, column.alias("")
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        return None
    if dtype == pl.Date or dtype == pl.Datetime:
        moments = column.dt.epoch("ms")  # a database's "infinity" is missing, as an infinite number is
        return Cells(null_where(moments, ~moments.is_between(-_FARTHEST_MS, _FARTHEST_MS)).cast(pl.Datetime("ms")))
    if dtype == pl.Duration:
        return Cells(column.dt.total_milliseconds() / 1000)
    if dtype.is_numeric() and not (dtype.is_integer() and (column.cast(pl.Float64).abs() >= LARGEST_EXACT).any()):
        return Cells(column.cast(pl.Float64))
    return Cells(trimmed(column.cast(pl.String)))


def read_parquet(file: IO[bytes], limits: Limits) -> tuple[Columns, pl.Series]:
    """The columns, and each row's place."""
    try:
        stored = pl.scan_parquet(file)
        check_size(stored.select(pl.len()).collect().item(), len(stored.collect_schema()), limits)
        frame = stored.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InvalidInput(f"the Parquet file is damaged ({brief(str(error))}); save it again", "/file") from None
    return {column.name: _parquet_cells(column) for column in frame}, counted_lines(len(frame))


def _are(kind: type, values: object) -> bool:
    return isinstance(values, list) and bool(values) and set(map(type, values)) == {kind}


def _parse(text: str, line: int | None = None) -> Any:
    try:
        return pydantic_core.from_json(text, cache_strings="keys")
    except ValueError as error:
        subject = "the file" if line is None else f"line {line:,}"
        detail = f'{subject} is not valid JSON ({error}); correct it or, if it is plain text, set `kind` to "text"'
        raise InvalidInput(detail, "/file") from None


def _are_rows(objects: list[Record], inner_keys: Collection[str], outer_keys: list[str]) -> bool:
    """Whether the objects within an object are rows, not columns. A column holds one kind of value, and is longer."""

    def is_mixed(values: Iterable[Any]) -> bool:
        return len({isinstance(value, str) for value in values if value is not None}) > 1

    mixed_objects = sum(is_mixed(each.values()) for each in objects[:100]) / len(objects[:100])
    keys = list(islice(inner_keys, 100))
    mixed_keys = sum(is_mixed(each.get(key) for each in objects[:100]) for key in keys) / max(len(keys), 1)
    counts_outside, counts_inside = (next(iter(names), "") == "0" for names in (outer_keys, keys))
    return (mixed_objects, counts_outside, len(objects)) > (mixed_keys, counts_inside, len(inner_keys))


def _as_records(data: Any, limits: Limits) -> list[Any]:
    """The rows of a JSON document, in any of the layouts that pandas writes or that an API wraps them in."""
    if not isinstance(data, dict):
        return data if _are(dict, data) or _are(list, data) else []
    if isinstance(data.get("columns"), list) and _are(list, data.get("data")):
        names = unique_names(list(map(str, data["columns"])))[0]
        return (
            [dict(zip(names, row, strict=True)) for row in data["data"]]
            if set(map(len, data["data"])) == {len(names)}
            else []
        )
    parts = list(data.values())
    if lists := [part for part in parts if _are(dict, part)]:
        return lists[0] if len(lists) == 1 else []
    if _are(list, parts):
        return (
            [dict(zip(data, row, strict=True)) for row in zip(*parts, strict=True)]
            if len(set(map(len, parts))) == 1
            else []
        )
    if _are(dict, parts):
        keys = dict.fromkeys(chain(*parts))
        if _are_rows(parts, keys, list(data)):
            return parts
        check_size(len(keys), len(parts), limits)
        return [{name: column.get(key) for name, column in data.items()} for key in keys]
    return [data]


def parse_json(text: str, limits: Limits) -> tuple[list[Any], pl.Series]:
    """Rows, all objects or all lists, and the line of each or its place among them."""
    if re.match(r"\s*(\{.*\}[ \t]*\n\s*\{|\[.*\][ \t]*\n\s*\[)", text):
        lines = {number: line for number, line in enumerate(text.split("\n"), start=1) if line.strip()}
        rows, places = [_parse(line, number) for number, line in lines.items()], pl.Series(list(lines))
        rows = rows if _are(dict, rows) or _are(list, rows) else []
    else:
        rows = _as_records(_parse(text), limits)
        places = counted_lines(len(rows))
    if not rows:
        raise InvalidInput('this JSON holds no table; send a list of objects, or set `kind` to "text"', "/file")
    return rows, places


def _flat(records: Sequence[Record], prefix: str, limits: Limits) -> Iterator[tuple[str, Cells | None]]:
    keys = dict.fromkeys(chain.from_iterable(records))
    check_size(len(records), len(keys), limits)
    for key in keys:
        values = [record.get(key) for record in records]
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {dict}:
            yield from _flat([value or {} for value in values], f"{prefix}{key}.", limits)
        else:
            yield prefix + key, None if kinds & {list, dict} else Cells.of(values)


def record_columns(records: Sequence[Record], limits: Limits) -> Columns:
    """A key that an object lacks is a missing cell. An object within gives columns such as `address.town`."""
    columns: dict[str, Cells | None] = {}
    for name, cells in _flat(records, "", limits):
        columns[name] = cells
        check_size(len(records), len(columns), limits)
    return columns


def read_rows(rows: Sequence[Record], known: Sequence[str], needed: Collection[str]) -> RawTable:
    """The rows of a request. Each must have the `needed` columns, and may spell the `known` names in its own way."""
    names: dict[tuple[str, ...], tuple[str, ...]] = {}  # for each list of keys that occurs
    for position, row in enumerate(rows):
        if (keys := tuple(row)) not in names:
            meant = dict(zip(find_columns(known, keys), known, strict=True))
            names[keys] = tuple(meant.get(key, key) for key in keys)
            present = set(names[keys])
            if absent := next((name for name in needed if name not in present), None):
                detail = f"the column {brief(absent)} is missing; add it, as null if you have no value"
                raise InvalidInput(detail, json_pointer(position, absent))
    if any(keys != meant for keys, meant in names.items()):
        rows = [dict(zip(names[tuple(row)], row.values(), strict=True)) for row in rows]
    columns = _LazyColumns(rows, dict.fromkeys(chain(*names.values(), needed)))
    return RawTable(columns, counted_lines(len(rows)), Reading(format="json"), is_inline=True)


class _LazyColumns(Mapping[str, Cells]):
    """Rows may have any number of extra keys, so a column is gathered only when it is asked for."""

    def __init__(self, rows: Sequence[Record], names: Collection[str]) -> None:
        self._rows, self._names = rows, names

    def __getitem__(self, name: str) -> Cells:
        return Cells.of([row.get(name) for row in self._rows])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
