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
gammas, lengths = st.floats(0.1, 1.2), st.integers(1, 30)

ORACLES = {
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
    reply = calculate("schedules/simulate", schedule=spec | warm, **body)

    by_epoch = stepped(lambda optimizer: scheduler(optimizer, **without_type(spec)), lr, UNITS)
    rising = [by_epoch[0] * (0.25 + 0.75 * t / (warmup * per_epoch)) for t in range(warmup * per_epoch)]
    assert_close(reply["lr"], rising + [rate for rate in by_epoch for _ in range(per_epoch)], rtol=1e-7)


def test_a_schedule_in_steps_ignores_epochs():
    schedule = {"type": "exponential", "gamma": 0.5, "unit": "step", "warmup": 2}

    reply = calculate("schedules/simulate", schedule=schedule, lr=1, steps=5, steps_per_epoch=100)

    assert reply["lr"] == [0, 0.5, 1, 0.5, 0.25]


def test_a_cosine_that_rises_again_is_explained():
    reply = calculate("schedules/simulate", schedule={"type": "cosine", "T_max": 2}, lr=1, steps=5)

    assert warning_codes(reply) == ["cosine_past_t_max"]


def test_a_warmup_as_long_as_the_run_points_to_unit():
    with pytest.raises(InvalidInput, match='"unit": "step"') as refusal:
        calculate("schedules/simulate", schedule={"type": "cosine", "warmup": 100}, lr=1, steps=500, steps_per_epoch=50)
    assert refusal.value.pointer == "/schedule/unit"
