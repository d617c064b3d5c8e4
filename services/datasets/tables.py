"""Tables, from any format to typed columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from schemas.base import brief, listed, suggest
from schemas.datasets import ColumnType, Contents, UploadOptions
from schemas.errors import InvalidInput, json_pointer
from schemas.limits import Limits
from services.datasets.columns import ColumnReader, Habits, sample_of, shown_decimal
from services.datasets.delimited import read_delimited
from services.datasets.grid import check_size
from services.datasets.layout import Layout, find_layout, unique_names
from services.datasets.sheets import read_sheet
from services.datasets.texts import open_text
from services.preprocessing.features import BadCell, Feature, Table, find_column, take_columns
from services.preprocessing.spelling import MISSING, DecimalMark, as_text, null_where, trimmed, without_missing

_PREVIEW_ROWS, _PREVIEW_CHARACTERS = 5, 200
_COLUMNS_THAT_SHOW_HABITS = 100
_FARTHEST_MS = 10**15  # some 30,000 years from now


@dataclass(frozen=True)
class TableRequest:
    """How to read a table. With `features` it is read for that model: their columns alone, as their types."""

    options: UploadOptions
    limits: Limits
    features: tuple[Feature, ...] = ()

    @property
    def expected(self) -> list[str]:
        return [feature.name for feature in self.features]

    def found(self, **options: object) -> "TableRequest":
        return replace(self, options=self.options.model_copy(update=options))


def missing_words(options: UploadOptions) -> list[str]:
    return list(MISSING if options.missing_values is None else options.missing_values)


def column_named(name: str, names: Collection[str], pointer: str) -> str:
    if (found := find_column(name, names)) is None:
        choices = suggest(name, names).removesuffix(", ".join(names)) + listed(list(names)[:6])
        more = f" and {len(names) - 6:,} more" if len(names) > 6 else ""
        raise InvalidInput(f"there is no column {brief(name)}. {choices}{more}", pointer)
    return found


def read_csv(path: Path, request: TableRequest) -> tuple[Contents, Table]:
    options = request.options
    assert options.delimiter is not None
    with open_text(path, options.encoding) as file:
        grid = read_delimited(file, options.delimiter, request.limits)
    layout = find_layout(grid, options, request.expected)
    return read_columns(layout, request.found(header=layout.header))


def read_workbook(path: Path, request: TableRequest) -> tuple[Contents, Table]:
    grid, sheet, warnings = read_sheet(path, request.options.sheet, request.limits)
    layout = find_layout(grid, request.options, request.expected)
    layout = replace(layout, warnings=warnings + layout.warnings)
    return read_columns(layout, request.found(header=layout.header, sheet=sheet))


def _plain(column: pl.Series) -> pl.Series:
    """A stored column as floats, datetimes without a zone, or trimmed text."""
    name, dtype, column = column.name, column.dtype, column.alias("")
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise InvalidInput(f"the column {brief(name)} holds {dtype.base_type()} values; drop or flatten it", "/file")
    if dtype == pl.Date or dtype == pl.Datetime:
        moments = column.dt.epoch("ms")  # a database's "infinity" is missing, as an infinite number is
        return null_where(moments, ~moments.is_between(-_FARTHEST_MS, _FARTHEST_MS)).cast(pl.Datetime("ms"))
    if dtype == pl.Duration:
        return column.dt.total_milliseconds() / 1000
    if dtype.is_numeric() and not (dtype.is_integer() and (column.cast(pl.Float64).abs() > 2**53).any()):
        return column.cast(pl.Float64)
    return trimmed(column.cast(pl.String))


def read_parquet(path: Path, request: TableRequest) -> tuple[Contents, Table]:
    try:
        stored = pl.scan_parquet(path, glob=False)
        rows, columns = stored.select(pl.len()).collect().item(), len(stored.collect_schema())
        check_size(rows, columns, request.limits)
        frame = stored.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InvalidInput(f"the Parquet file is damaged ({brief(str(error))}); save it again", "/file") from None
    if not rows or not columns:
        raise InvalidInput("the table has no rows; send one with some", "/file")
    names, warnings = unique_names(frame.columns, request.options.column_names)
    table = _needed_columns(dict(zip(names, frame, strict=True)), request)
    table = {name: _plain(cells) for name, cells in table.items()}
    return read_columns(Layout(table, pl.int_range(1, rows + 1, eager=True), False, 0, warnings), request)


def _habits(table: Table, options: UploadOptions) -> Habits:
    if options.decimal:
        return Habits(options.decimal, options.decimal, options.day_first)
    texts = [cells for cells in table.values() if cells.dtype == pl.String][:_COLUMNS_THAT_SHOW_HABITS]
    shown = {shown_decimal(sample_of(cells)) for cells in texts} - {None}
    decimal: DecimalMark | None = shown.pop() if len(shown) == 1 else None
    habits = partial(Habits, day_first=options.day_first, is_guessed=decimal is None)
    if options.delimiter in (None, ","):
        return habits(".", decimal or ".")
    if options.delimiter == ";":  # what spreadsheets write where the comma is the decimal mark
        return habits(decimal, decimal or ",")
    return habits(decimal or ".", decimal)


def _as_trained(habits: Habits, feature: Feature | None) -> Habits:
    """What the file leaves open is settled as in the training data. A guess against that data is no longer made."""
    if feature is not None and feature.type == "number":

        def settled(mark: DecimalMark | None) -> DecimalMark | None:
            if mark in (None, feature.decimal):
                return feature.decimal
            return None if habits.is_guessed else mark

        return Habits(settled(habits.beside_point), settled(habits.beside_comma), unit=feature.unit)
    if feature is not None and feature.type == "date" and habits.day_first is None:
        return replace(habits, day_first=feature.day_first)
    return habits


def _needed_columns(table: Table, request: TableRequest) -> Table:
    try:
        return take_columns(table, request.expected) if request.features else table
    except BadCell as bad:
        raise InvalidInput(
            f"the column {brief(bad.column)} is missing among {listed(table)}; add it, with empty cells if you have "
            "no values. For a file without a header, say what its columns are in `column_names`",
            "/file",
        ) from None


def _stated_types(table: Table, request: TableRequest) -> Mapping[str, ColumnType]:
    if request.features:  # a category's spellings are left for the model to match
        return {feature.name: "text" if feature.type == "category" else feature.type for feature in request.features}
    stated = (request.options.types or {}).items()
    return {column_named(name, table, json_pointer("options", "types", name)): kind for name, kind in stated}


def read_columns(layout: Layout, request: TableRequest) -> tuple[Contents, Table]:
    options, features = request.options, {feature.name: feature for feature in request.features}
    habits = _habits(layout.table, options)
    table = _needed_columns(layout.table, request)
    stated = _stated_types(table, request)
    typed = {}
    for position, (name, cells) in enumerate(table.items()):
        reader = ColumnReader(name, layout.lines, _as_trained(habits, features.get(name)), stated.get(name))
        cells = without_missing(cells, missing_words(options)).alias("")
        typed[name] = reader.read(cells, may_number_rows=position == 0 and len(table) > 2)

    values = {name: column.values for name, column in typed.items()}
    shown = (as_text(cells.head(_PREVIEW_ROWS)).str.head(_PREVIEW_CHARACTERS) for cells in values.values())
    contents = Contents(
        kind="table",
        rows=len(layout.lines),
        columns=[column.describe(name) for name, column in typed.items()],
        preview=list(map(list, zip(*shown, strict=True))),
        skipped_rows=layout.skipped_rows,
        options=options,
        warnings=layout.warnings + [notice for column in typed.values() for notice in column.warnings][:20],
    )
    return contents, values
