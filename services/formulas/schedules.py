"""Learning-rate schedules, in closed form. The simulators and the trainer all take their rates from here."""

from dataclasses import dataclass

import numpy as np

from schemas.base import Notice
from schemas.errors import InvalidInput, at
from schemas.limits import Limits
from schemas.schedules import (
    ConstantSchedule,
    CosineSchedule,
    ExponentialSchedule,
    MultiStepSchedule,
    ScheduleEcho,
    ScheduleReply,
    ScheduleRequest,
    ScheduleSpec,
    StepSchedule,
)
from schemas.tensors import Array
from services.formulas.tensors import rounded

_RUN_LENGTH_FIELDS = ("T_max", "total_iters")


def _rates_at(spec: ScheduleSpec, lr: float, position: Array) -> Array:
    """The rate at each position, counted in the schedule's units from the end of warm-up."""
    rates: Array
    match spec:
        case StepSchedule():
            rates = lr * spec.gamma ** (position // spec.step_size)
        case MultiStepSchedule():
            rates = lr * spec.gamma ** np.searchsorted(sorted(spec.milestones), position, side="right")
        case ExponentialSchedule():
            rates = lr * spec.gamma**position
        case CosineSchedule(T_max=int(length)):
            rates = spec.eta_min + (lr - spec.eta_min) * (1 + np.cos(np.pi * position / length)) / 2
        case ConstantSchedule(total_iters=int(length)):
            rates = np.where(position < length, lr * spec.factor, lr)
        case _:
            raise NotImplementedError(spec.type)
    return rates


@dataclass(frozen=True)
class FittedSchedule:
    """A schedule laid over a run of known length."""

    spec: ScheduleSpec
    updates_per_unit: int
    length: int  # of the run after warm-up, in units

    def rates(self, lr: float, start: int, stop: int) -> Array:
        """The rate of each update from `start` up to `stop`."""
        spec, updates = self.spec, np.arange(start, stop)
        warmup = spec.warmup * self.updates_per_unit
        rates = _rates_at(spec, lr, np.maximum(updates - warmup, 0) // self.updates_per_unit)
        if start < warmup:
            rising = updates[: warmup - start] / warmup
            rates[: len(rising)] *= spec.warmup_start_factor + (1 - spec.warmup_start_factor) * rising
        return rates

    def warnings(self) -> list[Notice]:
        if isinstance(self.spec, CosineSchedule) and self.spec.T_max and self.length > self.spec.T_max + 1:
            detail = (
                f"the run has {self.length} {self.spec.unit}s after warm-up but T_max is {self.spec.T_max}, "
                "so the rate rises again, as in torch. Leave T_max out to end at the bottom"
            )
            return [Notice(code="cosine_past_t_max", detail=detail)]
        return []


def fit_schedule(spec: ScheduleSpec, steps: int, steps_per_epoch: int) -> FittedSchedule:
    """Fill in the parameters that default to the run's length."""
    updates_per_unit = steps_per_epoch if spec.unit == "epoch" else 1
    units = -(-steps // updates_per_unit)
    if spec.warmup and spec.warmup >= units:
        way_out = ', or set "unit": "step" if it counts updates' if spec.unit == "epoch" else ", or check its `unit`"
        raise InvalidInput(
            f"a warm-up of {spec.warmup} {spec.unit}s takes up the whole run of {units}; shorten it{way_out}", "/unit"
        )
    length = max(units - spec.warmup, 1)
    unset = {name: length for name in _RUN_LENGTH_FIELDS if getattr(spec, name, 0) is None}
    return FittedSchedule(spec.model_copy(update=unset), updates_per_unit, length)


def simulate(request: ScheduleRequest, limits: Limits) -> ScheduleReply:
    """Give the rate of every update."""
    limits.check("max_steps", request.steps, "/steps")
    limits.check("max_numbers", request.steps, "/steps")
    with at("schedule"):
        schedule = fit_schedule(request.schedule, request.steps, request.steps_per_epoch)
    rates = rounded(schedule.rates(request.lr, 0, request.steps), request.dtype)
    return ScheduleReply(spec=ScheduleEcho(schedule=schedule.spec), lr=rates, warnings=schedule.warnings())
