"""Images whose labels are in tables: which column names the files, and which labels them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import polars as pl

from schemas.base import brief, listed
from schemas.datasets import Split, UploadOptions
from schemas.errors import InvalidInput
from schemas.limits import Limits
from services.datasets.tables import type_columns
from services.readers.archives import File, as_damage, unpacked
from services.readers.cells import Cells, as_text, plain_numbers
from services.readers.folders import split_named
from services.readers.formats import is_image, opened
from services.readers.grid import RawTable, counted_lines
from services.readers.names import ID_NAME, column_named, find_column, fold
from services.readers.tables import read_table

_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl"}
_LABEL_NAME = re.compile(r"(class |true |image )?(labels?|class( ?(name|id))?|category|target|species|breed|diagnosis)")
_SPLIT_NAME = re.compile(r"split|set|subset|partition|data set")
_ONE_HOT = "label"


def candidates(files: Sequence[File]) -> list[File]:
    """The files of an archive that may hold labels: no competition's sample of answers, and no image's own notes."""
    images = {PurePosixPath(file.name).stem for file in files if is_image(file)}

    def may_hold_labels(file: File) -> bool:
        stem = PurePosixPath(file.name).stem
        is_list = file.suffix == ".txt" and ("label" in stem.lower() or split_named(stem) is not None)
        return (
            (file.suffix in _TABLE_SUFFIXES or is_list)
            and stem not in images
            and not re.search("(?i)sample|submi", stem)
        )

    return list(filter(may_hold_labels, files))


def _keys(path: str) -> list[str]:
    """The ways to name a file: each end of its path, longest first, with and without its suffix; or its number."""
    parts = PurePosixPath(unicodedata.normalize("NFC", path).replace("\\", "/").casefold()).parts
    ends = ["/".join(parts[start:]) for start in range(len(parts))]
    keys = [key for end in ends for key in (end, end.rpartition(".")[0] or end)]
    return keys + [f"#{key.lstrip('0')}" for key in keys[-1:] if key.isdecimal()]


class ImageIndex:
    """Finds images by the names that a table gives them."""

    def __init__(self, names: Sequence[str], splits: Sequence[Split | None]) -> None:
        self._names, self._splits = names, splits
        self._rows: dict[str, list[int]] = defaultdict(list)
        for row, name in enumerate(names):
            for key in dict.fromkeys(_keys(name)):
                self._rows[key].append(row)

    def matches(self, cell: str | None) -> list[int]:
        return next((self._rows[key] for key in _keys(cell or "") if key in self._rows), [])

    def find(self, cell: str | None, folder: str, split: Split | None) -> int | None:
        """Of several images of this name, it means the one in the table's folder, or in its split, or for training."""
        if len(rows := self.matches(cell)) > 1:
            beside = self._rows.get(_keys(f"{folder}/{cell}")[0], []) if folder != "." else []
            rows = beside or [row for row in rows if self._splits[row] == (split or "train")] or rows
        if len(rows) > 1:
            named = listed(self._names[row] for row in rows)
            raise InvalidInput(f"{brief(cell)} may be any of the images {named}; write its whole path", "/file")
        return rows[0] if rows else None


@dataclass(frozen=True)
class Listing:
    """A table that has a column of the images' names."""

    file: File
    table: RawTable
    names: pl.Series
    splits: list[Split | None]
    others: dict[str, Cells]  # the columns that may be the labels

    def labels(self, column: str) -> pl.Series:
        (typed,) = type_columns(replace(self.table, columns={column: self.others[column]}), {}, UploadOptions())
        return as_text(typed.values) if typed.values.dtype == pl.Datetime else typed.values


