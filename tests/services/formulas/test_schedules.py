import math
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.optim import lr_scheduler

from schemas.errors import InvalidInput
from schemas.schedules import ScheduleSpec
from schemas.specs import types_of
from tests.helpers import assert_close, calculate, specs, warning_codes, without_type

UNITS = 24
METRICS = [math.sin(1.7 * t) * (1 + t / 9) for t in range(UNITS)]
gammas, shares, lengths = st.floats(0.1, 1.2), st.floats(0.1, 1), st.integers(1, 30)


def one_cycle(optimizer, max_lr=None, total_steps=UNITS, **rest):
    peak = optimizer.defaults["lr"] if max_lr is None else max_lr
    return lr_scheduler.OneCycleLR(optimizer, peak, total_steps, cycle_momentum=False, **rest)


def cyclic(optimizer, base_lr=None, **rest):
    base = optimizer.defaults["lr"] if base_lr is None else base_lr
    return lr_scheduler.CyclicLR(optimizer, base, cycle_momentum=False, **rest)


def stable_then_decay(optimizer, decay_iters, decay_type="cosine", min_lr_ratio=0, total_iters=UNITS):
    def factor(t):
        done = min(max(t - (total_iters - decay_iters), 0) / decay_iters, 1)
        left = {"cosine": (1 + math.cos(math.pi * done)) / 2, "linear": 1 - done, "1-sqrt": 1 - done**0.5}[decay_type]
        return min_lr_ratio + (1 - min_lr_ratio) * left

    return lr_scheduler.LambdaLR(optimizer, factor)


def plateau(optimizer, **given):
    scheduler, metrics = lr_scheduler.ReduceLROnPlateau(optimizer, **given), iter(METRICS)
    return SimpleNamespace(step=lambda: scheduler.step(next(metrics)))


def sequence(optimizer, schedules, milestones):
    parts = [
        lr_scheduler.ExponentialLR(optimizer, 0.9),
        lr_scheduler.LinearLR(optimizer, 1, 0, milestones[1] - milestones[0]),
        lr_scheduler.CosineAnnealingLR(optimizer, UNITS - milestones[1]),
    ]
    return lr_scheduler.SequentialLR(optimizer, parts, milestones)


ORACLES = {
    "linear": (
        {"start_factor": shares, "end_factor": shares, "total_iters": lengths},
        lambda optimizer, **given: lr_scheduler.LinearLR(
            optimizer, **{"start_factor": 1, "end_factor": 0, "total_iters": UNITS} | given
        ),
    ),
    "polynomial": (
        {"power": st.floats(0.3, 3), "total_iters": lengths},
        lambda optimizer, total_iters=UNITS, **rest: lr_scheduler.PolynomialLR(optimizer, total_iters, **rest),
    ),
    "cosine_restarts": (
        {"T_0_": st.integers(1, 9), "T_mult": st.integers(1, 3), "eta_min": st.floats(0, 0.05)},
        lr_scheduler.CosineAnnealingWarmRestarts,
    ),
    "one_cycle": (
        {
            "max_lr": shares,
            "total_steps": st.integers(UNITS, 40),
            "pct_start": st.floats(0.1, 0.45),
            "anneal_strategy": st.sampled_from(["cos", "linear"]),
            "div_factor": st.floats(2, 50),
            "final_div_factor": st.floats(2, 50),
            "three_phase": st.booleans(),
        },
        one_cycle,
    ),
    "cyclic": (
        {
            "max_lr_": st.floats(2, 3),
            "base_lr": shares,
            "step_size_up": st.integers(1, 6),
            "step_size_down": st.integers(0, 6),
            "mode": st.sampled_from(["triangular", "triangular2", "exp_range"]),
            "gamma": gammas,
        },
        cyclic,
    ),
    "inverse_sqrt": (
        {"timescale_": lengths},
        lambda optimizer, timescale: lr_scheduler.LambdaLR(optimizer, lambda t: (1 + t / timescale) ** -0.5),
    ),
    "warmup_stable_decay": (
        {
            "decay_iters_": st.integers(1, 10),
            "decay_type": st.sampled_from(["cosine", "linear", "1-sqrt"]),
            "min_lr_ratio": shares,
            "total_iters": st.integers(10, 30),
        },
        stable_then_decay,
    ),
    "plateau": (
        {
            "mode": st.sampled_from(["min", "max"]),
            "factor": st.floats(0.1, 0.9),
            "patience_": st.integers(0, 3),
            "threshold": st.floats(0, 0.5),
            "threshold_mode": st.sampled_from(["rel", "abs"]),
            "cooldown": st.integers(0, 3),
            "min_lr": st.floats(0, 0.1),
            "eps": st.floats(0, 0.01),
        },
        plateau,
    ),
    "sequential": (
        {
            "schedules_": st.just([{"type": "exponential", "gamma": 0.9}, "linear", "cosine"]),
            "milestones_": st.tuples(st.integers(1, 9), st.integers(10, 20)).map(list),
        },
        sequence,
    ),
    "step": ({"step_size_": lengths, "gamma": gammas}, lr_scheduler.StepLR),
    "multi_step": (
        {"milestones_": st.lists(st.integers(0, 30), max_size=5), "gamma": gammas},
        lr_scheduler.MultiStepLR,
    ),
    "exponential": ({"gamma_": gammas}, lr_scheduler.ExponentialLR),
    "cosine": (
        {"T_max": lengths, "eta_min": st.floats(0, 0.05)},
        lambda optimizer, T_max=UNITS, **rest: lr_scheduler.CosineAnnealingLR(optimizer, T_max, **rest),
    ),
    "constant": (
        {"factor": st.floats(0.1, 1), "total_iters": lengths},
        lambda optimizer, factor=1.0, total_iters=UNITS: lr_scheduler.ConstantLR(optimizer, factor, total_iters),
    ),
}


