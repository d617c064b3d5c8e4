import itertools
from functools import cache

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.nn import functional

from schemas.errors import InvalidInput
from tests.helpers import calculate, warning_codes


@cache
def torch_output(operation, input_size, kernel_size, stride, padding, dilation, output_padding):
    x, weight = torch.ones(1, 1, input_size), torch.ones(1, 1, kernel_size)
    try:
        if operation == "conv":
            return functional.conv1d(x, weight, None, stride, padding, dilation).shape[2]
        if operation == "conv_transpose":
            return functional.conv_transpose1d(x, weight, None, stride, padding, output_padding, 1, dilation).shape[2]
        pooled = functional.max_pool1d(x, kernel_size, stride, padding, dilation)
    except RuntimeError:
        return 0
    return pooled.shape[2] * bool((pooled == 1).all())


RANGES = {
    "input_size": range(1, 13),
    "kernel_size": range(1, 6),
    "stride": range(1, 4),
    "padding": range(3),
    "dilation": range(1, 3),
    "output_padding": range(2),
}


@pytest.mark.parametrize("operation", ["conv", "conv_transpose", "pool"])
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_the_solutions_are_exactly_those_that_torch_accepts(operation, data):
    ranges = RANGES if operation == "conv_transpose" else RANGES | {"output_padding": [0]}
    truth = {name: data.draw(st.sampled_from(values)) for name, values in ranges.items()}
    assume(outputs := torch_output(operation, **truth))
    unknowns = data.draw(
        st.lists(st.sampled_from([n for n in ranges if len(ranges[n]) > 1]), min_size=1, max_size=2, unique=True)
    )
    known = {name: value for name, value in truth.items() if name not in unknowns}

    reply = calculate("conv/solve", operation=operation, solve_for=unknowns, output_size=outputs, limit=10_000, **known)

    # The derived unknown has no bound, so look for it well past the highest value found.
    bounds = reply["bounds"] | {"input_size": [1, 40]}
    if "input_size" not in unknowns and (
        derived := next((n for n in ("kernel_size", "padding") if n in unknowns), None)
    ):
        bounds[derived][1] += 10
    grid = itertools.product(*(range(bounds[name][0], bounds[name][1] + 1) for name in unknowns))
    expected = [v for v in grid if torch_output(operation, **known, **dict(zip(unknowns, v, strict=True))) == outputs]
    found = [tuple(s[name] for name in unknowns) for s in reply["solutions"] if s["input_size"] <= 40]
    assert found == sorted(expected, key=lambda values: (sum(values), values))
    assert tuple(truth[name] for name in unknowns) in found
    assert reply["total"] == len(reply["solutions"])


def test_the_output_size_can_be_the_unknown():
    reply = calculate(
        "conv/solve", operation="conv", solve_for=["output_size"], input_size=224, kernel_size=7, stride=2, padding=3
    )

    assert [solution["output_size"] for solution in reply["solutions"]] == [112]


def test_a_huge_size_is_solved_completely():
    reply = calculate(
        "conv/solve", operation="conv", solve_for=["input_size"], output_size=10**8, kernel_size=3, stride=2
    )

    assert [solution["input_size"] for solution in reply["solutions"]] == [2 * 10**8 + 1, 2 * 10**8 + 2]


@pytest.mark.parametrize(
    ("operation", "sizes", "simplest"),
    [("conv_transpose", (1, 224), (224, 1, 0)), ("conv", (1024, 4), (1, 256, 0)), ("conv", (4096, 1), (1, 4096, 0))],
)
def test_large_kernels_and_strides_are_found(operation, sizes, simplest):
    unknowns = ["kernel_size", "stride", "padding"]

    reply = calculate("conv/solve", operation=operation, solve_for=unknowns, input_size=sizes[0], output_size=sizes[1])

    first = reply["solutions"][0]
    assert sum(first[name] for name in unknowns) == sum(simplest)
    assert (
        torch_output(operation, **{name: value for name, value in first.items() if name != "output_size"}) == sizes[1]
    )


def test_many_unknowns_narrow_the_search_and_say_so():
    unknowns = ["kernel_size", "stride", "padding", "dilation"]

    reply = calculate("conv/solve", operation="conv", solve_for=unknowns, input_size=224, output_size=112, limit=1)

    assert [reply["solutions"][0][name] for name in unknowns] == [1, 2, 0, 1]
    assert (warning_codes(reply), reply["total"] > 1) == (["search_narrowed"], True)


@pytest.mark.parametrize(
    ("body", "pointer"),
    [
        ({"solve_for": ["stride"], "stride": 2, "kernel_size": 1}, "/stride"),
        ({"solve_for": ["stride"]}, "/kernel_size"),
        ({"solve_for": ["output_padding"], "kernel_size": 1}, "/solve_for"),
    ],
)
def test_refusals_point_at_the_field(body, pointer):
    with pytest.raises(InvalidInput) as refusal:
        calculate("conv/solve", operation="conv", input_size=8, output_size=4, **body)
    assert refusal.value.pointer == pointer
