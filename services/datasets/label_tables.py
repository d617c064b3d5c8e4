"""Images whose labels are in a table: which column names the files, and which labels them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import PurePosixPath

import polars as pl

from schemas.base import brief, listed
from schemas.datasets import Split, UploadOptions
from schemas.errors import InvalidInput
from schemas.limits import Limits
from services.datasets.tables import type_columns
from services.readers.archives import File, as_damage, unpacked
from services.readers.cells import as_text
from services.readers.folders import split_named
from services.readers.formats import opened
from services.readers.grid import RawTable
from services.readers.names import ID_NAME, column_named, fold
from services.readers.tables import read_table

_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl"}
_LABEL_NAME = re.compile(r"(class |true |image )?(labels?|class( name)?|category|target|y|species|breed|diagnosis)")
_SPLIT_NAME = re.compile(r"split|set|subset|partition|data set")


@dataclass(frozen=True)
class LabelTable:
    file: File
    column: str
    rows: list[int]  # the image that each label is for
    labels: pl.Series
    splits: list[Split | None]
    unmatched: list[str]  # names of images that aren't there


def candidates(files: Sequence[File]) -> list[File]:
    """The files of an archive that may hold labels. A competition's sample of answers doesn't."""
    named = [file for file in files if "submission" not in file.name.lower()]
    return [
        f
        for f in named
        if f.suffix in _TABLE_SUFFIXES or (f.suffix == ".txt" and "label" in f.name.lower().rpartition("/")[2])
    ]


def _keys(path: str) -> list[str]:
    """The ways to name a file: each end of its path, longest first, with and without its suffix."""
    parts = PurePosixPath(path.replace("\\", "/").casefold()).parts
    ends = ["/".join(parts[start:]) for start in range(len(parts))]
    return [key for end in ends for key in (end, end.rpartition(".")[0] or end)]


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

    def find(self, cell: str | None, split: Split | None) -> int | None:
        """If several images have this name, it means the one of the table's split, or else of the training one."""
        if len(rows := self.matches(cell)) > 1:
            rows = [row for row in rows if self._splits[row] == (split or "train")] or rows
        if len(rows) > 1:
            named = listed(self._names[row] for row in rows)
            raise InvalidInput(f"{brief(cell)} may be any of the images {named}; write its whole path", "/file")
        return rows[0] if rows else None


def _file_column(table: RawTable, index: ImageIndex) -> str | None:
    def rank(name: str) -> tuple[int, bool]:
        cells = as_text(table.columns[name].values)
        found = {cell for cell in cells.gather_every(len(cells) // 2000 + 1) if index.matches(cell)}
        return len(found), any("." in cell for cell in found)  # an index column may match 1.png and 2.png by chance

    ranks = {name: rank(name) for name in table.columns}
    best = max(ranks, key=lambda name: (ranks[name][1], ranks[name][0], not name.startswith("column_")))
    return best if ranks[best][0] else None


def _label_column(file: File, others: list[str], stated: str | None, is_required: bool) -> str | None:
    if stated:
        return column_named(stated, others, "/options/label_column")
    if len(named := [name for name in others if _LABEL_NAME.fullmatch(fold(name))]) == 1:
        return named[0]
    if not is_required and "label" not in file.name.lower():
        return None
    if len(others) > 1:
        others = [name for name in others if not ID_NAME.search(name) and name != "column_1"] or others
    if len(others) > 1:
        detail = f"{brief(file.name)} has the columns {listed(others)}; name the one with the labels in `label_column`"
        raise InvalidInput(detail, "/file")
    return next(iter(others), None)


def _read(file: File, index: ImageIndex, limits: Limits) -> RawTable:
    with ExitStack() as stack:
        with as_damage():
            stream = stack.enter_context(file.open())
        plain = stack.enter_context(unpacked(file.name, stream, limits))
        found = stack.enter_context(opened(plain, None, limits, "labels"))
        if found.format not in ("text", "workbook", "parquet"):
            raise InvalidInput(f"{brief(file.name)} is no table; send the labels as CSV", "/labels")
        table = read_table(found, UploadOptions(kind="table"), limits)
        assert isinstance(table, RawTable)
        if table.reading.header and any(map(index.matches, table.columns)):  # all words, so taken for a header
            table = read_table(found, UploadOptions(kind="table", header=False), limits)
            assert isinstance(table, RawTable)
    return table


def read_labels(
    file: File, index: ImageIndex, stated: str | None, is_required: bool, limits: Limits
) -> LabelTable | None:
    """A table's labels, or None if it has none. Unless they are `required`, it must say clearly that it has some."""
    try:
        table = _read(file, index, limits)
    except InvalidInput as error:
        if not (is_required and file.suffix != ".json"):  # any kind of metadata comes as JSON
            return None
        raise InvalidInput(f"in {brief(file.name)}, {error.detail}", "/file") from None
    if (files := _file_column(table, index)) is None:
        return None
    split_column = next((name for name in table.columns if _SPLIT_NAME.fullmatch(fold(name)) and name != stated), None)
    others = [name for name in table.columns if name not in (files, split_column)]
    if not others or (column := _label_column(file, others, stated, is_required)) is None:
        return None

    by_name = split_named(PurePosixPath(file.name).stem)
    written = as_text(table.columns[split_column].values) if split_column else [None] * len(table.lines)
    splits = [split_named(cell or "") or by_name for cell in written]
    cells = as_text(table.columns[files].values).to_list()
    rows = [index.find(cell, split) for cell, split in zip(cells, splits, strict=True)]
    (typed,) = type_columns(RawTable({column: table.columns[column]}, table.lines, table.reading), {}, UploadOptions())
    labels = as_text(typed.values) if typed.values.dtype == pl.Datetime else typed.values
    kept = [
        at for at, (row, label) in enumerate(zip(rows, labels, strict=True)) if row is not None and label is not None
    ]
    unmatched = [cell for cell, row in zip(cells, rows, strict=True) if cell and row is None]
    return LabelTable(
        file, column, [rows[at] or 0 for at in kept], labels.gather(kept), [splits[at] for at in kept], unmatched
    )
