"""Telling what a file is. Its content decides; its name only tells a table of one column from a text."""

import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal

from schemas.base import listed
from schemas.datasets import UploadOptions
from schemas.errors import InvalidInput
from schemas.limits import Limits
from services.readers.archives import COMPRESSIONS, Archive, File, as_damage, open_tar, open_zip, unpacked

Format = Literal["arrays", "documents", "image", "images", "parquet", "text", "workbook"]

TABLE_OPTIONS = {"header", "column_names", "delimiter", "decimal", "day_first", "missing_values", "types"}
_OPTIONS_OF: dict[Format, set[str]] = {
    "documents": {"encoding", "class_level"},
    "images": {"image_size", "encoding", "skip_broken", "label_column", "class_level"},
    "image": {"image_size", "skip_broken"},
    "parquet": TABLE_OPTIONS - {"header", "delimiter"},
    "text": TABLE_OPTIONS | {"kind", "encoding"},
    "workbook": TABLE_OPTIONS - {"delimiter"} | {"sheet"},
}
_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".jpe", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
_IMAGE_SUFFIXES |= {".heic", ".heif", ".pbm", ".pgm", ".ppm"}
_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_UNREAD = {
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!\x1a": "a RAR archive",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"%PDF-": "a PDF",
    b"SQLite format 3": "an SQLite database",
    b"\x89HDF": "HDF5",
    b"ARROW1\0": "Arrow or Feather",
}


@dataclass(frozen=True)
class Opened:
    """A file, unpacked if it was compressed or alone in an archive."""

    format: Format
    file: File
    archive: Archive = field(default_factory=lambda: Archive([]))  # of images or documents

    def check_options(self, options: UploadOptions) -> None:
        if name := min(options.model_dump().keys() - _OPTIONS_OF.get(self.format, set()), default=None):
            raise InvalidInput(f"`{name}` doesn't apply to this kind of file; leave it out", f"/options/{name}")


def is_image(file: File) -> bool:
    return file.suffix in _IMAGE_SUFFIXES


def is_document(file: File) -> bool:
    return file.suffix == ".txt"


def _plain_format(file: File, start: bytes) -> Format:
    if start.startswith((b"\0\0", b"\x93NUMPY")) and not is_image(file):
        return "arrays"
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return "workbook"
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    for signature, what in _UNREAD.items():
        if start.startswith(signature):
            raise InvalidInput(f"this is {what}, which isn't read; send a table as CSV or Parquet, and images in a zip")
    return "image" if start.startswith(_IMAGE_STARTS) or is_image(file) else "text"


def _archive_format(archive: Archive, is_zip: bool) -> Format | None:
    """None if it only wraps one file."""
    names = [file.name for file in archive.files]
    if is_zip and _WORKBOOK_MEMBERS & set(names):
        return "workbook"
    images, documents = sum(map(is_image, archive.files)), sum(map(is_document, archive.files))
    if images > documents / 5:  # each image may have a text beside it, and texts may come with a logo
        return "images"
    if is_zip and any(file.suffix == ".npy" for file in archive.files):
        return "arrays"
    if len(names) == 1:
        return None
    if documents > max(len(names) / 2, 1):
        return "documents"
    raise InvalidInput(
        f"the archive holds no images, only {listed(names) or 'folders'}; pack a folder of images or of .txt files per "
        "class, or send one table"
    )


def _open(file: File, encoding: str | None, limits: Limits, stack: ExitStack, depth: int = 0) -> Opened:
    if depth > 2:
        raise InvalidInput("this is an archive within an archive; send the inner one")
    start = file.read(512)
    for signature, decompress in COMPRESSIONS.items():
        if start.startswith(signature) and (signature != b"BZh" or start[4:10] == b"1AY&SY"):
            stream = stack.enter_context(file.open())
            if signature == b"\x1f\x8b" and len(start) > 4:  # gzip ends with its size, modulo 4 GiB
                stream.seek(-4, 2)
                size = struct.unpack("<I", stream.read())[0]
                stream.seek(0)
                limits.check("max_dataset_bytes", size)
            name = PurePosixPath(file.name).stem if file.suffix in (".gz", ".bz2", ".xz") else file.name
            plain = stack.enter_context(unpacked(name, stack.enter_context(decompress(stream)), limits))
            return _open(plain, encoding, limits, stack, depth + 1)
    if not (is_zip := start.startswith((b"PK\x03\x04", b"PK\x05\x06"))) and start[257:262] != b"ustar":
        return Opened(_plain_format(file, start), file)
    archive = stack.enter_context(open_zip(file, encoding, limits) if is_zip else open_tar(file, encoding))
    if form := _archive_format(archive, is_zip):
        return Opened(form, file, archive)
    with as_damage():
        member = stack.enter_context(archive.files[0].open())
    return _open(
        stack.enter_context(unpacked(archive.files[0].name, member, limits)), encoding, limits, stack, depth + 1
    )


@contextmanager
def opened(file: File, encoding: str | None, limits: Limits, field: str = "file") -> Iterator[Opened]:
    """Open a file of the form field `field`. `encoding` is that of an archive's names, if it has one of its own."""
    with ExitStack() as stack:
        try:
            found = _open(file, encoding, limits, stack)
        except InvalidInput as error:
            error.pointer = error.pointer or f"/{field}"
            raise
        yield found
