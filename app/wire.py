"""Bytes to requests, and replies to bytes."""

import gc
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain
from typing import TypeVar

import numpy as np
import orjson
import pybase64
import pydantic_core
from pydantic import BaseModel, ValidationError

from app.errors import invalid_input
from app.long_lists import read_long_lists
from schemas.base import Encoding
from schemas.errors import InvalidInput
from schemas.limits import Limits
from schemas.tensors import Array, Budget, TensorRequest
from services.plots.spreadsheet import csv_parts
from services.plots.views import VIEWS

M = TypeVar("M", bound=BaseModel)
Part = bytes | memoryview

_BYTE_ORDER_MARK = "\ufeff".encode()
_LARGE = 2**18  # bytes of a body, or items of its lists: more than any spec has
_NUMBERS_PER_PART = 2**15
_GAP = b"\0"  # marks where a tensor goes; JSON never holds this byte


def _list_items(body: bytes) -> int:
    """At least how many items the innermost lists hold, from the punctuation alone.

    >>> _list_items(b'{"layer": {"type": "relu"}, "input": [[1, 2], [3, 4]]}')
    4
    """
    return body.count(b",") - (body.count(b":") - body.count(b"{")) + 1


def parse(body: bytes, model: type[M], limits: Limits) -> M:
    """Read a JSON body, in which NaN and Infinity may be bare."""
    if len(body) <= _LARGE:
        return _validate(_decode(body), model, limits)
    if len(body) > 2 * limits.max_numbers and (items := _list_items(body)) > _LARGE:
        limits.check("max_numbers", items)  # counting is far quicker than parsing
    gc.disable()  # it would search millions of new lists for cycles, again and again
    try:
        return _validate(read_long_lists(body, model) or _decode(body), model, limits)
    finally:
        gc.enable()


def _decode(body: bytes) -> object:
    if not body:
        raise InvalidInput("the request has no body; send a JSON object, such as the example in /docs")
    try:
        return pydantic_core.from_json(body.removeprefix(_BYTE_ORDER_MARK), cache_strings="keys")
    except ValueError as error:
        raise InvalidInput(f"the body isn't valid JSON: {error}. Fix it there, and send it as UTF-8") from None


def _validate(data: object, model: type[M], limits: Limits) -> M:
    try:
        return model.model_validate(data, context=Budget(limits))
    except ValidationError as error:
        raise invalid_input(error.errors(include_url=False)) from None


def _base64_parts(array: Array) -> Iterator[bytes]:
    data = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
    yield b'"'
    for start in range(0, len(data), size := 6 * _NUMBERS_PER_PART):  # a multiple of 3, so only the last is padded
        yield pybase64.b64encode(data[start : start + size].data)
    yield b'"'


def _listed(array: Array) -> bytes:
    # Narrow floats are widened first: the shortest digits of a float32 would read back as another float64.
    values = np.ascontiguousarray(array, np.float64 if array.dtype.kind == "f" else array.dtype)
    text = orjson.dumps(values if array.ndim else values[0], option=orjson.OPT_SERIALIZE_NUMPY)
    if b"n" in text:  # orjson writes non-finite numbers as null
        odd = values[~np.isfinite(values)]
        words = np.select([np.isnan(odd), odd > 0], [b'"NaN"', b'"Infinity"'], b'"-Infinity"').tolist()
        text = b"".join(chain.from_iterable(zip(text.split(b"null"), [*words, b""], strict=True)))
    return text


def _list_parts(array: Array) -> Iterator[Part]:
    rows_per_part = _NUMBERS_PER_PART // array[0].size
    for start in range(0, len(array), max(rows_per_part, 1)):
        yield b"," if start else b"["
        if rows_per_part:
            yield memoryview(_listed(array[start : start + rows_per_part]))[1:-1]
        else:
            yield from _list_parts(array[start])
    yield b"]"


def _json_parts(reply: BaseModel, encoding: Encoding) -> Iterable[Part]:
    """Large tensors are written bit by bit: fresh memory for their whole text would take longer than the digits."""
    later: list[Iterator[Part]] = []

    def write(value: object) -> object:
        if isinstance(value, Decimal):
            return orjson.Fragment(str(value))
        assert isinstance(value, np.ndarray)
        if encoding == "base64":
            later.append(_base64_parts(value))
            return {"dtype": value.dtype.name, "shape": value.shape, "base64": orjson.Fragment(_GAP)}
        if value.size <= _NUMBERS_PER_PART:
            return orjson.Fragment(_listed(value))
        later.append(_list_parts(value))
        return orjson.Fragment(_GAP)

    text = orjson.dumps(reply.model_dump(), default=write)
    if not later:
        return [text]
    first, *others = text.split(_GAP)
    return chain(
        [first], chain.from_iterable(chain(parts, [after]) for parts, after in zip(later, others, strict=True))
    )


def reply_parts(request: BaseModel | None, reply: BaseModel | str, file_format: str = "json") -> Iterable[Part]:
    """Write a reply in one of its formats. Tables and plots belong in the pool."""
    if isinstance(reply, str):
        return [reply.encode()]
    if file_format == "json":
        return _json_parts(reply, request.encoding if isinstance(request, TensorRequest) else "list")
    table, draw = VIEWS[type(reply)]
    if file_format == "csv":
        return csv_parts(table(request, reply))
    from services.plots.canvas import render  # here, so that only the pool loads matplotlib

    assert draw is not None
    return [render(lambda canvas: draw(canvas, request, reply), file_format)]


def respond(request: BaseModel | None, reply: BaseModel | str, file_format: str = "json") -> bytes:
    return b"".join(reply_parts(request, reply, file_format))
