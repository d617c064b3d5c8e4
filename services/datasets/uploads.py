"""Telling what an upload is. Its content decides; its name only tells a table of one column from a text."""

import gzip
import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from schemas.datasets import Contents, UploadOptions
from schemas.errors import InvalidInput, at
from schemas.limits import MIB, Limits
from services.datasets import arrays, tables
from services.datasets.delimited import ONE_COLUMN, find_delimiter
from services.datasets.describe import describe, tidy
from services.datasets.images import has_image_name, read_images, visible_files
from services.datasets.samples import Data
from services.datasets.texts import find_encoding, open_text, read_corpus
from services.preprocessing.features import Feature, fold
from services.scratch import scratch_file

Format = Literal["arrays", "image", "images", "parquet", "text", "workbook", "wrapped"]

_TABLE_OPTIONS = {"header", "column_names", "delimiter", "decimal", "day_first", "missing_values", "types"}
_OPTIONS_OF = {
    "images": {"image_size"},
    "parquet": _TABLE_OPTIONS - {"header", "delimiter"},
    "text": _TABLE_OPTIONS | {"kind", "encoding"},
    "workbook": _TABLE_OPTIONS - {"delimiter"} | {"sheet"},
}
_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
_JSON_START = re.compile(r'\[?\s*\{\s*"[^"]*"\s*:')
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


@dataclass(frozen=True)
class Upload:
    name: str
    path: Path


def _start(upload: Upload) -> bytes:
    with upload.path.open("rb") as file:
        return file.read(8)


def find_format(upload: Upload, limits: Limits) -> Format:
    start = _start(upload)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with arrays.as_damage(), zipfile.ZipFile(upload.path) as archive:
            limits.check("max_dataset_bytes", sum(entry.file_size for entry in archive.infolist()))
            names = [file.name for file in visible_files(archive)]
        if _WORKBOOK_MEMBERS & set(names):
            return "workbook"
        if any(name.lower().endswith(".npy") for name in names):
            return "arrays"
        return "wrapped" if len(names) == 1 and not has_image_name(names[0]) else "images"
    if start.startswith(b"\x1f\x8b"):
        with arrays.as_damage(), gzip.open(upload.path) as packed:
            return "arrays" if packed.read(2) in (b"\0\0", b"PK") else "wrapped"
    if start.startswith((b"\0\0", b"\x93NUMPY")) and not has_image_name(upload.name):
        return "arrays"
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return "workbook"
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    return "image" if start.startswith(_IMAGE_STARTS) or has_image_name(upload.name) else "text"


@contextmanager
def _member(upload: Upload, limits: Limits) -> Iterator[tuple[str, IO[bytes] | gzip.GzipFile]]:
    if _start(upload).startswith(b"PK"):
        with zipfile.ZipFile(upload.path) as archive, (member := visible_files(archive)[0]).open() as stream:
            yield member.name, stream
        return
    with upload.path.open("rb") as file:  # gzip ends with its size, modulo 4 GiB
        file.seek(-4, 2)
        limits.check("max_dataset_bytes", struct.unpack("<I", file.read())[0])
    with gzip.open(upload.path) as packed:
        yield upload.name.lower().removesuffix(".gz"), packed


@contextmanager
def unwrapped(upload: Upload, limits: Limits) -> Iterator[tuple[Upload, Format]]:
    """The upload or, if it is one compressed table or text, that."""
    with at("file"):
        form = find_format(upload, limits)
    if form != "wrapped":
        yield upload, form
        return
    with scratch_file() as plain:
        with at("file"), arrays.as_damage(), _member(upload, limits) as (name, stream):
            while chunk := stream.read(MIB):
                limits.check("max_dataset_bytes", plain.tell() + len(chunk))
                plain.write(chunk)
            plain.flush()
            form = find_format(inner := Upload(name, Path(plain.name)), limits)
            if form in ("wrapped", "images"):
                raise InvalidInput("this is an archive within an archive; send the inner one")
        yield inner, form


def _read_text(upload: Upload, request: tables.TableRequest) -> tuple[Contents, Data]:
    options = request.options
    with upload.path.open("rb") as raw:
        encoding = options.encoding or find_encoding(raw)
    with open_text(upload.path, encoding) as file:
        delimiter, is_regular = find_delimiter(file)
        first_line = file.readline(MIB)
    if not options.kind and _JSON_START.match(first_line):
        raise InvalidInput('this is JSON; save it as CSV or Parquet, or set `kind` to "text"', "/file")
    has_table_name = PurePosixPath(upload.name.strip()).suffix.lower() in (".csv", ".tsv")
    is_table = has_table_name or is_regular or request.features or options.model_dump().keys() & _TABLE_OPTIONS
    request = request.found(kind=options.kind or ("table" if is_table else "text"), encoding=encoding)
    if request.options.kind == "text":
        return read_corpus(upload.path, request.options)
    if list(map(fold, request.expected)) == [fold(first_line)]:  # the model's only column, whose commas split nothing
        delimiter = ONE_COLUMN
    return tables.read_csv(upload.path, request.found(delimiter=options.delimiter or delimiter))


def read_upload(
    upload: Upload, labels: Upload | None, options: UploadOptions, limits: Limits, features: tuple[Feature, ...] = ()
) -> tuple[Contents, Data]:
    """Read a file. Given a model's `features`, a table is read as that model needs it."""
    with unwrapped(upload, limits) as (file, form):
        if form == "image":
            raise InvalidInput("this is one image; zip a folder of images per class, and send that", "/file")
        if name := min(options.model_dump().keys() - _OPTIONS_OF.get(form, set()), default=None):
            raise InvalidInput(f"`{name}` doesn't apply to this kind of file; leave it out", f"/options/{name}")
        if labels is not None and form != "arrays":
            raise InvalidInput("only an IDX file takes its labels from another; leave `labels` out", "/labels")
        request = tables.TableRequest(options, limits, features)
        match form:
            case "arrays":
                samples = tidy(arrays.read_arrays(file.path, labels.path if labels else None, limits))
                return describe(samples), samples
            case "images":
                with zipfile.ZipFile(file.path) as archive:
                    return read_images(archive, options, limits)
            case "parquet":
                return tables.read_parquet(file.path, request)
            case "workbook":
                return tables.read_workbook(file.path, request)
        return _read_text(file, request)
