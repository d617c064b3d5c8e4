"""Long lists of numbers, read straight into arrays. A Python float for each would take twice the time and more memory.

This takes only what is plainly right. Whatever else a body holds is left to the usual parser, which has the messages.
"""

import math
from functools import cache
from itertools import accumulate, chain
from operator import mul
from typing import Any, get_args

import numpy as np
import orjson
import simdjson
from pydantic import BaseModel

from schemas.base import MAX_RANK
from schemas.tensors import Array, Tensor

_SHORTEST_ROW = 8  # shorter ones cost more to check than to convert


@cache
def _tensor_fields(model: type[BaseModel]) -> set[str]:
    fields = model.model_fields.items()
    return {name for name, field in fields if Tensor in (field.annotation, *get_args(field.annotation))}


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


def read_long_lists(body: bytes, model: type[BaseModel]) -> dict[str, Any] | None:
    """A body with arrays for its tensors, if it is mostly lists of plain numbers."""
    if not _tensor_fields(model) or body.count(b",", len(body) // 2, len(body) // 2 + 4096) < 64:
        return None
    try:
        document = simdjson.Parser().parse(body)
        if not isinstance(document, simdjson.Object):
            return None
        arrays: dict[str, Array] = {}
        rest: dict[str, Any] = {}
        for name in document:
            match value := document[name]:
                case simdjson.Array() if name in _tensor_fields(model):
                    arrays[name] = _as_array(value)
                case simdjson.Array():
                    rest[name] = value.as_list()
                case _:
                    rest[name] = value.as_dict() if isinstance(value, simdjson.Object) else value
        # simdjson flattens a list among numbers, so every bracket must be accounted for.
        lists = sum(sum(accumulate(array.shape[:-1], mul, initial=1)) for array in arrays.values())
        brackets = np.count_nonzero(np.frombuffer(body, np.uint8) == ord("["))
        is_plain = brackets == lists + orjson.dumps(rest).count(b"[") and len(document) == len(rest | arrays)
    except (ValueError, TypeError, LookupError, RuntimeError):
        return None
    return rest | arrays if is_plain else None