def stepped(make_scheduler, lr, count):
    """The rates from really stepping a scheduler."""
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=lr)
    scheduler, rates = make_scheduler(optimizer), []
    for _ in range(count):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return rates


@pytest.mark.parametrize("name", types_of(ScheduleSpec))
@given(data=st.data(), lr=st.floats(0.1, 2), per_epoch=st.integers(1, 3), warmup=st.integers(0, 3))
def test_rates_match_torch_after_a_linear_warmup(name, data, lr, per_epoch, warmup):
    parameters, scheduler = ORACLES[name]
    spec = data.draw(specs(name, **parameters))
    warm = {"unit": "epoch", "warmup": warmup, "warmup_start_factor": 0.25}

    body = {"lr": lr, "steps": (warmup + UNITS) * per_epoch, "steps_per_epoch": per_epoch}
    if name == "plateau":
        body["metrics"] = [-9] * warmup + METRICS
    reply = calculate("schedules/simulate", schedule=spec | warm, **body)

    by_epoch = stepped(lambda optimizer: scheduler(optimizer, **without_type(spec)), lr, UNITS)
    rising = [by_epoch[0] * (0.25 + 0.75 * t / (warmup * per_epoch)) for t in range(warmup * per_epoch)]
    assert_close(reply["lr"], rising + [rate for rate in by_epoch for _ in range(per_epoch)], rtol=1e-7)


def test_a_schedule_in_steps_ignores_epochs():
    schedule = {"type": "exponential", "gamma": 0.5, "unit": "step", "warmup": 2}

    reply = calculate("schedules/simulate", schedule=schedule, lr=1, steps=5, steps_per_epoch=100)

    assert reply["lr"] == [0, 0.5, 1, 0.5, 0.25]


def test_inverse_sqrt_takes_its_timescale_from_the_warmup():
    reply = calculate("schedules/simulate", schedule={"type": "inverse_sqrt", "warmup": 4}, lr=1, steps=17)

    assert_close(reply["lr"], [t / 4 if t < 4 else (4 / t) ** 0.5 for t in range(17)])


def test_a_part_of_a_sequence_counts_in_its_own_unit():
    schedule = {"type": "sequential", "schedules": ["constant", {"type": "linear", "unit": "step"}], "milestones": [1]}

    reply = calculate("schedules/simulate", schedule=schedule, lr=1, steps=6, steps_per_epoch=2)

    assert reply["lr"] == [1, 1, 1, 0.75, 0.5, 0.25]


@pytest.mark.parametrize(
    ("body", "pointer"),
    [
        ({"schedule": "plateau", "metrics": [1, 2]}, "/metrics"),
        ({"schedule": "cosine", "metrics": [1]}, "/metrics"),
        ({"schedule": {"type": "warmup_stable_decay", "decay_iters": 9}}, "/schedule/decay_iters"),
        ({"schedule": {"type": "sequential", "schedules": ["cosine"], "milestones": [1]}}, "/schedule/milestones"),
        ({"schedule": {"type": "sequential", "schedules": ["plateau"], "milestones": []}}, "/schedule/schedules/0"),
    ],
)
def test_refusals_point_at_the_field(body, pointer):
    with pytest.raises(InvalidInput) as refusal:
        calculate("schedules/simulate", lr=1, steps=5, **body)
    assert refusal.value.pointer == pointer


def test_a_part_that_is_never_reached_does_no_harm():
    schedule = {"type": "sequential", "schedules": ["constant", {"type": "cosine", "warmup": 2}], "milestones": [10]}

    assert calculate("schedules/simulate", schedule=schedule, lr=1, steps=3)["lr"] == [1, 1, 1]


def test_a_cosine_that_rises_again_is_explained():
    reply = calculate("schedules/simulate", schedule={"type": "cosine", "T_max": 2}, lr=1, steps=5)

    assert warning_codes(reply) == ["cosine_past_t_max"]


def test_a_warmup_as_long_as_the_run_points_to_unit():
    with pytest.raises(InvalidInput, match='"unit": "step"') as refusal:
        calculate("schedules/simulate", schedule={"type": "cosine", "warmup": 100}, lr=1, steps=500, steps_per_epoch=50)
    assert refusal.value.pointer == "/schedule/unit"
