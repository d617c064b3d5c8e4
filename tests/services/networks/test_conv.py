"""Windows against torch really executed: the meta device accepts shapes that the CPU refuses."""

import itertools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from schemas.errors import InvalidInput
from schemas.layers.windows import WindowSpec
from schemas.specs import types_of
from tests.helpers import assert_close, calculate, randn, seeds, specs, warning_codes, without_type


def parameters_of(name):
    axes = int(name[-2])

    def per_axis(low, high):
        return st.integers(low, high) | st.lists(st.integers(low, high), min_size=axes, max_size=axes)

    shared = {"kernel_size_": per_axis(1, 4), "stride": per_axis(1, 3), "padding": per_axis(0, 2)}
    filters = {"out_channels_": st.sampled_from([2, 4]), "dilation": per_axis(1, 2), "groups": st.integers(1, 2)}
    return (
        shared
        | {
            "conv": filters
            | {"bias": st.booleans(), "padding_mode": st.sampled_from(["zeros", "reflect", "replicate", "circular"])},
            "conv_transpose": filters | {"bias": st.booleans(), "output_padding": per_axis(0, 1)},
            "max_pool": {"dilation": per_axis(1, 3), "ceil_mode": st.booleans()},
            "avg_pool": {"ceil_mode": st.booleans(), "count_include_pad": st.booleans()}
            | ({"divisor_override": st.integers(1, 5)} if axes > 1 else {}),
        }[name[:-2]]
    )


@pytest.mark.parametrize("name", types_of(WindowSpec))
@settings(max_examples=settings().max_examples * 2)
@given(data=st.data(), seed=seeds)
def test_shapes_values_and_refusals_match_torch(name, data, seed):
    spec = data.draw(specs(name, **parameters_of(name)))
    shape = [2, 2, *data.draw(st.lists(st.integers(1, 7), min_size=int(name[-2]), max_size=int(name[-2])))]
    x = randn(*shape, seed=seed).requires_grad_()
    arguments = without_type(spec) | ({"in_channels": 2, "dtype": torch.float64} if "conv" in name else {})
    torch.manual_seed(seed)
    try:
        module = getattr(nn, types_of(WindowSpec)[name].torch_name)(**arguments)
        expected = module(x)
        is_valid = expected.numel() > 0 and bool(expected.isfinite().all())  # −inf is a window of padding alone
    except (RuntimeError, ValueError):
        is_valid = False
    if not is_valid:
        with pytest.raises(InvalidInput):
            calculate("conv/shape", layer=spec, input_shape=shape)
        return

    upstream = randn(*expected.shape, seed=1)
    planned = calculate("conv/shape", layer=spec, input_shape=shape)
    reply = calculate("layers/evaluate", layer=spec, input=x, grad_output=upstream, seed=seed)

    expected.backward(upstream)
    assert planned["output_shape"] == list(expected.shape)
    assert planned["parameter_count"] == sum(parameter.numel() for parameter in module.parameters())
    assert_close(reply["output"], expected)
    assert_close(reply["grad_input"], x.grad)
    for weight, parameter in module.named_parameters():
        assert_close(reply["grad_weights"][weight], parameter.grad)
    if "conv" in name and spec.get("padding_mode", "zeros") == "zeros" and x.grad.any():
        last_read = x.grad.nonzero().max(0).values[2:].tolist()
        assert planned["unused"] == [size - 1 - last for size, last in zip(shape[2:], last_read, strict=True)]


def slide(values, kernel, stride, dilation, padding, count):
    """The cells under each window, with None for padding; cells beyond the padding are left out."""
    padded = [None] * padding[0] + values + [None] * padding[1]
    return [padded[i * stride :: dilation][:kernel] for i in range(count)]


def mean(cells, count_padding):
    return sum(cell or 0 for cell in cells) / sum(count_padding or cell is not None for cell in cells)


