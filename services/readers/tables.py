"""A table in any format, as named columns of cells."""

import re
from dataclasses import replace

from schemas.base import Notice
from schemas.datasets import Reading, UploadOptions
from schemas.errors import InvalidInput
from schemas.limits import Limits
from services.readers.archives import File
from services.readers.delimited import read_delimited
from services.readers.delimiters import ONE_COLUMN, find_delimiter, head_of
from services.readers.documents import read_document, read_documents
from services.readers.formats import TABLE_OPTIONS, Opened, is_document
from services.readers.grid import Grid, RawTable, check_size
from services.readers.layout import find_table
from services.readers.records import JSON_START, name_columns, parse_json, read_parquet, record_columns
from services.readers.sheets import read_sheet
from services.readers.table_format import Expected
from services.readers.texts import Decoded, decode

_UNREAD = {
    "ARFF": re.compile(r"(?i)(\s*%.*\n)*+\s*@relation\b"),
    "HTML or XML": re.compile(r"(?i)\s*<(\?xml|!doctype html|html|table)\b"),
}


def _with_warnings(table: RawTable, warnings: list[Notice]) -> RawTable:
    return replace(table, warnings=warnings + table.warnings)


def _read_json(decoded: Decoded, options: UploadOptions, limits: Limits, expected: Expected | None) -> RawTable:
    rows, lines = parse_json(decoded.text, limits)
    reading = Reading(format="json", encoding=decoded.encoding)
    if isinstance(rows[0], dict):
        return name_columns(record_columns(rows, limits), lines, reading, options.column_names, expected)
    check_size(len(rows), max(map(len, rows)), limits)
    return find_table(replace(Grid.of(rows), lines=lines), reading, options, expected)


def _read_text(file: File, options: UploadOptions, limits: Limits, expected: Expected | None) -> RawTable | Decoded:
    trained = expected.format.reading if expected else None
    decoded = decode(file.read(), options.encoding, trained.encoding if trained else None)
    text, head = decoded.text, head_of(decoded.text)
    if options.kind == "text":
        return decoded
    if expected and trained and trained.format == "documents" and is_document(file) and options.kind is None:
        return read_document(file, decoded)
    if options.delimiter is None and JSON_START.match(head):
        return _with_warnings(_read_json(decoded, options, limits, expected), decoded.warnings)
    for name, start in _UNREAD.items():
        if options.delimiter is None and start.match(head) and (name == "ARFF" or file.suffix != ".txt"):
            detail = f'this is {name}, which isn\'t read as a table; save it as CSV, or set `kind` to "text"'
            raise InvalidInput(detail, "/file")

    delimiter, is_regular = (options.delimiter, True) if options.delimiter else find_delimiter(head, expected)
    is_called_a_table = file.suffix in (".csv", ".tsv") or options.model_dump().keys() & {"kind", *TABLE_OPTIONS}
    if not (is_regular or is_called_a_table or expected):
        return decoded
    grid, warnings = read_delimited(text, delimiter, limits)
    reading = Reading(
        format="delimited", encoding=decoded.encoding, delimiter=None if delimiter == ONE_COLUMN else delimiter
    )
    return _with_warnings(find_table(grid, reading, options, expected), decoded.warnings + warnings)


def read_table(
    found: Opened, options: UploadOptions, limits: Limits, expected: Expected | None = None
) -> RawTable | Decoded:
    """A file's table or, if it is prose, its text. What a model has `expected` settles what the options leave open."""
    match found.format:
        case "documents":
            return read_documents(found.archive, options, expected)
        case "parquet":
            with found.file.open() as stream:
                columns, lines = read_parquet(stream, limits)
            return name_columns(columns, lines, Reading(format="parquet"), options.column_names, expected)
        case "workbook":
            usual = expected.format.reading.sheet if expected and expected.format.options.sheet else None
            with found.file.open() as stream:
                grid, sheet, warnings = read_sheet(stream, options.sheet, usual, limits)
            return _with_warnings(
                find_table(grid, Reading(format="workbook", sheet=sheet), options, expected), warnings
            )
    return _read_text(found.file, options, limits, expected)
