"""From a table's cells to typed columns, and their description."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from schemas.datasets import ColumnType, Contents, UploadOptions
from schemas.errors import InvalidInput, json_pointer
from services.datasets.columns import ColumnReader, Typed
from services.datasets.files import Manifest, Source, Upload, numbered
from services.readers.cells import as_text
from services.readers.documents import LABEL_COLUMN
from services.readers.grid import RawTable
from services.readers.names import column_named
from services.readers.spelling import BadCell, Convention, Quantity
from services.readers.table_format import TableFormat

_PREVIEW_ROWS, _PREVIEW_CHARACTERS = 5, 200
_MOST_WARNINGS = 20
_TYPES_OF_DOCUMENTS: dict[str, ColumnType] = {"file": "id", "text": "text", LABEL_COLUMN: "category"}


def type_columns(table: RawTable, stated: Mapping[str, ColumnType], options: UploadOptions) -> list[Typed]:
    """Every column is read before any is settled, since one may show what another leaves open."""
    readers = [ColumnReader(name, cells, stated.get(name), options) for name, cells in table.columns.items()]
    shown: dict[str, set[Convention]] = {"number": set(), "date": set()}
    typed = []
    try:
        for reader in readers:
            reader.find_type()
            if reader.readings:
                shown[reader.readings.type] |= reader.readings.shown
        for position, reader in enumerate(readers):
            alike = shown[reader.readings.type] if reader.readings else set()
            typed.append(reader.read(alike, table.reading.delimiter, position == 0 and len(readers) > 2))
    except BadCell as bad:
        raise table.bad_cell(reader.name, reader.cells, bad) from None
    return typed


def retype(source: Source, name: str, kind: Quantity) -> Typed:
    """A stored column as numbers or dates, whatever it was taken for when it was uploaded."""
    table, written = source.stored_table, source.table_format
    column = next(column for column in written.columns if column.name == name)
    try:
        (typed,) = type_columns(replace(table, columns={name: table.columns[name]}), {name: kind}, written.options)
    except InvalidInput as error:
        raise InvalidInput(error.detail.rpartition("; ")[0] + "; use the column as a category or text") from None
    return replace(typed, format=typed.format.model_copy(update={"is_id": column.is_id}))


def _decimal_mark(columns: list[Typed], options: UploadOptions) -> str:
    marks = Counter(c.format.convention for c in columns if c.format.type == "number" and c.format.separators)
    return next((mark for mark, _ in marks.most_common(1) if mark), options.decimal or ".")


def describe_table(table: RawTable, options: UploadOptions) -> Upload:
    are_documents = table.reading.format == "documents"
    if are_documents:  # NA may be a whole text, or a folder's name
        options = options.model_copy(update={"missing_values": []})
    named = (options.types or {}).items()
    stated = {column_named(name, table.columns, json_pointer("options", "types", name)): kind for name, kind in named}
    columns = type_columns(table, _TYPES_OF_DOCUMENTS if are_documents else stated, options)
    reading = table.reading.model_copy(update={"decimal": None if are_documents else _decimal_mark(columns, options)})

    found = reading.model_dump(include={"encoding", "delimiter", "header", "sheet"})
    found |= {"kind": "table"} if reading.format == "delimited" else {}
    shown = (as_text(column.values.head(_PREVIEW_ROWS)).str.head(_PREVIEW_CHARACTERS) for column in columns)
    distinct = numbered([column.values for column in columns]).select(pl.all().n_unique()).row(0)  # on all cores
    contents = Contents(
        kind="table",
        rows=len(table.lines),
        columns=list(map(Typed.describe, columns, distinct)),
        preview=list(map(list, zip(*shown, strict=True))),
        target=LABEL_COLUMN if are_documents and LABEL_COLUMN in table.columns else None,
        skipped_rows=table.skipped_rows,
        splits=table.splits and dict(Counter(table.splits)),
        reading=reading,
        options=options.model_copy(update=found),
        warnings=table.warnings + [notice for column in columns for notice in column.warnings][:_MOST_WARNINGS],
    )
    formats = [column.format for column in columns]
    table_format = TableFormat(reading=reading, options=options, columns=formats, headings=table.headings)
    values = {column.format.name: column.values for column in columns}
    return Upload(
        contents, values, Manifest(options=options, table_format=table_format, files=table.files, splits=table.splits)
    )
