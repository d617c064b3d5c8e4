"""Uploaded NPZ and IDX files. Both are unpacked to unnamed temporary files and mapped, so memory stays flat."""

import gzip
import lzma
import math
import struct
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

import numpy as np

from schemas.base import MAX_RANK, brief
from schemas.errors import InvalidInput, at
from schemas.limits import MIB, Limits
from schemas.tensors import Array
from services.datasets.samples import Samples

_IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_NPY_HEADERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}
_DAMAGE = (
    EOFError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    RuntimeError,
    struct.error,
    SyntaxError,
    tokenize.TokenError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_arrays(path: Path, labels: Path | None, limits: Limits) -> Samples:
    with path.open("rb") as file, labels.open("rb") if labels else nullcontext() as label_file:
        return _read_arrays(file, label_file, limits)


def _read_arrays(file: IO[bytes], labels: IO[bytes] | None, limits: Limits) -> Samples:
    if _peek(file) == b"PK":
        if labels is not None:
            raise InvalidInput("an NPZ file holds its own labels, as the array `y`; leave `labels` out", "/labels")
        with at("file"), as_damage():
            return _read_npz(file, limits)
    with at("file"), as_damage():
        x = _read_idx(file, limits, unpacked=0)
    if labels is None:
        y = None
    else:
        with at("labels"), as_damage():
            y = _read_idx(labels, limits, unpacked=x.nbytes)
        if x.ndim == 1 and y.ndim > 1 and y[0].size > 1:
            raise InvalidInput("this file holds labels and `labels` holds images; swap the two", "/file")
    return Samples(x[:, np.newaxis] if x.ndim == 3 else x, y)  # IDX leaves out the channel of grey images


def _peek(file: IO[bytes]) -> bytes:
    magic = file.read(2)
    file.seek(0)
    return magic


@contextmanager
def as_damage() -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, 22):  # our disk, not a bad offset in their file
            raise
        raise InvalidInput(f"the file is damaged or cut short ({brief(str(error))}); save and send it again") from error


def _unpack(
    stream: IO[bytes] | gzip.GzipFile, dtype: np.dtype[Any], shape: tuple[int, ...], order: Literal["C", "F"]
) -> Array:
    """Map the rest of a stream as an array, which it must fill exactly."""
    if not 0 < len(shape) <= MAX_RANK or min(shape) < 1 or not dtype.itemsize:
        raise InvalidInput(
            f"an array has shape {brief(list(shape))}; it needs 1 to {MAX_RANK} axes, none of them empty"
        )
    size = math.prod(shape) * dtype.itemsize
    with tempfile.TemporaryFile() as scratch:
        while scratch.tell() <= size and (chunk := stream.read(MIB)):
            scratch.write(chunk)
        if scratch.tell() != size:
            found = "more" if scratch.tell() > size else f"only {scratch.tell():,}"
            raise InvalidInput(
                f"the header promises {size:,} bytes for shape {list(shape)}, but {found} follow; send it again"
            )
        scratch.flush()
        return np.memmap(scratch, dtype, "r", shape=shape, order=order)


def _read_idx(file: IO[bytes], limits: Limits, unpacked: int) -> Array:
    stream = gzip.GzipFile(fileobj=file, mode="rb") if _peek(file) == b"\x1f\x8b" else file
    magic = stream.read(4)
    if magic.startswith(b"PK"):
        raise InvalidInput("this is an NPZ file inside a gzip file, or in place of `labels`; send it plain, as `file`")
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _IDX_DTYPES:
        found = f"starts with {magic!r}" if magic else "is empty"
        raise InvalidInput(
            f"the file {found}, so it is neither IDX (plain or gzipped) nor NPZ; "
            'save arrays with numpy.savez("data.npz", x=inputs, y=targets)'
        )
    dtype, shape = np.dtype(_IDX_DTYPES[magic[2]]), struct.unpack(f">{magic[3]}I", stream.read(4 * magic[3]))
    limits.check("max_dataset_bytes", unpacked + math.prod(shape[:MAX_RANK]) * dtype.itemsize)
    return _unpack(stream, dtype, shape, "C")


def _read_npz(file: IO[bytes], limits: Limits) -> Samples:
    with zipfile.ZipFile(file) as archive:
        names = archive.namelist()
        found = {role: [name for name in names if PurePosixPath(name).name.lower() == f"{role}.npy"] for role in "xy"}
        arrays = [name.removesuffix(".npy") for name in names if name.endswith(".npy")]
        # Targets under another name must not pass as a set without targets.
        if len(found["x"]) != 1 or len(found["y"]) > 1 or (not found["y"] and len(arrays) > 1):
            raise InvalidInput(
                f"an NPZ file needs the arrays `x` and, to train on, `y`, but this holds {brief(arrays or names)}; "
                'save it with numpy.savez("data.npz", x=inputs, y=targets)'
            )
        members = found["x"] + found["y"]
        limits.check("max_dataset_bytes", sum(archive.getinfo(name).file_size for name in members))
        x, *y = (_read_npy(archive, name) for name in members)
        return Samples(x, y[0] if y else None)


def _read_npy(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as stream:
        read_header = _NPY_HEADERS.get(np.lib.format.read_magic(stream))
        shape, fortran_order, dtype = read_header(stream) if read_header else ((), False, np.dtype(object))
        if dtype.kind not in "biufUS":
            raise InvalidInput(
                f"{brief(name)} has dtype {brief(str(dtype))}; convert it with .astype(float) or .astype(str)"
            )
        return _unpack(stream, dtype, shape, "F" if fortran_order else "C")
