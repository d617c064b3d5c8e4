"""Zip and tar archives, and compressed files. No member is ever written to disk under its own name."""

import bz2
import gzip
import io
import lzma
import mmap
import posixpath
import struct
import tarfile
import tempfile
import tokenize
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from schemas.base import Notice, brief
from schemas.errors import InvalidInput
from schemas.limits import MIB, Limits
from services.readers.texts import decode_as, guess_encoding, guess_warnings

COMPRESSIONS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}

_DAMAGE = (
    EOFError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    RuntimeError,
    struct.error,
    SyntaxError,
    tarfile.TarError,
    tokenize.TokenError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)
_UTF8_NAME, _UNICODE_NAME_FIELD = 0x800, 0x7075
_SYSTEM_FILES = ("thumbs.db", "desktop.ini")


def _open_binary(path: Path) -> IO[bytes]:
    return path.open("rb")


@dataclass(frozen=True)
class File:
    """A file on disk, or a member of an archive."""

    name: str
    open: Callable[[], IO[bytes]]

    @classmethod
    def at(cls, path: Path, name: str | None = None) -> "File":
        return cls(str(path) if name is None else name, partial(_open_binary, path))

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name.strip()).suffix.lower()

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(size)


@dataclass(frozen=True)
class Archive:
    files: list[File]  # those that a person put in, without what their system added
    encoding: str | None = None  # of the names, if the archive doesn't say
    warnings: list[Notice] = field(default_factory=list)


@contextmanager
def as_damage() -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, 22):  # our disk, not a bad offset in their file
            raise
        raise InvalidInput(f"the file is damaged or cut short ({brief(str(error))}); save and send it again") from error


@contextmanager
def unpacked(name: str, stream: IO[bytes], limits: Limits) -> Iterator[File]:
    """A stream as a temporary file that has no path, so that nothing is left if this process is killed."""
    with tempfile.TemporaryFile() as plain:
        with as_damage():
            while chunk := stream.read(MIB):
                limits.check("max_dataset_bytes", plain.tell() + len(chunk))
                plain.write(chunk)
        plain.flush()

        def reopen() -> IO[bytes]:
            (file := open(plain.fileno(), "rb", closefd=False)).seek(0)  # noqa: SIM115
            return file

        yield File(name, reopen)


def _listing(names: list[str | bytes], openers: list[Callable[[], IO[bytes]]], stated: str | None) -> Archive:
    """Names that are bytes are in the encoding of the machine that made the archive."""
    raw = b"\n".join(name for name in names if isinstance(name, bytes) and not name.isascii())
    encoding = (stated or guess_encoding(raw, ["utf-8", "gb18030", "cp437"]) or "cp437") if raw else "ascii"
    files = []
    for name, opener in zip(names, openers, strict=True):
        path = (decode_as(name, encoding) if isinstance(name, bytes) else name).replace("\\", "/")
        parts = [part for part in PurePosixPath(path).parts if part != ".."]
        is_hidden = any(part.startswith((".", "__MACOSX")) or part.lower() in _SYSTEM_FILES for part in parts)
        if parts and not is_hidden and not path.endswith("/"):
            files.append(File(unicodedata.normalize("NFC", path.removeprefix("./")), opener))
    warnings = [] if stated else guess_warnings(decode_as(raw, encoding), encoding, "the archive's names are")
    return Archive(files, encoding if raw else None, warnings)


def _zip_name(entry: zipfile.ZipInfo) -> str | bytes:
    if entry.flag_bits & _UTF8_NAME:
        return entry.orig_filename.partition("\0")[0]
    raw, extra = entry.orig_filename.encode("cp437"), entry.extra
    while len(extra) >= 4:  # WinRAR adds the name in UTF-8, which zipfile reads only from Python 3.12 on
        kind, size = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_NAME_FIELD and extra[5:9] == struct.pack("<I", zlib.crc32(raw)) and size > 5:
            return extra[9 : 4 + size].decode(errors="replace")
        extra = extra[4 + size :]
    return raw.partition(b"\0")[0]


@contextmanager
def open_zip(file: File, encoding: str | None, limits: Limits) -> Iterator[Archive]:
    with file.open() as stream:
        with as_damage():
            archive = zipfile.ZipFile(stream)
        with archive:
            entries = archive.infolist()
            limits.check("max_dataset_bytes", sum(entry.file_size for entry in entries))
            yield _listing(list(map(_zip_name, entries)), [partial(archive.open, entry) for entry in entries], encoding)


@contextmanager
def open_tar(file: File, encoding: str | None) -> Iterator[Archive]:
    """The tar is mapped into memory, so that several threads can read its members."""
    with file.open() as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        with as_damage(), tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as archive:
            members = archive.getmembers()
            if mapped[archive.offset : archive.offset + tarfile.BLOCKSIZE] != bytes(tarfile.BLOCKSIZE):
                raise EOFError("the tar has no end")
        by_name = {posixpath.normpath(member.name): member for member in members}

        def read(member: tarfile.TarInfo) -> IO[bytes]:
            if not member.isfile():  # a link, which is followed only within the archive
                folder = posixpath.dirname(member.name) if member.issym() else ""
                member = by_name.get(posixpath.normpath(posixpath.join(folder, member.linkname)), member)
            return io.BytesIO(mapped[member.offset_data : member.offset_data + member.size])

        members = [member for member in members if member.isfile() or member.islnk() or member.issym()]
        names: list[str | bytes] = [member.name.encode(errors="surrogateescape") for member in members]
        yield _listing(names, [partial(read, member) for member in members], encoding)
