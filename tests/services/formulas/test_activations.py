import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from schemas.activations import ActivationSpec
from schemas.errors import InvalidInput
from schemas.specs import types_of
from tests.helpers import assert_close, calculate, randn, seeds, specs, warning_codes, without_type

slopes = st.floats(-2, 2)
scales = st.floats(0.2, 3)
dims = st.integers(-2, 1)


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return x / 2 * (1 + torch.tanh((2 / torch.pi) ** 0.5 * (x + 0.044715 * x**3)))
    return x / 2 * (1 + torch.erf(x / 2**0.5))


# Each type's parameters, and its formula written out. Where torch strays from its formula, we follow torch.
ORACLES = {
    "sigmoid": ({}, lambda x: 1 / (1 + (-x).exp())),
    "tanh": ({}, lambda x: (x.exp() - (-x).exp()) / (x.exp() + (-x).exp())),
    "relu": ({}, lambda x: x * (x > 0)),
    "leaky_relu": ({"negative_slope": slopes}, lambda x, negative_slope=0.01: x.where(x > 0, negative_slope * x)),
    "prelu": ({"init": slopes}, lambda x, init=0.25: x.where(x > 0, init * x)),
    "softmax": ({"dim": dims}, lambda x, dim=-1: x.exp() / x.exp().sum(dim, keepdim=True)),
    "log_softmax": ({"dim": dims}, lambda x, dim=-1: x - x.exp().sum(dim, keepdim=True).log()),
    "softmin": ({"dim": dims}, lambda x, dim=-1: (-x).exp() / (-x).exp().sum(dim, keepdim=True)),
    "identity": ({}, lambda x: x),
    "elu": ({"alpha": slopes}, lambda x, alpha=1: x.where(x > 0, alpha * x.expm1())),
    "celu": ({"alpha": scales}, functional.celu),  # in the gradient, torch rounds 1/alpha to float32
    "selu": ({}, lambda x: 1.0507009873554805 * x.where(x > 0, 1.6732632423543772 * x.expm1())),
    "gelu": ({"approximate": st.sampled_from(["none", "tanh"])}, gelu),
    "silu": ({}, lambda x: x / (1 + (-x).exp())),
    "mish": ({}, lambda x: x * x.exp().log1p().tanh()),
    "relu6": ({}, lambda x: x.clamp(0, 6)),
    "hardtanh": (
        {"min_val": st.floats(-3, 0), "max_val": scales},
        lambda x, min_val=-1, max_val=1: x.clamp(min_val, max_val),
    ),
    "hardsigmoid": ({}, functional.hardsigmoid),  # torch rounds its slope of 1/6 to float32
    "hardswish": ({}, lambda x: x * (x / 6 + 0.5).clamp(0, 1)),
    "hardshrink": ({"lambd": scales}, lambda x, lambd=0.5: x * (x.abs() > lambd)),
    "softshrink": ({"lambd": scales}, lambda x, lambd=0.5: x.sign() * (x.abs() - lambd).clamp(min=0)),
    "tanhshrink": ({}, lambda x: x - x.tanh()),
    "softplus": (
        {"beta": scales, "threshold": scales},
        lambda x, beta=1, threshold=20: x.where(beta * x > threshold, (beta * x).exp().log1p() / beta),
    ),
    "softsign": ({}, lambda x: x / (1 + x.abs())),
    "log_sigmoid": ({}, lambda x: -(-x).exp().log1p()),
    "threshold": ({"threshold_": slopes, "value_": slopes}, lambda x, threshold, value: x.where(x > threshold, value)),
}


@pytest.mark.parametrize("name", types_of(ActivationSpec))
@given(data=st.data(), seed=seeds)
def test_values_and_gradients_match_the_formula(name, data, seed):
    parameters, formula = ORACLES[name]
    spec = data.draw(specs(name, **parameters))
    x, upstream = 3 * randn(2, 3, seed=seed), randn(2, 3, seed=seed + 1)

    reply = calculate("activations/evaluate", activation=spec, input=x, grad_output=upstream)

    jacobian = torch.autograd.functional.jacobian(lambda x: formula(x, **without_type(spec)), x).reshape(6, 6)
    assert_close(reply["output"], formula(x, **without_type(spec)))
    assert_close(reply["derivative"], jacobian.diagonal().view(2, 3))
    assert_close(reply["grad_input"], (upstream.view(6) @ jacobian).view(2, 3))


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "softmin"])
def test_the_jacobian_runs_along_dim(name):
    x = randn(3, 2, seed=0)

    reply = calculate("activations/evaluate", activation={"type": name, "dim": 0}, input=x, include_jacobian=True)

    columns = [torch.autograd.functional.jacobian(lambda v: ORACLES[name][1](v), column) for column in x.T]
    assert_close(reply["jacobian"], torch.stack(columns))


def test_saturation_is_explained_but_ordinary_inputs_are_not():
    assert warning_codes(calculate("activations/evaluate", activation="sigmoid", input=[0, -12])) == ["saturation"]
    assert warning_codes(calculate("activations/evaluate", activation="tanh", input=[-3, 3])) == []


def test_an_elementwise_jacobian_is_explained():
    reply = calculate("activations/evaluate", activation="relu", input=[1], include_jacobian=True)

    assert "jacobian" not in reply
    assert warning_codes(reply) == ["diagonal_jacobian"]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_dtype_gives_exactly_torchs_digits(dtype):
    x = randn(20, seed=1)

    reply = calculate("activations/evaluate", activation="sigmoid", input=x, dtype=dtype)

    assert reply["output"] == functional.sigmoid(x.to(getattr(torch, dtype))).tolist()


@pytest.mark.parametrize("name", types_of(ActivationSpec))
@pytest.mark.parametrize("empty", [[], [[], []]])
def test_empty_tensors_are_valid(name, empty):
    spec = {"type": "threshold", "threshold": 0, "value": 0} if name == "threshold" else name

    reply = calculate("activations/evaluate", activation=spec, input=empty)

    assert reply["output"] == reply["derivative"] == empty


@pytest.mark.parametrize(
    ("body", "pointer"),
    [
        ({"activation": {"type": "softmax", "dim": 1}, "input": [1]}, "/activation/dim"),
        ({"activation": {"type": "prelu", "num_parameters": 3}, "input": [[1, 2]]}, "/activation/num_parameters"),
        ({"activation": "relu", "input": [1, 2], "grad_output": [1]}, "/grad_output"),
        (
            {"activation": "softmax", "input": {"start": 0, "stop": 1, "count": 5000}, "include_jacobian": True},
            "/input",
        ),
    ],
)
def test_refusals_point_at_the_field(body, pointer):
    with pytest.raises(InvalidInput) as refusal:
        calculate("activations/evaluate", **body)
    assert refusal.value.pointer == pointer
