"""The quick reader of long lists gives what Python's `json` gives, or leaves the body alone."""

import json
import sys

import numpy as np
import pytest

from app.long_lists import read_long_lists
from app.wire import parse
from schemas.errors import InvalidInput
from schemas.limits import Limits
from schemas.losses import LossRequest
from schemas.networks import LayerRequest
from services.processes import cap_memory

ROW = [0.1 * i for i in range(60_000)]


def body(**fields):
    return json.dumps({"loss": {"type": "cross_entropy", "weight": [1, 2.5]}, "target": [1]} | fields).encode()


@pytest.mark.parametrize("shape", [[5000], [1, 5000], [100, 50], [2, 3, 100, 9]])
def test_plain_numbers_come_out_exactly(shape):
    random = np.random.default_rng(0)
    numbers = (random.normal(size=shape) * 10.0 ** random.integers(-320, 300, shape)).astype(object)
    numbers.flat[:3] = [7, -(2**63), 2**53 + 1]
    sent = body(input=numbers.tolist(), note="[[")

    found, expected = read_long_lists(sent, LossRequest), json.loads(sent)

    for name in ("input", "target"):
        np.testing.assert_array_equal(found.pop(name), np.array(expected.pop(name), float), strict=True)
    assert found == expected


@pytest.mark.parametrize(
    ("tensor", "words"),
    [
        *(([*ROW, odd], r"\[60000\] is") for odd in (None, True, "1", {}, [1], [])),
        ([*ROW, [1, 2], []], "ragged"),
        ([ROW, ROW[1:], [*ROW, 1]], "ragged"),
        ([ROW, 1], "ragged"),
        ([*ROW, 10**400], "too large"),
    ],
    ids=range(10),
)
def test_a_fault_in_a_long_list_is_named_as_in_a_short_one(tensor, words):
    with pytest.raises(InvalidInput, match=words):
        parse(body(input=tensor), LossRequest, Limits())


@pytest.mark.parametrize("odd", [float("nan"), "-Infinity", 2**70])
def test_other_numbers_are_read_the_usual_way(odd):
    np.testing.assert_array_equal(parse(body(input=[*ROW, odd]), LossRequest, Limits()).input, [*ROW, float(odd)])


def test_the_last_of_two_fields_of_one_name_counts():
    sent = body(input=ROW)[:-1] + b', "input": 5}'

    assert parse(sent, LossRequest, Limits()).input == 5


def test_long_lists_count_against_the_limit():
    with pytest.raises(InvalidInput, match="MAX_NUMBERS"):
        parse(body(input=ROW), LossRequest, Limits(max_numbers=len(ROW)))


def test_an_escaped_bracket_does_not_stand_in_for_a_list_among_numbers():
    sent = body(input=[*ROW, [1]], note="?").replace(b"?", rb"\u005b")

    assert read_long_lists(sent, LossRequest) is None


def test_a_list_in_place_of_named_tensors_is_shown_as_it_was_sent():
    with pytest.raises(InvalidInput, match=r"but got \[0.0, 0.1"):
        parse(json.dumps({"layer": "relu", "input": 1, "weights": ROW}).encode(), LayerRequest, Limits())


@pytest.mark.skipif(sys.platform != "linux", reason="memory is capped on Linux only")
def test_a_body_that_only_the_usual_parser_has_room_for_is_read():
    sent = body(input=ROW).center(2**25)

    with cap_memory(2**26):
        assert parse(sent, LossRequest, Limits()).input.tolist() == ROW
