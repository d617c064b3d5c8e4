"""Files of plain text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import charset_normalizer

from schemas.base import brief
from schemas.datasets import Contents, UploadOptions
from schemas.errors import InvalidInput

_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]
_PREVIEW_LINES, _PREVIEW_CHARACTERS = 8, 1000


def find_encoding(data: bytes) -> str:
    found = charset_normalizer.from_bytes(data, steps=32, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if found is None:
        raise InvalidInput(
            f"the file starts with {data[:8]!r}, and is not text in UTF-8, UTF-16, GBK or Windows-1252. Name its "
            "`encoding`, or send CSV, TSV, xlsx, Parquet, a zip of images, NPZ or IDX",
            "/file",
        )
    return "utf_8_sig" if found.encoding == "utf_8" and found.bom else found.encoding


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
