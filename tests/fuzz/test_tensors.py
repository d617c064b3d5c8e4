"""Any JSON is either read as exactly the numbers that it holds, or refused."""

import base64
import json
import math
from contextlib import suppress

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from app.wire import parse
from schemas.base import MAX_RANK, Model
from schemas.errors import InvalidInput
from schemas.limits import Limits
from schemas.tensors import Tensor
from tests.fuzz.damage import damaged

LIMITS = Limits(max_numbers=10_000)
WORDS = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
DTYPES = ["float64", "float32", "float16", "bfloat16", "int32", "int64", "uint8"]

numbers = st.floats() | st.integers(-(10**310), 10**310) | st.integers() | st.sampled_from(list(WORDS))
others = st.sampled_from([None, True, False, "", "1", "1_0", "nan", "inf", {}, [], [[]], [1]])
sizes = st.integers(0, 3) | st.sampled_from([-1, 2**31, 2**63, 2**64, 1.5, "2", None, True])


class Body(Model):
    input: Tensor


def read(value):
    with suppress(InvalidInput):
        return parse(json.dumps({"input": value}).encode(), Body, LIMITS).input


def plainly(value):
    """The shape and the numbers, by recursion; None if the value is no tensor."""
    if type(value) is list:
        parts = list(map(plainly, value))
        if None in parts or len({shape for shape, _ in parts}) > 1 or (parts and len(parts[0][0]) == MAX_RANK):
            return None
        return (len(parts), *(parts[0][0] if parts else ())), [number for _, flat in parts for number in flat]
    with suppress(OverflowError, KeyError, TypeError):
        return (), [float(value) if type(value) in (int, float) else WORDS[value]]


@st.composite
def nested(draw):
    cells = draw(st.sampled_from([numbers, st.one_of(*[numbers] * 9, others)]))
    for size in draw(st.lists(st.integers(0, 3), max_size=3)) + [1] * draw(st.sampled_from([0, 0, 13, 15])):
        cells = st.lists(cells, min_size=size, max_size=size)
    return draw(cells)


@given(nested() | st.recursive(numbers | others, st.lists))
def test_lists(value):
    array, expected = read(value), plainly(value)

    assert (array is None) == (expected is None)
    if expected:
        assert array.shape == expected[0]
        np.testing.assert_array_equal(array.ravel(), expected[1])


@given(st.sampled_from(DTYPES), st.lists(st.integers(1, 3), max_size=4), st.data())
def test_any_packed_bytes_are_read_as_torch_reads_them(dtype, shape, data):
    size = math.prod(shape) * getattr(torch, dtype).itemsize
    packed = data.draw(st.binary(min_size=size, max_size=size))

    array = read({"dtype": dtype, "shape": shape, "base64": base64.b64encode(packed).decode()})

    expected = torch.frombuffer(bytearray(packed), dtype=getattr(torch, dtype)).reshape(shape)
    torch.testing.assert_close(torch.from_numpy(array).double(), expected.double(), rtol=0, atol=0, equal_nan=True)


packed_fields = {
    "dtype": st.sampled_from([*DTYPES, "bool", None]),
    "shape": st.lists(sizes, max_size=MAX_RANK + 1) | others,
    "base64": st.text("A/=+\n-é", max_size=12) | others,
}
spaced_fields = {"start": numbers | others, "stop": numbers, "count": sizes}


@given(
    st.fixed_dictionaries(packed_fields)
    | st.fixed_dictionaries(spaced_fields)
    | st.fixed_dictionaries({}, optional=packed_fields | spaced_fields)
)
def test_objects_get_the_shape_that_they_state(value):
    array = read(value)

    assert array is None or list(array.shape) == value.get("shape", [value.get("count")])


BODIES = [
    b'{"input": [[1, -2.5e3], [NaN, "-Infinity"]]}',
    b'{"input": {"dtype": "float16", "shape": [1, 2], "base64": "ADwAQA=="}}',
    b'{"input": {"start": -6, "stop": 6, "count": 121}}',
]
PIECES = [b"[", b"]", b"[" * 300, b'"', b",", b"e999", b"9" * 5000, b"\\ud800", b"\\u0000", b"\xef\xbb\xbf", b"-", b"0"]


@given(damaged(st.sampled_from(BODIES), PIECES))
def test_a_damaged_body_is_accepted_only_if_it_is_still_json(body):
    with suppress(InvalidInput):
        array = parse(body, Body, LIMITS).input

        assert array.size <= LIMITS.max_numbers
        assert "input" in json.loads(body)
