"""A dataset in storage.

Arrays and images are `x.npy` and `y.npy`, in C order and in dtypes that torch computes with. A table is
`table.parquet`, with its columns numbered, and a text is `text.txt`. Tables and images also keep `manifest.json` and
the `original` file, which is read again for a model that needs it in another form.
"""

import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel

from schemas.datasets import Contents, Dataset, Split, UploadOptions
from schemas.errors import NotFound
from schemas.limits import MIB
from schemas.tensors import Array
from services.datasets import format_1
from services.readers.archives import File
from services.readers.cells import Cells, Table
from services.readers.grid import RawTable, counted_lines
from services.readers.samples import Samples, blocks, torch_ready
from services.readers.table_format import TableFormat
from services.storage import Storage


class Manifest(BaseModel):
    """What reading a file found that is too long or too detailed for the dataset's description."""

    options: UploadOptions  # only those that the user gave
    table_format: TableFormat | None = None
    files: list[str] | None = None  # each image's or text's name
    splits: list[Split] | None = None  # each row's
    white_levels: dict[str, float] = {}


@dataclass(frozen=True)
class Upload:
    """A file that has been read, and is ready to be stored."""

    contents: Contents
    data: Samples | Table | str
    manifest: Manifest | None = None
    original: File | None = None


def dataset_folder(dataset_id: str) -> str:
    return f"datasets/{dataset_id}"


def as_dataset(dataset_id: str, name: str, contents: Contents, builtin: bool = False) -> Dataset:
    return Dataset(id=dataset_id, name=name, builtin=builtin, created_at=datetime.now(UTC), **dict(contents))


def numbered(columns: Iterable[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(position): cells for position, cells in enumerate(columns)})


def _save_array(storage: Storage, key: str, array: Array) -> None:
    dtype = torch_ready(array.dtype)
    with storage.write(key) as file:
        header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": array.shape}
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks(array):
            file.write(np.ascontiguousarray(block, dtype).tobytes())


def _save_data(storage: Storage, folder: str, data: Samples | Table | str) -> None:
    if isinstance(data, Samples):
        for name, array in (("x", data.x), ("y", data.y)):
            if array is not None:
                _save_array(storage, f"{folder}/{name}.npy", array)
    elif isinstance(data, str):
        with storage.write(f"{folder}/text.txt") as file:
            file.write(data.encode(errors="replace"))
    else:
        with storage.write(f"{folder}/table.parquet") as file:
            numbered(data.values()).write_parquet(file, compression="lz4")


def _save_provenance(storage: Storage, folder: str, upload: Upload) -> None:
    if upload.manifest:
        with storage.write(f"{folder}/manifest.json") as file:
            file.write(upload.manifest.model_dump_json(exclude_defaults=True).encode())
    if upload.original:
        with storage.write(f"{folder}/original") as file, upload.original.open() as original:
            shutil.copyfileobj(original, file, MIB)


def save_upload(storage: Storage, dataset_id: str, upload: Upload) -> None:
    with ThreadPoolExecutor(1) as beside:  # copying and syncing the original waits on the disk, not the processor
        copy = beside.submit(_save_provenance, storage, dataset_folder(dataset_id), upload)
        _save_data(storage, dataset_folder(dataset_id), upload.data)
        copy.result()


@dataclass(frozen=True)
class Source:
    """A stored dataset. Each of its parts is read when it is first used."""

    dataset: Dataset
    storage: Storage

    def path(self, name: str) -> Path:
        path = self.storage.local_path(f"{dataset_folder(self.dataset.id)}/{name}")
        if not path.exists():
            raise NotFound(f"the files of dataset {self.dataset.id} are gone; upload it again")
        return path

    def fetch(self) -> None:
        """Bring the files to this machine now, so that no later read depends on the network."""
        for key in self.storage.keys_in(dataset_folder(self.dataset.id)):
            self.storage.local_path(key)

    @cached_property
    def samples(self) -> Samples:
        """Mapped into memory; the pages are read as they are used."""
        classes, names = self.dataset.classes, "x" if self.dataset.target_shape is None else "xy"
        x, *y = (np.load(self.path(f"{name}.npy"), mmap_mode="r") for name in names)
        if classes and isinstance(classes[0], str):  # stored as positions in that list
            return Samples(x, np.array(classes)[y[0]])
        return Samples(x, *y)

    @cached_property
    def table(self) -> Table:
        frame = pl.read_parquet(self.path("table.parquet"), glob=False)
        return {column.name: cells for column, cells in zip(self.dataset.columns or [], frame, strict=True)}

    @cached_property
    def manifest(self) -> Manifest:
        dataset, key = self.dataset, f"{dataset_folder(self.dataset.id)}/manifest.json"
        if dataset.kind in ("array", "text"):
            return Manifest(options=dataset.options)
        if dataset.reading is None and not (dataset.builtin and self.storage.local_path(key).exists()):  # format 1
            table_format = format_1.dataset_format(dataset, self.table) if dataset.kind == "table" else None
            return Manifest(options=UploadOptions(), table_format=table_format)
        return Manifest.model_validate_json(self.path("manifest.json").read_bytes())

    @cached_property
    def original(self) -> File | None:
        """The uploaded file. Format 1 kept only that of images."""
        if self.dataset.reading is not None:
            return File.at(self.path("original"), self.dataset.name)
        return File.at(self.path("images.zip")) if self.dataset.kind == "images" else None

    @property
    def table_format(self) -> TableFormat:
        assert self.manifest.table_format is not None
        return self.manifest.table_format

    @property
    def stored_table(self) -> RawTable:
        """The typed columns, for a reader."""
        columns = {name: Cells(values) for name, values in self.table.items()}
        reading = self.table_format.reading.model_copy(update={"format": "parquet", "header": None})
        return RawTable(columns, counted_lines(self.dataset.rows), reading)

    def rows_of(self, split: Split) -> Array:
        return np.flatnonzero(np.array(self.manifest.splits or []) == split)

    @cached_property
    def text(self) -> str:
        return self.path("text.txt").read_bytes().decode()
