"""Files of plain text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import IO, TextIO

import chardet

from schemas.base import brief
from schemas.datasets import Contents, UploadOptions
from schemas.errors import InvalidInput

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
_WORD, _TELLING_LINES = re.compile(rb"[0-9@-\xff]+"), 2000
_PREVIEW_LINES, _PREVIEW_CHARACTERS = 8, 1000


def _telling_words(file: IO[bytes]) -> bytes:
    """The distinct words that aren't ASCII. Among a table's numbers, they would be too few to judge by."""
    lines = islice(filterfalse(bytes.isascii, file), _TELLING_LINES)
    words = filterfalse(bytes.isascii, chain.from_iterable(map(_WORD.findall, lines)))
    return b" ".join(dict.fromkeys(words))


def find_encoding(file: IO[bytes]) -> str:
    head = file.read(4096)
    file.seek(0)
    sample = head if b"\0" in head else _telling_words(file)  # in UTF-16, every character tells
    if (found := chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]) is None:
        raise InvalidInput(
            f"the file starts with {head[:8]!r}, and is not text in UTF-8, UTF-16, GBK or Windows-1252. Name its "
            "`encoding`, or send CSV, TSV, xlsx, Parquet, a zip of images, NPZ or IDX",
            "/file",
        )
    return found.lower()


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Open a file so that every line ends in a line feed."""
    try:
        file = path.open(encoding=encoding)
    except (LookupError, ValueError):
        raise InvalidInput(f"{brief(encoding)} is no encoding; use one such as cp1251", "/options/encoding") from None
    with file:
        try:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
        except UnicodeError as error:
            reason = getattr(error, "reason", error)
            raise InvalidInput(f"the file is not {encoding} ({reason}); name its `encoding`", "/file") from None


def read_corpus(path: Path, options: UploadOptions) -> tuple[Contents, str]:
    with open_text(path, options.encoding) as file:
        text = file.read()
    if "\0" in text or not text.strip():
        found = "holds NUL bytes, so it is not text" if text.strip() else "is empty"
        raise InvalidInput(
            f"the file {found}; send CSV, TSV, xlsx, Parquet, text, a zip of images, NPZ or IDX", "/file"
        )
    lines = text.count("\n") + (not text.endswith("\n"))
    preview: list[list[str | None]] = [[line] for line in text[:_PREVIEW_CHARACTERS].split("\n")[:_PREVIEW_LINES]]
    return Contents(kind="text", rows=lines, characters=len(text), preview=preview, options=options), text
