"""New data as a model's codes, or the reason that it doesn't fit."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import polars as pl

from schemas.base import Notice, brief
from schemas.datasets import UploadOptions
from schemas.errors import InvalidInput, json_pointer
from schemas.limits import Limits
from schemas.tensors import Array
from services.preprocessing.inputs import ArrayInputs, Inputs, TableInputs, TextInputs
from services.readers.archives import File
from services.readers.arrays import read_arrays
from services.readers.as_trained import TrainedReader
from services.readers.formats import Opened, opened
from services.readers.grid import RawTable
from services.readers.images import decode_images, images_in
from services.readers.names import ID_NAME, column_named, find_columns
from services.readers.records import read_rows
from services.readers.samples import torch_ready
from services.readers.spelling import missing_markers
from services.readers.table_format import Expected
from services.readers.tables import read_table

KINDS = {"table": "a table", "text": "a text", "images": "images", "array": "arrays"}
_TRAINED_ON = KINDS | {"text": "a table", "corpus": "a text"}


@dataclass(frozen=True)
class Encoded:
    """Rows as a model's codes, with what tells each row's answer from the others."""

    codes: Array
    lines: Array | None = None  # a table's
    columns: dict[str, list[object]] | None = None  # a table's cells to send back
    files: list[str] | None = None
    targets: pl.Series | None = None  # a table's, if they were asked for
    warnings: list[Notice] = field(default_factory=list)

    def take(self, rows: slice | Array) -> Self:
        def of(cells: list[Any]) -> list[Any]:
            return cells[rows] if isinstance(rows, slice) else [cells[row] for row in rows.tolist()]

        return replace(
            self,
            codes=self.codes[rows],
            lines=None if self.lines is None else self.lines[rows],
            columns=self.columns and {name: of(cells) for name, cells in self.columns.items()},
            files=self.files and of(self.files),
            targets=None if self.targets is None else self.targets[rows],
        )


@dataclass(frozen=True)
class Encoder:
    """Encodes data for one model."""

    inputs: Inputs
    limits: Limits
    options: UploadOptions = UploadOptions()  # noqa: RUF009 (it is frozen)
    include: Sequence[str] = ()  # columns to send back, beside the ids
    target: str | None = None  # a column to read too
    target_is_quantity: bool = False

    def wrong_kind(self, found: str) -> InvalidInput:
        trained_on = _TRAINED_ON[self.inputs.kind]
        return InvalidInput(f"this holds {KINDS[found]}, but the model was trained on {trained_on}; send that")

    def array(self, x: Array) -> Encoded:
        """Samples. For a table they are its columns of numbers, in order."""
        inputs = self.inputs
        if isinstance(inputs, ArrayInputs):
            shape = inputs.shape
        elif isinstance(inputs, TableInputs) and all(feature.type == "number" for feature in inputs.features):
            shape = [len(inputs.features)]
        else:
            raise InvalidInput("the model reads more than numbers, which a tensor can't hold; send `rows` or a file")
        if self.include:
            raise InvalidInput("only a table has columns to send back; leave `include` out", "/include")
        if not x.ndim:
            raise InvalidInput(f"this is a single number; give a batch, [rows, {', '.join(map(str, shape))}]")
        if x.dtype.kind in "US":
            raise InvalidInput("the samples hold text, but inputs must be numbers; convert them with .astype(float)")
        if len(x):  # an empty list can't show the shape of its samples
            _check_sample_shape(x.shape[1:], shape)
        x = x.reshape(len(x), *shape)
        if isinstance(inputs, ArrayInputs):
            return Encoded(x.astype(torch_ready(x.dtype), copy=False))
        if markers := missing_markers(inputs.table_format.missing_values):
            x = np.where(np.isin(x, markers), np.nan, x)
        return Encoded(x.astype(np.float64, copy=False), np.arange(1, len(x) + 1), {})

    def image_shape(self) -> list[int]:
        """What images must become. A model that was trained on arrays takes them if those look like images."""
        inputs = self.inputs
        shape = [1] * (3 - len(inputs.shape)) + inputs.shape
        is_like_an_image = len(inputs.shape) in (2, 3) and shape[0] in (1, 3)
        if not (inputs.kind == "images" or (inputs.kind == "array" and is_like_an_image)):
            raise self.wrong_kind("images")
        return shape

    def images(self, files: Sequence[File], warnings: Sequence[Notice] = ()) -> Encoded:
        shape = self.image_shape()
        assert isinstance(self.inputs, ArrayInputs)
        images = decode_images(files, shape, self.inputs.white_levels, bool(self.options.skip_broken), self.limits)
        names = [files[row].name for row in images.rows]
        return replace(self.array(images.pixels), files=names, warnings=[*warnings, *images.warnings])

    def _table_inputs(self) -> TableInputs | TextInputs:
        if not isinstance(self.inputs, TableInputs | TextInputs):
            raise self.wrong_kind("table")
        return self.inputs

    def _expected(self) -> Expected:
        inputs = self._table_inputs()
        return Expected(inputs.table_format, [*inputs.names, self.target] if self.target else inputs.names)

    def _sent_back(self, table: RawTable) -> dict[str, list[object]]:
        """The id columns: those of the training file, and any other whose name says so. Then those of `include`."""
        trained = self._table_inputs().table_format.columns
        found = dict(zip(find_columns([column.name for column in trained], table.columns), trained, strict=True))
        names = {}
        for name in table.columns:
            if (column := found.get(name)) and column.is_id and table.files is None:
                names[column.name] = name
            elif column is None and ID_NAME.search(name):
                names[name] = name
        for position, name in enumerate(self.include if len(table.lines) else ()):
            key = column_named(name, table.columns, json_pointer("include", position))
            names |= {} if key in names.values() else {name: key}
        return {name: table.columns[key].as_sent() for name, key in names.items()}

    def table(self, table: RawTable, sends_back: bool = True) -> Encoded:
        inputs = self._table_inputs()
        quantities = inputs.quantities | ({self.target} if self.target and self.target_is_quantity else set())
        values = TrainedReader(table, inputs.table_format, self.options).read(self._expected().needed, quantities)
        targets = values[self.target] if self.target else None
        is_wanted = sends_back and (self.target is None or self.include)  # a score has no place for the ids
        columns = self._sent_back(table) if is_wanted else None
        return Encoded(inputs.codes(values), table.lines.to_numpy(), columns, table.files, targets, table.warnings)

    def rows(self, rows: Sequence[Mapping[str, object]]) -> Encoded:
        if isinstance(self.inputs, ArrayInputs):
            kind = self.inputs.kind
            raise InvalidInput(f"this model was trained on {kind}, with no column names; send `input` or files")
        expected = self._expected()
        return self.table(read_rows(rows, expected.format.names, expected.needed))

    def _is_one_image(self, found: Opened) -> bool:
        return found.format == "image" or (self.inputs.kind == "images" and found.format == "text")

    def opened_file(self, found: Opened) -> Encoded:
        if self._is_one_image(found):
            return self.images([found.file])
        if found.format == "images":
            return self.images(*images_in(found.archive))
        if found.format == "arrays":
            return self.array(read_arrays(found.file, None, self.limits).x)
        table = read_table(found, self.options, self.limits, self._expected())
        if not isinstance(table, RawTable):
            raise self.wrong_kind("text")
        return self.table(table)

    def files(self, files: Sequence[File]) -> Encoded:
        """The rows or images of these files, in order."""
        parts, images = [], []
        for file in files:
            with naming(file, len(files)), opened(file, self.options.encoding, self.limits) as found:
                (replace(found, format="image") if self._is_one_image(found) else found).check_options(self.options)
                if len(files) > 1 and self._is_one_image(found) and found.file is file:
                    images.append(file)  # read together, so that all the broken ones are named
                    continue
                parts += [self.images(images)] if images else []
                images = []
                part = self.opened_file(found)
            parts.append(replace(part, files=part.files or [file.name] * len(part.codes)) if len(files) > 1 else part)
        return joined([*parts, self.images(images)] if images else parts)


@contextmanager
def naming(file: File, count: int) -> Iterator[None]:
    """Say which of so many files a refusal is about."""
    try:
        yield
    except InvalidInput as error:
        if count > 1 and file.name not in error.detail:
            error.detail = f"in {brief(file.name)}, {error.detail}"
        error.pointer = error.pointer or "/file"
        raise


def joined(parts: Sequence[Encoded]) -> Encoded:
    """The rows of several files. A column that one of them lacks is empty there."""
    if len(parts) == 1:
        return parts[0]
    lines = [part.lines for part in parts if part.lines is not None]
    names = dict.fromkeys(name for part in parts for name in part.columns or ())

    def cells(name: str) -> Iterable[object]:
        return chain.from_iterable((part.columns or {}).get(name) or [None] * len(part.codes) for part in parts)

    return Encoded(
        codes=np.concatenate([part.codes for part in parts]),
        lines=np.concatenate(lines) if lines else None,
        columns={name: list(cells(name)) for name in names} if lines else None,
        files=[name for part in parts for name in part.files or ()] or None,
        warnings=[warning for part in parts for warning in part.warnings],
    )


def _check_sample_shape(shape: Sequence[int], expected: Sequence[int]) -> None:
    """Samples may be flat, or differ by axes of one; any other shape would put values in the wrong places."""
    significant = [size for size in shape if size != 1]
    if significant not in ([size for size in expected if size != 1], [math.prod(expected)]):
        raise InvalidInput(
            f"each sample has shape {list(shape)}, but the model takes {list(expected)}; "
            f"give a batch, [rows, {', '.join(map(str, expected))}], also for one sample"
        )
