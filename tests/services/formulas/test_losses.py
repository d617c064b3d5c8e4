import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from schemas.errors import InvalidInput
from schemas.losses import LossSpec
from schemas.specs import types_of
from tests.helpers import assert_close, calculate, randn, seeds, specs, warning_codes, without_type

reductions = st.sampled_from(["mean", "sum", "none"])
weights = st.lists(st.floats(0.1, 5), min_size=3, max_size=3)


def reals(noise):
    return 2 * noise


def chances(noise):
    return noise.sigmoid()


def classes(noise):
    return noise.argmax(1)


# Each type's parameters, torch's function, and how to make its input and its target from [4, 3] of noise.
ORACLES = {
    "cross_entropy": (
        {"weight": weights, "label_smoothing": st.floats(0, 1), "ignore_index": st.sampled_from([-100, 1])},
        functional.cross_entropy,
        reals,
        classes,
    ),
    "bce": ({"weight": weights}, functional.binary_cross_entropy, chances, chances),
    "bce_with_logits": (
        {"weight": weights, "pos_weight": weights},
        functional.binary_cross_entropy_with_logits,
        reals,
        chances,
    ),
    "l1": ({}, functional.l1_loss, reals, reals),
    "mse": ({}, functional.mse_loss, reals, reals),
    "smooth_l1": ({"beta": st.floats(0, 3, allow_subnormal=False)}, functional.smooth_l1_loss, reals, reals),
}


@pytest.mark.parametrize("name", types_of(LossSpec))
@given(data=st.data(), seed=seeds)
def test_values_and_gradients_match_torch(name, data, seed):
    parameters, function, make_input, make_target = ORACLES[name]
    spec = data.draw(specs(name, **{"reduction": reductions, **parameters}))
    x, target = make_input(randn(4, 3, seed=seed)).requires_grad_(), make_target(randn(4, 3, seed=seed + 1))

    reply = calculate("losses/evaluate", loss=spec, input=x, target=target)

    arguments = {k: torch.tensor(v, dtype=x.dtype) if isinstance(v, list) else v for k, v in without_type(spec).items()}
    expected = function(x, target, **arguments)
    assert_close(reply["output"], expected)
    assert_close(reply["gradient"], torch.autograd.grad(expected.sum(), x)[0])


@pytest.mark.parametrize(("shape", "target"), [([3], 2), ([3], [2]), ([2, 3, 2], [[0, 1], [2, -100]])])
def test_cross_entropy_takes_one_sample_or_a_map(shape, target):
    x = randn(*shape, seed=0)

    reply = calculate("losses/evaluate", loss="cross_entropy", input=x, target=target)

    assert_close(reply["output"], functional.cross_entropy(x, torch.tensor(target)))


def test_surprises_are_explained():
    ignored = calculate("losses/evaluate", loss="cross_entropy", input=[[1, 2]], target=[-100])
    unnormalized = calculate("losses/evaluate", loss="cross_entropy", input=[1, 2], target=[1, 1])

    assert (ignored["output"], warning_codes(ignored)) == ("NaN", ["all_targets_ignored"])
    assert warning_codes(unnormalized) == ["target_not_probabilities"]


@pytest.mark.parametrize(
    ("loss", "x", "target", "pointer"),
    [
        ("cross_entropy", [[1, 2]], [0.5], "/target"),
        ("cross_entropy", [[1, 2]], ["NaN"], "/target"),
        ("cross_entropy", [[1, 2]], [[0]], "/target"),
        ("cross_entropy", 1, 0, "/input"),
        ({"type": "cross_entropy", "weight": [1]}, [[1, 2]], [0], "/loss/weight"),
        ({"type": "bce_with_logits", "pos_weight": [1, 2, 3]}, [1, 2], [0, 1], "/loss/pos_weight"),
        ("bce", [0.5], [2], "/target"),
        ("l1", [[1, 2]], [1, 2], "/target"),
    ],
)
def test_refusals_point_at_the_field(loss, x, target, pointer):
    with pytest.raises(InvalidInput) as refusal:
        calculate("losses/evaluate", loss=loss, input=x, target=target)
    assert refusal.value.pointer == pointer