@pytest.mark.parametrize(
    ("spec", "reduce"),
    [
        ({"type": "max_pool1d"}, lambda cells: max(cell for cell in cells if cell is not None)),
        ({"type": "max_pool1d", "dilation": 2}, lambda cells: max(cell for cell in cells if cell is not None)),
        ({"type": "avg_pool1d"}, lambda cells: mean(cells, True)),
        ({"type": "avg_pool1d", "count_include_pad": False}, lambda cells: mean(cells, False)),
    ],
)
def test_uneven_and_same_pools_match_a_plain_loop(spec, reduce):
    paddings, checked = ["same", [[0, 1]], [[1, 0]], [[1, 2]]], 0
    for size, kernel, stride, padding, ceil_mode in itertools.product([5, 6], [2, 3, 4], [1, 2, 5], paddings, [0, 1]):
        if padding != "same" and max(padding[0]) > kernel // 2:
            continue
        layer = spec | {"kernel_size": kernel, "stride": stride, "padding": padding, "ceil_mode": bool(ceil_mode)}
        values, dilation = (-1 - randn(size, seed=size).abs()).tolist(), spec.get("dilation", 1)
        if padding != "same" and dilation * (kernel - 1) >= size + sum(padding[0]):
            continue

        planned = calculate("conv/shape", layer=layer, input_shape=[1, 1, size])
        output = calculate("layers/evaluate", layer=layer, input=[[values]])["output"][0][0]

        count = math.ceil(size / stride) if padding == "same" else planned["output_shape"][2]
        assert_close(output, [reduce(w) for w in slide(values, kernel, stride, dilation, planned["padding"][0], count)])
        checked += 1
    assert checked > 80


@given(size=st.integers(1, 9), kernel=st.integers(1, 5), stride=st.integers(1, 4), dilation=st.integers(1, 2))
def test_a_transposed_same_is_the_gradient_of_a_same_convolution(size, kernel, stride, dilation):
    layer = {"out_channels": 1, "kernel_size": kernel, "stride": stride, "dilation": dilation, "padding": "same"}
    layer, weights = layer | {"bias": False}, {"weight": randn(1, 1, kernel, seed=0)}
    wide, narrow = randn(1, 1, size * stride, seed=1), randn(1, 1, size, seed=2)

    conv = calculate(
        "layers/evaluate", layer=layer | {"type": "conv1d"}, input=wide, weights=weights, grad_output=narrow
    )
    transposed = calculate("layers/evaluate", layer=layer | {"type": "conv_transpose1d"}, input=narrow, weights=weights)

    assert_close(transposed["output"], conv["grad_input"])


@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_same_with_an_even_kernel_is_torchs(mode):
    x = randn(1, 2, 5, 6, seed=0)
    layer = {"out_channels": 3, "kernel_size": [4, 2], "padding": "same", "padding_mode": mode}

    reply = calculate("layers/evaluate", layer={"type": "conv2d", **layer}, input=x)

    torch.manual_seed(0)
    assert_close(reply["output"], nn.Conv2d(2, **layer, dtype=torch.float64)(x))
    assert reply["weights"].keys() == {"weight", "bias"}


def test_padding_may_differ_by_side_and_by_axis():
    x, weight = randn(1, 1, 4, 4, seed=0), randn(1, 1, 2, 2, seed=1)
    layer = {"type": "conv2d", "out_channels": 1, "kernel_size": 2, "padding": [[0, 2], 1], "bias": False}

    reply = calculate("layers/evaluate", layer=layer, input=x, weights={"weight": weight})

    assert_close(reply["output"], functional.conv2d(functional.pad(x, [1, 1, 0, 2]), weight))


def test_unread_cells_are_explained():
    reply = calculate("conv/shape", layer={"type": "max_pool2d", "kernel_size": 2}, input_shape=[1, 1, 5, 4])

    assert (reply["unused"], warning_codes(reply)) == ([1, 0], ["unused_input"])


@pytest.mark.parametrize(
    ("layer", "shape", "pointer", "words"),
    [
        ({"in_channels": 1}, [1, 3, 8, 8], "/layer/in_channels", "use 3"),
        ({}, [3, 8, 8], "/layer", "add a batch"),
        ({}, [1, 3, 0, 8], "/layer", "only its batch"),
        ({"stride": [1, 2, 3]}, [1, 3, 8, 8], "/layer/stride", "a list of 2"),
        ({"kernel_size": 0}, [1, 3, 8, 8], "/layer/kernel_size", "from 1"),
        ({"padding": "half"}, [1, 3, 8, 8], "/layer/padding", '"same"'),
    ],
)
def test_refusals_name_the_field_and_the_way_out(layer, shape, pointer, words):
    with pytest.raises(InvalidInput, match=words) as refusal:
        calculate(
            "conv/shape", layer={"type": "conv2d", "out_channels": 1, "kernel_size": 3} | layer, input_shape=shape
        )
    assert refusal.value.pointer == pointer
