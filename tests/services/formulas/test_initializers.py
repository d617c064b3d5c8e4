import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import truncnorm
from torch.nn import init

from schemas.errors import InvalidInput
from schemas.initializers import InitializerSpec
from schemas.specs import types_of
from tests.helpers import assert_close, calculate, seeds, specs, warning_codes, without_type

scales = st.floats(0.1, 3)
kaiming = {
    "a": st.floats(0, 3),
    "mode": st.sampled_from(["fan_in", "fan_out"]),
    "nonlinearity": st.sampled_from(["relu", "leaky_relu", "tanh", "linear", "selu"]),
}

ORACLES = {
    "uniform": ({"a": st.floats(-3, 0), "b": scales}, init.uniform_),
    "fan_in_uniform": ({}, lambda weight: init.kaiming_uniform_(weight, a=math.sqrt(5))),  # as nn.Linear starts
    "normal": ({"mean": st.floats(-3, 3), "std": scales}, init.normal_),
    "zeros": ({}, init.zeros_),
    "ones": ({}, init.ones_),
    "constant": ({"val_": st.floats(-3, 3)}, init.constant_),
    "kaiming_normal": (kaiming, init.kaiming_normal_),
    "kaiming_uniform": (kaiming, init.kaiming_uniform_),
    "trunc_normal": (
        {"mean": st.floats(-1, 1), "std": st.floats(0.5, 3), "a": st.floats(-3, 0), "b": scales},
        init.trunc_normal_,
    ),
    "lecun_normal": ({}, lambda weight: init.kaiming_normal_(weight, nonlinearity="linear")),
    "orthogonal": ({"gain": scales}, init.orthogonal_),
    "xavier_normal": ({"gain": scales}, init.xavier_normal_),
    "xavier_uniform": ({"gain": scales}, init.xavier_uniform_),
}


@pytest.mark.parametrize("name", types_of(InitializerSpec))
@given(data=st.data(), shape=st.lists(st.integers(2, 5), min_size=2, max_size=4), seed=seeds)
def test_the_values_are_torchs_for_the_same_seed(name, data, shape, seed):
    parameters, fill = ORACLES[name]
    spec = data.draw(specs(name, **parameters))

    reply = calculate("initializers/sample", initializer=spec, shape=shape, seed=seed, include_values=True)

    torch.manual_seed(seed)
    expected = fill(torch.empty(shape, dtype=torch.float64), **without_type(spec))
    assert_close(reply["values"], expected)
    assert_close(list(reply["observed"].values()), [expected.mean(), expected.std(), expected.min(), expected.max()])
    assert (reply["fan_in"], reply["fan_out"]) == init._calculate_fan_in_and_fan_out(expected)
    assert sum(reply["histogram"]["counts"]) == expected.numel()
    assert len(reply["histogram"]["edges"]) == len(reply["histogram"]["counts"]) + 1


@pytest.mark.parametrize("name", types_of(InitializerSpec))
@given(data=st.data())
def test_a_large_sample_has_the_expected_statistics(name, data):
    reply = calculate("initializers/sample", initializer=data.draw(specs(name, **ORACLES[name][0])), shape=[300, 100])

    expected, observed = reply["expected"], reply["observed"]
    assert observed["mean"] == pytest.approx(expected["mean"], abs=0.03 * expected["std"])
    assert observed["std"] == pytest.approx(expected["std"], rel=0.03)
    assert float(expected["low"]) <= observed["min"] <= observed["max"] <= float(expected["high"])


@pytest.mark.parametrize(("a", "b", "std"), [(-2, 2, 1), (-2, 2, 0.02), (1, 1e9, 1), (-45, -40, 1), (0, 1e-3, 5)])
def test_a_truncated_normal_has_scipys_moments_also_in_far_tails(a, b, std):
    spec = {"type": "trunc_normal", "a": a, "b": b, "std": std}

    reply = calculate("initializers/sample", initializer=spec, shape=[20_000])

    oracle = truncnorm(a / std, b / std, scale=std)
    assert_close([reply["expected"]["mean"], reply["expected"]["std"]], [oracle.mean(), oracle.std()], rtol=1e-4)
    assert reply["observed"]["mean"] == pytest.approx(oracle.mean(), abs=0.03 * oracle.std())


def test_a_vector_has_no_fans():
    assert calculate("initializers/sample", initializer="normal", shape=[5])["fan_in"] is None
    with pytest.raises(InvalidInput) as refusal:
        calculate("initializers/sample", initializer="xavier_normal", shape=[5])
    assert refusal.value.pointer == "/shape"


def test_an_empty_weight_has_no_statistics():
    reply = calculate("initializers/sample", initializer="kaiming_normal", shape=[3, 0], include_values=True)

    assert (reply["values"], reply["observed"]["mean"]) == ([[], [], []], "NaN")


def test_equal_weights_are_flagged():
    assert warning_codes(calculate("initializers/sample", initializer="zeros", shape=[2, 2])) == ["symmetric_weights"]
