"""Long lists of numbers, read straight into arrays. A Python float for each would take twice the time and more memory.

This takes only what is plainly right. Whatever else a body holds is left to the usual parser, which has the messages.
"""

import math
from functools import cache
from itertools import accumulate, chain
from operator import mul
from typing import Any

import numpy as np
import orjson
import simdjson
from pydantic import BaseModel

from schemas.base import MAX_RANK
from schemas.tensors import Array, Tensor

_SHORTEST_ROW = 8  # shorter ones cost more to check than to convert
_TENSOR_TYPES: tuple[object, ...] = (Tensor, Tensor | None)


@cache
def _tensor_fields(model: type[BaseModel]) -> set[str]:
    return {name for name, field in model.model_fields.items() if field.annotation in _TENSOR_TYPES}


def _as_array(lists: simdjson.Array) -> Array:
    shape: list[int] = []
    first: Any = lists
    while isinstance(first, simdjson.Array) and len(shape) < MAX_RANK:
        shape.append(len(first))
        first = first[0]
    if shape[-1] < _SHORTEST_ROW and math.prod(shape) > 2**12:
        raise ValueError("short rows")
    level: list[Any] = [lists]
    for size in shape[1:]:
        level = list(chain.from_iterable(level))
        if set(map(type, level)) != {simdjson.Array} or set(map(len, level)) != {size}:
            raise ValueError("ragged")
    return np.frombuffer(lists.as_buffer(of_type="d")).reshape(shape)


def _as_python(value: Any) -> Any:
    if isinstance(value, simdjson.Array):
        return value.as_list()
    return value.as_dict() if isinstance(value, simdjson.Object) else value


def _count_lists(array: Array) -> int:
    """
    >>> _count_lists(np.zeros((2, 3, 4)))
    9
    """
    return sum(accumulate(array.shape[:-1], mul, initial=1))


def _read(body: bytes, tensor_fields: set[str]) -> dict[str, Any]:
    document = simdjson.Parser().parse(body)
    if not isinstance(document, simdjson.Object) or len(set(document)) < len(document):
        raise ValueError("not an object, or one with a name twice")
    fields = {name: document[name] for name in document}
    arrays = {n: _as_array(v) for n, v in fields.items() if n in tensor_fields and isinstance(v, simdjson.Array)}
    rest = {name: _as_python(value) for name, value in fields.items() if name not in arrays}
    # simdjson flattens a list among numbers, so every bracket must be accounted for. An escape could hide one.
    known = sum(map(_count_lists, arrays.values())) + orjson.dumps(rest).count(b"[")
    if b"\\" in body or np.count_nonzero(np.frombuffer(body, np.uint8) == ord("[")) != known:
        raise ValueError("a list among numbers")
    return rest | arrays


def read_long_lists(body: bytes, model: type[BaseModel]) -> dict[str, Any] | None:
    """A body with arrays for its tensors, if it is mostly lists of plain numbers."""
    middle = len(body) // 2
    if not _tensor_fields(model) or body.count(b",", middle, middle + 4096) < 64:
        return None
    try:
        return _read(body, _tensor_fields(model))
    except (ValueError, TypeError, LookupError, RuntimeError, MemoryError):  # it reserves many times the body's size
        return None
