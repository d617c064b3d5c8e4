import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from schemas.averages import AverageSpec
from schemas.specs import types_of
from tests.helpers import assert_close, calculate, randn, seeds, specs, without_type


def ema(series, decay=0.999, start="corrected"):
    value = series[0] if start == "first" else torch.zeros_like(series[0])
    for t, latest in enumerate(series, start=1):
        value = decay * value + (1 - decay) * latest
        yield value / (1 - decay**t) if start == "corrected" else value


ORACLES = {
    "ema": ({"decay": st.floats(0, 0.999), "start": st.sampled_from(["zero", "first", "corrected"])}, ema),
    "mean": ({}, lambda series: (series[: t + 1].mean(0) for t in range(len(series)))),
}


@pytest.mark.parametrize("name", types_of(AverageSpec))
@given(data=st.data(), length=st.integers(1, 40), seed=seeds)
def test_outputs_and_weights_match_the_recurrence(name, data, length, seed):
    parameters, oracle = ORACLES[name]
    spec, series = data.draw(specs(name, **parameters)), randn(length, 2, seed=seed).requires_grad_()

    reply = calculate("averages/simulate", average=spec, input=series)

    expected = torch.stack(list(oracle(series, **without_type(spec))))
    weights = torch.autograd.grad(expected[-1, 0], series)[0][:, 0]
    assert_close(reply["output"], expected)
    assert_close(reply["weights"], weights)
    assert_close(reply["gradient_weights"], [weights[i + 1 :].sum() for i in range(length - 1)])


def test_an_infinite_average_stays_infinite():
    reply = calculate("averages/simulate", average={"type": "ema", "decay": 0.5}, input=["Infinity"] + [1] * 5000)

    assert set(reply["output"]) == {"Infinity"}


def test_an_empty_series_is_valid():
    reply = calculate("averages/simulate", average="mean", input=[])

    assert reply["output"] == reply["weights"] == reply["gradient_weights"] == []
