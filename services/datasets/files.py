"""A dataset in storage: `x.npy` and `y.npy`, in C order and in dtypes that torch computes with."""

from typing import Any

import numpy as np

from schemas.datasets import Dataset
from schemas.errors import NotFound
from schemas.tensors import Array
from services.datasets.samples import Samples, blocks
from services.storage import Storage

_TORCH_LACKS = {"uint16": "int32", "uint32": "int64", "uint64": "float64", "float128": "float64"}


def dataset_folder(dataset_id: str) -> str:
    return f"datasets/{dataset_id}"


def _write(storage: Storage, key: str, array: Array, dtype: np.dtype[Any]) -> None:
    with storage.write(key) as file:
        header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": array.shape}
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks(array):
            file.write(np.ascontiguousarray(block, dtype).tobytes())


def save_samples(storage: Storage, dataset_id: str, samples: Samples) -> None:
    for name, array in (("x", samples.x), ("y", samples.y)):
        if array is not None:
            dtype = np.dtype(_TORCH_LACKS.get(array.dtype.name, array.dtype)).newbyteorder("=")
            _write(storage, f"{dataset_folder(dataset_id)}/{name}.npy", array, dtype)


def open_samples(storage: Storage, dataset: Dataset) -> Samples:
    """Map a dataset into memory; its pages are read as they are used."""
    names = "x" if dataset.target_shape is None else "xy"
    paths = [storage.local_path(f"{dataset_folder(dataset.id)}/{name}.npy") for name in names]
    try:
        x, *y = (np.load(path, mmap_mode="r") for path in paths)
    except FileNotFoundError:
        raise NotFound(f"the files of dataset {dataset.id} are gone; upload it again") from None
    if dataset.classes and isinstance(dataset.classes[0], str):  # stored as positions in that list
        return Samples(x, np.array(dataset.classes)[y[0]])
    return Samples(x, *y)
