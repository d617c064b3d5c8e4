"""From bytes to text."""

import codecs
import re
from dataclasses import dataclass

import chardet

from schemas.base import Notice, brief
from schemas.errors import InvalidInput

UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
ENCODINGS = [*UNICODE, "gb18030", "cp1252"]

_FOREIGN = re.compile(r"[^\0-\x7f][^\0- ,;|/\"]{0,20}")


@dataclass(frozen=True)
class Decoded:
    text: str  # every line ends in a line feed
    encoding: str
    warnings: list[Notice]


def is_legacy(encoding: str) -> bool:
    return not codecs.lookup(encoding).name.startswith("utf")


def guess_encoding(data: bytes, choices: list[str]) -> str | None:
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=choices, no_match_encoding=None)["encoding"]
    return found and found.lower().replace("ascii", "utf-8")


def decode_as(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        before = data[: getattr(error, "start", 0)].decode("latin-1" if "16" not in encoding else encoding, "replace")
        line = before.count("\n") + 1
        reason = f"line {line:,}: {getattr(error, 'reason', error)}"
        way_out = "name its `encoding` or, if it is no text, send a table, an archive of images, NPZ or IDX"
        raise InvalidInput(f"the file is not text in {encoding} ({reason}); {way_out}", "/file") from None
    except (LookupError, ValueError):
        raise InvalidInput(f"{brief(encoding)} is no encoding; use one such as cp1251", "/options/encoding") from None


def guess_warnings(text: str, encoding: str, subject: str = "the file is") -> list[Notice]:
    """Say that a legacy encoding is a guess, and show a word by which a reader can check it."""
    if not is_legacy(encoding) or not (found := _FOREIGN.search(text)):
        return []
    word = re.split(r"[\0- ,;|/\"]", text[max(found.start() - 20, 0) : found.start()])[-1] + found[0]
    detail = (
        f"{subject} not in Unicode, so the encoding {encoding} is a guess. It gives {brief(word)}; if that is wrong, "
        "name the right `encoding`"
    )
    return [Notice(code="guessed_encoding", detail=detail)]


def decode(data: bytes, stated: str | None, remembered: str | None = None) -> Decoded:
    """`remembered` is the encoding of a model's training file. If it is a legacy one, it takes the place of a guess."""
    legacy = remembered if remembered and is_legacy(remembered) else None
    encoding = stated or guess_encoding(data, UNICODE if legacy else ENCODINGS) or legacy or "utf-8"
    text = decode_as(data, encoding)
    if "\0" in text:
        raise InvalidInput("the file holds NUL bytes, so it is damaged or not text; save it again", "/file")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return Decoded(text, encoding, [] if stated or legacy else guess_warnings(text, encoding))
