"""NPZ, NPY and IDX files. All are mapped into memory, so its use stays flat."""

import io
import math
import os
import struct
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import IO, Any, Literal

import numpy as np

from schemas.base import MAX_RANK, brief
from schemas.errors import InvalidInput, at
from schemas.limits import MIB, Limits
from schemas.tensors import Array
from services.readers.archives import File, as_damage
from services.readers.samples import Samples

_IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_NPY_HEADERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


def read_arrays(file: File, labels: File | None, limits: Limits) -> Samples:
    """An NPZ file, an NPY file of inputs alone, or an IDX file and its `labels`."""
    start = file.read(2)
    if start == b"PK" and labels is not None:
        raise InvalidInput("an NPZ file holds its own labels, as the array `y`; leave `labels` out", "/labels")
    with at("file"), as_damage(), file.open() as stream:
        if start == b"PK":
            return _read_npz(stream, limits)
        x = _read_idx(stream, limits, unpacked=0) if start == b"\0\0" else _read_npy(stream, file.name)
    if labels is None:
        y = None
    else:
        is_npy = labels.read(6) == b"\x93NUMPY"
        with at("labels"), as_damage(), labels.open() as stream:
            y = _read_npy(stream, labels.name) if is_npy else _read_idx(stream, limits, unpacked=x.nbytes)
        if x.ndim == 1 and y.ndim > 1 and y[0].size > 1:
            raise InvalidInput("this file holds labels and `labels` holds images; swap the two", "/file")
    return Samples(x[:, np.newaxis] if x.ndim == 3 and start == b"\0\0" else x, y)  # IDX omits the channel of grey


def _mapped(stream: IO[bytes], dtype: np.dtype[Any], shape: tuple[int, ...], order: Literal["C", "F"]) -> Array:
    """Map the rest of a stream as an array, which it must fill exactly."""
    if not 0 < len(shape) <= MAX_RANK or min(shape) < 1 or not dtype.itemsize:
        raise InvalidInput(
            f"an array has shape {brief(list(shape))}; it needs 1 to {MAX_RANK} axes, none of them empty"
        )
    size = math.prod(shape) * dtype.itemsize
    with ExitStack() as stack:
        if not isinstance(file := stream, io.BufferedReader):  # a member of a zip can't be mapped where it is
            file = stack.enter_context(tempfile.TemporaryFile())
            while file.tell() <= size and (chunk := stream.read(MIB)):
                file.write(chunk)
            file.seek(0)
        start = file.tell()
        if (length := file.seek(0, os.SEEK_END) - start) != size:
            found = "more" if length > size else f"only {length:,}"
            raise InvalidInput(
                f"the header promises {size:,} bytes for shape {list(shape)}, but {found} follow; send it again"
            )
        return np.memmap(file, dtype, "r", start, shape, order)


def _read_idx(stream: IO[bytes], limits: Limits, unpacked: int) -> Array:
    magic = stream.read(4)
    if magic.startswith(b"PK"):
        raise InvalidInput("this is an NPZ file in place of `labels`; send it as `file`")
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _IDX_DTYPES:
        found = f"starts with {magic!r}" if magic else "is empty"
        raise InvalidInput(
            f"the file {found}, so it is neither IDX (plain or gzipped) nor NPZ; "
            'save arrays with numpy.savez("data.npz", x=inputs, y=targets)'
        )
    dtype, shape = np.dtype(_IDX_DTYPES[magic[2]]), struct.unpack(f">{magic[3]}I", stream.read(4 * magic[3]))
    limits.check("max_dataset_bytes", unpacked + math.prod(shape[:MAX_RANK]) * dtype.itemsize)
    return _mapped(stream, dtype, shape, "C")


def _read_npz(file: IO[bytes], limits: Limits) -> Samples:
    with zipfile.ZipFile(file) as archive:
        names = archive.namelist()
        found = {role: [name for name in names if PurePosixPath(name).name.lower() == f"{role}.npy"] for role in "xy"}
        held = [name.removesuffix(".npy") for name in names if name.endswith(".npy")]
        # Targets under another name must not pass as a set without targets.
        if len(found["x"]) != 1 or len(found["y"]) > 1 or (not found["y"] and len(held) > 1):
            raise InvalidInput(
                f"an NPZ file needs the arrays `x` and, to train on, `y`, but this holds {brief(held or names)}; "
                'save it with numpy.savez("data.npz", x=inputs, y=targets)'
            )
        members = found["x"] + found["y"]
        limits.check("max_dataset_bytes", sum(archive.getinfo(name).file_size for name in members))
        arrays = []
        for name in members:
            with archive.open(name) as stream:
                arrays.append(_read_npy(stream, name))
        return Samples(arrays[0], arrays[1] if found["y"] else None)


def _read_npy(stream: IO[bytes], name: str) -> Array:
    read_header = _NPY_HEADERS.get(np.lib.format.read_magic(stream))
    shape, fortran_order, dtype = read_header(stream) if read_header else ((), False, np.dtype(object))
    if dtype.kind not in "biufUS":
        raise InvalidInput(
            f"{brief(name)} has dtype {brief(str(dtype))}; convert it with .astype(float) or .astype(str)"
        )
    return _mapped(stream, dtype, shape, "F" if fortran_order else "C")
