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
dims = st.integers(-2, 1)

# Each type's parameters, and its formula written out.
ORACLES = {
    "sigmoid": ({}, lambda x: 1 / (1 + (-x).exp())),
    "tanh": ({}, lambda x: (x.exp() - (-x).exp()) / (x.exp() + (-x).exp())),
    "relu": ({}, lambda x: x * (x > 0)),
    "leaky_relu": ({"negative_slope": slopes}, lambda x, negative_slope=0.01: x.where(x > 0, negative_slope * x)),
    "prelu": ({"init": slopes}, lambda x, init=0.25: x.where(x > 0, init * x)),
    "softmax": ({"dim": dims}, lambda x, dim=-1: x.exp() / x.exp().sum(dim, keepdim=True)),
    "identity": ({}, lambda x: x),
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


@pytest.mark.parametrize("name", ["softmax"])
def test_the_jacobian_runs_along_dim(name):
    x = randn(3, 2, seed=0)

    reply = calculate("activations/evaluate", activation={"type": name, "dim": 0}, input=x, include_jacobian=True)

    columns = [torch.autograd.functional.jacobian(lambda v: ORACLES[name][1](v), column) for column in x.T]
    assert_close(reply["jacobian"], torch.stack(columns))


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
