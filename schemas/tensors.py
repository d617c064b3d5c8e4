"""Tensors on the wire: nested lists, packed bytes or an evenly spaced range. In Python each is a numpy array."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo
from typing_extensions import TypeAliasType

from schemas.base import MAX_RANK, NON_FINITE, Encoding, FloatDtype, Model, Number, Shape, Size, brief, invalid
from schemas.errors import ModelmathError
from schemas.limits import Countable, Limits

Array: TypeAlias = NDArray[Any]


def cells(shape: Sequence[int]) -> int:
    """What a tensor counts against the limit on numbers. An empty one counts too: [10**9, 0] is a billion lists."""
    return math.prod(max(size, 1) for size in shape)


@dataclass
class Budget:
    """The validation context: it counts the numbers of one request before any are allocated, and its layers."""

    limits: Limits
    numbers: int = 0
    layers: int = 0

    def spend(self, shape: Sequence[int]) -> None:
        self.numbers += cells(shape)
        self._check("max_numbers", self.numbers)

    def add_layer(self) -> None:
        self.layers += 1
        self._check("max_layers", self.layers)

    def _check(self, limit: Countable, amount: int) -> None:
        try:
            self.limits.check(limit, amount)
        except ModelmathError as error:
            raise invalid(error.detail) from None


class PackedTensor(Model):
    """A tensor as little-endian bytes in C order."""

    dtype: Literal[FloatDtype, "int32", "int64", "uint8"]
    shape: Shape
    base64: str

    def unpack(self) -> Array:
        import pybase64  # here, so that the training loop needs only torch, numpy and pydantic

        stored = np.dtype("uint16" if self.dtype == "bfloat16" else self.dtype).newbyteorder("<")
        try:
            data = pybase64.b64decode_as_bytearray(self.base64, validate=True)
        except ValueError:
            raise invalid("this isn't base64; use the standard alphabet, padded, on one line", "base64") from None
        if len(data) != (needed := math.prod(self.shape) * stored.itemsize):
            raise invalid(
                f"{self.dtype} of shape {self.shape} takes {needed} bytes, but this holds {len(data)}", "base64"
            )
        array = np.frombuffer(data, stored)
        if self.dtype == "bfloat16":  # numpy has no such type, but it is the upper half of a float32
            array = (array.astype(np.uint32) << 16).view(np.float32)
        return array.reshape(self.shape)


class EvenlySpaced(Model):
    """`count` numbers from `start` to `stop`, both included."""

    start: Annotated[float, Field(ge=-1e300, le=1e300)]
    stop: Annotated[float, Field(ge=-1e300, le=1e300)]
    count: Size


def _place(position: int, shape: Sequence[int]) -> str:
    return "".join(f"[{index}]" for index in np.unravel_index(position, shape)) or "the value"


def _from_lists(value: object, budget: Budget) -> Array:
    # Level by level and without a Python loop; `np.array` alone would swallow null, true and "1_0".
    shape: list[int] = []
    items: list[Any] = [value]
    while items and type(items[0]) is list:
        size = len(items[0])
        if set(map(type, items)) != {list} or set(map(len, items)) != {size}:
            odd = next(i for i, item in enumerate(items) if type(item) is not list or len(item) != size)
            raise invalid(
                f"the lists are ragged: {_place(0, shape)} has length {size}, but {_place(odd, shape)} is "
                f"{brief(items[odd])}. Give every list at one depth the same length"
            )
        if len(shape) == MAX_RANK:
            raise invalid(f"a tensor has at most {MAX_RANK} axes; nest the lists less deeply")
        shape.append(size)
        items = items[0] if len(items) == 1 else list(chain.from_iterable(items))
    budget.spend(shape)

    if not set(map(type, items)) <= {int, float}:
        items = [NON_FINITE.get(item, item) if type(item) is str else item for item in items]
        for position, item in enumerate(items):
            if type(item) is list:
                raise invalid(
                    f"the lists are ragged: {_place(position, shape)} is a list among numbers; nest all alike"
                )
            if type(item) not in (int, float):
                raise invalid(
                    f"{_place(position, shape)} is {brief(item)}; "
                    'a tensor holds only numbers and the strings "NaN", "Infinity" and "-Infinity"'
                )
    array = np.empty(shape)
    try:
        struct.pack_into(f"{len(items)}d", array.reshape(-1).data, 0, *items)  # twice as fast as np.array
    except struct.error:
        raise invalid('a number is too large for float64; write "Infinity" if you mean that') from None
    return array


def _read_tensor(value: object, info: ValidationInfo) -> Array:
    if isinstance(value, np.ndarray):
        if info.context:
            info.context.spend(value.shape)
        return value
    budget = info.context or Budget(Limits())
    if not isinstance(value, dict):
        return _from_lists(value, budget)
    if value.keys() & EvenlySpaced.model_fields.keys():
        spaced = EvenlySpaced.model_validate(value)
        budget.spend([spaced.count])
        return np.linspace(spaced.start, spaced.stop, spaced.count)
    packed = PackedTensor.model_validate(value)
    budget.spend(packed.shape)
    return packed.unpack()


# The true type is recursive, which client generators can't follow; so the lists inside the outer one go undescribed.
NestedNumbers = Number | list[Number | list[Any]]

# Arrays pass through `model_dump` untouched; the app's wire writes them.
_untouched = PlainSerializer(lambda array: array)

Tensor = TypeAliasType(
    "Tensor",
    Annotated[
        Array,
        PlainValidator(_read_tensor, json_schema_input_type=NestedNumbers | PackedTensor | EvenlySpaced),
        _untouched,
    ],
)
ReplyTensor = TypeAliasType(
    "ReplyTensor",
    Annotated[Array, PlainValidator(np.asarray, json_schema_input_type=NestedNumbers | PackedTensor), _untouched],
)


class TensorRequest(Model):
    """A request whose reply holds tensors."""

    encoding: Encoding = "list"
    """`base64` packs every tensor of the reply."""


class Calculation(TensorRequest):
    """A request for a computation on tensors."""

    dtype: FloatDtype = "float64"
    """The precision of the computation."""