def _file_column(table: RawTable, index: ImageIndex) -> str | None:
    def rank(name: str) -> tuple[bool, int, bool]:
        cells = as_text(table.columns[name].values)
        found = {cell for cell in cells.gather_every(len(cells) // 2000 + 1) if index.matches(cell)}
        counts_rows = (plain_numbers(cells).diff() == 1).fill_null(False).sum() == len(cells) - 1
        return any("." in cell for cell in found), len(found), not counts_rows  # a row's number may match by chance

    ranks = {name: rank(name) for name in table.columns}
    best = max(ranks, key=ranks.__getitem__)
    return best if ranks[best][1] else None


def _read(file: File, index: ImageIndex, encoding: str | None, limits: Limits) -> RawTable:
    with ExitStack() as stack:
        with as_damage():
            stream = stack.enter_context(file.open())
        found = stack.enter_context(opened(stack.enter_context(unpacked(file.name, stream, limits)), None, limits))
        if found.format not in ("text", "workbook", "parquet"):
            raise InvalidInput("this is no table; send the labels as CSV")

        def read(**options: object) -> RawTable:
            table = read_table(
                found, UploadOptions.model_validate({"kind": "table", "encoding": encoding} | options), limits
            )
            assert isinstance(table, RawTable)
            return table

        table = read()
        dialect = {"delimiter": " "} if len(table.columns) == 1 and table.reading.format == "delimited" else {}
        table = read(**dialect) if dialect and " " in next(iter(table.columns)) else table
        if table.reading.header and any(map(index.matches, table.columns)):  # all words, so taken for a header
            return read(header=False, delimiter=table.reading.delimiter)
    if table.reading.format == "json" and len(table.lines) == 1 and any(map(index.matches, table.columns)):
        labels = Cells.of([cells.as_sent()[0] for cells in table.columns.values()])  # {"1.png": "cat", ...}
        columns = {"file": Cells.of(list(table.columns)), "label": labels}
        return replace(table, columns=columns, lines=counted_lines(len(table.columns)))
    return table


def _without_one_hot(columns: dict[str, Cells]) -> dict[str, Cells]:
    """Columns of 0 and 1, of which each row has exactly one 1, as one column of their names."""
    flags = pl.DataFrame({str(at): plain_numbers(as_text(cells.values)) for at, cells in enumerate(columns.values())})
    hot = flags.to_numpy()
    if len(columns) < 2 or not (((hot == 0) | (hot == 1)).all() and (hot.sum(1) == 1).all()):
        return columns
    return {_ONE_HOT: Cells(pl.Series(list(columns)).gather(hot.argmax(1)))}


def read_listing(file: File, index: ImageIndex, options: UploadOptions, limits: Limits) -> Listing | None:
    """None if the table names none of the images."""
    table = _read(file, index, options.encoding, limits)
    if (files := _file_column(table, index)) is None:
        return None
    split = next((name for name in table.columns if _SPLIT_NAME.fullmatch(fold(name))), None)
    split = None if split and fold(split) == fold(options.label_column or "") else split
    by_name = split_named(PurePosixPath(file.name).stem)
    written = as_text(table.columns[split].values) if split else [None] * len(table.lines)
    by_cell = {cell: split_named(cell or "") or by_name for cell in set(written)}
    others = {name: cells for name, cells in table.columns.items() if name not in (files, split)}
    names = as_text(table.columns[files].values)
    return Listing(
        file,
        table,
        names,
        [by_cell[cell] for cell in written],
        others if options.label_column else _without_one_hot(others),
    )


def label_column(listings: Sequence[Listing], stated: str | None, must_be_named: bool) -> str | None:
    """One column for all the tables, since one for testing often lacks it. Beside folders, its name must say so."""
    columns = list(dict.fromkeys(name for listing in listings for name in listing.others))
    if stated:
        return column_named(stated, columns, "/options/label_column")
    if len({fold(name) for name in columns if _LABEL_NAME.fullmatch(fold(name))}) == 1:
        return next(name for name in columns if _LABEL_NAME.fullmatch(fold(name)))
    if must_be_named and not any("label" in PurePosixPath(listing.file.name).stem.lower() for listing in listings):
        return None
    if len(likely := [name for name in columns if not ID_NAME.search(name) and name != "column_1"] or columns) > 1:
        detail = f"{brief(listings[0].file.name)} has the columns {listed(likely)}"
        raise InvalidInput(f"{detail}; name the one with the labels in `label_column`", "/file")
    return next(iter(likely), None)


def having(listings: Sequence[Listing], column: str) -> list[tuple[Listing, str]]:
    """The tables that have this column, and how each spells it."""
    return [(listing, name) for listing in listings if (name := find_column(column, listing.others))]
