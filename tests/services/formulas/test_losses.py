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


def logs(noise):
    return noise.log_softmax(1)


def signs(noise):
    return noise.sign()


def kl_div(x, target, reduction="batchmean", log_target=False):
    if reduction == "mean":  # the same number, without torch's warning
        return functional.kl_div(x, target, reduction="sum", log_target=log_target) / x.numel()
    return functional.kl_div(x, target, reduction=reduction, log_target=log_target)


def focal(x, y, alpha=0.25, gamma=2, reduction="mean"):
    p = x.sigmoid()
    terms = -(y * p.log() + (1 - y) * (1 - p).log()) * (1 - (p * y + (1 - p) * (1 - y))) ** gamma
    terms = terms * (alpha * y + (1 - alpha) * (1 - y) if alpha >= 0 else 1)
    return terms if reduction == "none" else getattr(terms, reduction)()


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
    "nll": ({"weight": weights, "ignore_index": st.sampled_from([-100, 1])}, functional.nll_loss, logs, classes),
    "multi_margin": (
        {"weight": weights, "p": st.integers(1, 2), "margin": st.floats(0, 3)},
        functional.multi_margin_loss,
        reals,
        classes,
    ),
    "kl_div": (
        {"log_target": st.booleans(), "reduction": reductions | st.just("batchmean")},
        kl_div,
        logs,
        chances,
    ),
    "multilabel_soft_margin": ({"weight": weights}, functional.multilabel_soft_margin_loss, reals, chances),
    "focal": ({"alpha": st.floats(-1, 1), "gamma": st.floats(0, 4)}, focal, reals, chances),
    "soft_margin": ({}, functional.soft_margin_loss, reals, signs),
    "hinge_embedding": ({"margin": st.floats(0, 3)}, functional.hinge_embedding_loss, reals, signs),
    "huber": ({"delta": st.floats(0.1, 3)}, functional.huber_loss, reals, reals),
    "poisson_nll": (
        {"log_input": st.booleans(), "full": st.booleans(), "eps": st.floats(0, 0.1)},
        functional.poisson_nll_loss,
        chances,
        lambda noise: (3 * noise).abs().round(),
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
    assert warning_codes(calculate("losses/evaluate", loss="nll", input=[0.3, 0.7], target=1)) == [
        "input_not_log_probabilities"
    ]
    assert warning_codes(calculate("losses/evaluate", loss="soft_margin", input=[1], target=[0])) == [
        "target_not_signs"
    ]


def test_focal_has_a_finite_gradient_for_a_confident_answer():
    reply = calculate("losses/evaluate", loss={"type": "focal", "gamma": 0.5}, input=[800, -800], target=[1, 1])

    assert_close(reply["gradient"], [0, -0.125])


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
