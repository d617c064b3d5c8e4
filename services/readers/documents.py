"""Files of text in a folder per class, as a table with the columns `file`, `text` and `label`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

import polars as pl

from schemas.base import Notice, brief, listed
from schemas.datasets import Reading, UploadOptions
from schemas.errors import InvalidInput
from services.readers.archives import Archive, File, as_damage
from services.readers.cells import Cells, trimmed
from services.readers.folders import Folders, authors_split
from services.readers.formats import is_document
from services.readers.grid import RawTable, counted_lines
from services.readers.table_format import Expected
from services.readers.texts import Decoded, decode, is_legacy

LABEL_COLUMN = "label"


def _table(names: list[str], texts: list[Decoded], labels: list[str | None]) -> RawTable:
    columns = {"file": names, "text": [decoded.text for decoded in texts]} | (
        {LABEL_COLUMN: labels} if any(labels) else {}
    )
    legacy = next((decoded for decoded in texts if is_legacy(decoded.encoding)), texts[0])
    return RawTable(
        {name: Cells(trimmed(pl.Series(cells, dtype=pl.String))) for name, cells in columns.items()},
        counted_lines(len(names)),
        Reading(format="documents", encoding=legacy.encoding),
        warnings=legacy.warnings,
        files=names,
    )


def read_document(file: File, decoded: Decoded) -> RawTable:
    return _table([file.name], [decoded], [None])


def _decoded(file: File, stated: str | None, remembered: str | None) -> Decoded:
    try:
        with as_damage():
            data = file.read()
        return decode(data, stated, remembered)
    except InvalidInput as error:
        raise InvalidInput(f"in {brief(file.name)}, {error.detail}", error.pointer or "/file") from None


def _labels_for_model(files: list[File], folders: Folders, level: int | None) -> list[str | None]:
    """Only scoring needs these, so nothing is refused. Files of a single class have the folder that holds them."""
    with suppress(InvalidInput):
        if any(labels := folders.classes(level)):
            return labels
    return [PurePosixPath(file.name).parent.name or None for file in files]


def read_documents(archive: Archive, options: UploadOptions, expected: Expected | None) -> RawTable:
    """In an upload, a file beside the classes' folders, such as a README, is skipped. A model gets every text."""
    files = list(filter(is_document, archive.files))
    folders, kept = Folders([file.name for file in files]), list(range(len(files)))
    if expected:
        labels = _labels_for_model(files, folders, options.class_level or expected.format.options.class_level)
    elif any(labels := folders.classes(options.class_level)):
        strays = set(folders.strays(labels))
        kept = [row for row in kept if row not in strays and "/" in files[row].name]

    remembered = expected.format.reading.encoding if expected else None
    texts = [_decoded(files[row], options.encoding, remembered) for row in kept]
    table = _table([files[row].name for row in kept], texts, [labels[row] for row in kept])
    others = sorted({file.name for file in archive.files} - set(table.files or ()))
    detail = f"skipped as no text in a class's folder: {listed(others)} ({len(others):,} in all)"
    warnings = archive.warnings + table.warnings + [Notice(code="skipped_files", detail=detail)] * bool(others)
    is_split = authors_split([folders.splits[row] for row in kept if labels[row]]) is not None
    splits = authors_split([folders.splits[row] for row in kept]) if is_split else None
    return replace(table, skipped_rows=len(others), warnings=warnings, splits=splits)
