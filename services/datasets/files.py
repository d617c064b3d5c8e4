"""A dataset in storage.

Arrays and images are `x.npy` and `y.npy`, in C order and in dtypes that torch computes with. Images keep their zip too,
for models of another size. A table is `table.parquet`, with its columns numbered, and a text is `text.txt`.
"""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from schemas.datasets import Dataset
from schemas.errors import NotFound
from schemas.tensors import Array
from services.datasets.samples import Data, Samples, blocks
from services.preprocessing.features import Table
from services.storage import Storage

_TORCH_LACKS = {"uint16": "int32", "uint32": "int64", "uint64": "float64", "float128": "float64"}


def dataset_folder(dataset_id: str) -> str:
    return f"datasets/{dataset_id}"


def _save_array(storage: Storage, key: str, array: Array) -> None:
    dtype: np.dtype[Any] = np.dtype(_TORCH_LACKS.get(array.dtype.name, array.dtype)).newbyteorder("=")
    with storage.write(key) as file:
        header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": array.shape}
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks(array):
            file.write(np.ascontiguousarray(block, dtype).tobytes())


def save_data(storage: Storage, dataset: Dataset, data: Data, uploaded: Path | None) -> None:
    folder = dataset_folder(dataset.id)
    if isinstance(data, Samples):
        for name, array in (("x", data.x), ("y", data.y)):
            if array is not None:
                _save_array(storage, f"{folder}/{name}.npy", array)
    elif isinstance(data, str):
        with storage.write(f"{folder}/text.txt") as file:
            file.write(data.encode(errors="replace"))
    else:
        numbered = pl.DataFrame({str(i): cells for i, cells in enumerate(data.values())})
        with storage.write(f"{folder}/table.parquet") as file:
            numbered.write_parquet(file, compression="lz4")
    if dataset.kind == "images" and uploaded:
        with storage.write(f"{folder}/images.zip") as file, uploaded.open("rb") as archive:
            shutil.copyfileobj(archive, file)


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
    def text(self) -> str:
        return self.path("text.txt").read_bytes().decode()
