"""Laying a schedule over a run. The simulators and the trainer all take their rates from here."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from schemas.base import MAX_SIZE, Notice
from schemas.errors import InvalidInput, at
from schemas.limits import Limits
from schemas.schedules import (
    CosineSchedule,
    OneCycleSchedule,
    PlateauSchedule,
    ScheduleEcho,
    ScheduleReply,
    ScheduleRequest,
    ScheduleSpec,
    SequentialSchedule,
    WarmupStableDecaySchedule,
)
from schemas.tensors import Array
from services.formulas.curves import rates_at
from services.formulas.tensors import rounded


@dataclass(frozen=True)
class FittedSchedule:
    """A schedule laid over a run of known length."""

    spec: ScheduleSpec
    updates_per_unit: int
    length: int  # of the run after warm-up, in units
    parts: tuple["FittedSchedule", ...] = ()

    @property
    def watches_metric(self) -> bool:
        return isinstance(self.spec, PlateauSchedule)

    def rates(self, lr: float, updates: Array) -> Array:
        """The rate of each of these updates, which are in order."""
        spec, warmup = self.spec, self.spec.warmup * self.updates_per_unit
        since_warmup = np.maximum(updates - warmup, 0)
        if isinstance(spec, SequentialSchedule):
            starts = np.array([0, *spec.milestones]) * self.updates_per_unit
            pieces = zip(
                self.parts, starts, np.split(since_warmup, np.searchsorted(since_warmup, starts[1:])), strict=True
            )
            rates = np.concatenate([part.rates(lr, piece - start) for part, start, piece in pieces])
        else:
            rates = rates_at(spec, lr, since_warmup // self.updates_per_unit)
        if warmup:
            warming = updates < warmup
            rates[warming] *= spec.warmup_start_factor + (1 - spec.warmup_start_factor) * updates[warming] / warmup
        return rates

    def warnings(self) -> list[Notice]:
        if isinstance(self.spec, CosineSchedule) and self.spec.T_max and self.length > self.spec.T_max + 1:
            detail = (
                f"the cosine runs for {self.length} {self.spec.unit}s but T_max is {self.spec.T_max}, "
                "so the rate rises again, as in torch. Leave T_max out to end at the bottom"
            )
            return [Notice(code="cosine_past_t_max", detail=detail)]
        return [notice for part in self.parts for notice in part.warnings()]


def _updates_per_unit(spec: ScheduleSpec, steps_per_epoch: int) -> int:
    return steps_per_epoch if spec.unit == "epoch" else 1


def _fit_parts(spec: SequentialSchedule, steps: int, steps_per_epoch: int, lr: float | None) -> list[FittedSchedule]:
    starts = [milestone * _updates_per_unit(spec, steps_per_epoch) for milestone in (0, *spec.milestones)]
    parts = []
    for number, (part, (start, stop)) in enumerate(zip(spec.schedules, pairwise([*starts, steps]), strict=True)):
        if "unit" in spec.model_fields_set - part.model_fields_set:
            part = part.model_copy(update={"unit": spec.unit})
        with at("schedules", number):
            if isinstance(part, PlateauSchedule):
                raise InvalidInput("plateau can't be part of a sequence, in torch or here; use it alone")
            parts.append(fit_schedule(part, max(stop - start, 0), steps_per_epoch, lr))
    return parts


def _check_length(spec: ScheduleSpec, length: int) -> None:
    match spec:
        case OneCycleSchedule(total_steps=int(total)) if length > total:
            detail = f"one_cycle ends after {total} {spec.unit}s, but the run has {length}; raise it or leave it out"
            raise InvalidInput(detail, "/total_steps")
        case WarmupStableDecaySchedule(total_iters=int(total)) if spec.decay_iters > total:
            detail = f"a decay of {spec.decay_iters} {spec.unit}s doesn't fit in {total} after warm-up; shorten it"
            raise InvalidInput(detail, "/decay_iters")


def fit_schedule(spec: ScheduleSpec, steps: int, steps_per_epoch: int, lr: float | None) -> FittedSchedule:
    """Fill in the parameters that default to the run's length, and to `lr` if there is only one."""
    updates_per_unit = _updates_per_unit(spec, steps_per_epoch)
    units = -(-steps // updates_per_unit)
    if 0 < units <= spec.warmup:
        way_out = ', or set "unit": "step" if it counts updates' if spec.unit == "epoch" else ", or check its `unit`"
        detail = f"a warm-up of {spec.warmup} {spec.unit}s takes up the whole run of {units}; shorten it{way_out}"
        raise InvalidInput(detail, "/unit")
    length = max(units - spec.warmup, 1)

    defaults: dict[str, Any] = dict.fromkeys(("T_max", "total_iters", "total_steps"), min(length, MAX_SIZE))
    defaults |= {"max_lr": lr, "base_lr": lr, "timescale": spec.warmup or 10_000}
    filled = {name: value for name, value in defaults.items() if getattr(spec, name, 0) is None}
    parts = []
    if isinstance(spec, SequentialSchedule):
        parts = _fit_parts(spec, steps - spec.warmup * updates_per_unit, steps_per_epoch, lr)
        filled["schedules"] = [part.spec for part in parts]
    spec = spec.model_copy(update=filled)
    if steps:  # a part of a sequence may never be reached
        _check_length(spec, length)
    return FittedSchedule(spec, updates_per_unit, length, tuple(parts))


class Rates:
    """One run's rates. Under `plateau` they depend on the metrics observed so far; other schedules ignore those."""

    def __init__(self, schedule: FittedSchedule, lr: float) -> None:
        self._schedule, self.lr = schedule, lr
        self._units_seen, self._bad_units, self._cooldown, self._best = 0, 0, 0, math.inf

    def state_dict(self) -> dict[str, float]:
        counts = {"units_seen": self._units_seen, "bad_units": self._bad_units, "cooldown": self._cooldown}
        return {"lr": self.lr, "best": self._best, **counts}

    def load_state_dict(self, state: dict[str, float]) -> None:
        self.lr, self._best = state["lr"], state["best"]
        self._units_seen, self._bad_units, self._cooldown = (
            int(state[name]) for name in ("units_seen", "bad_units", "cooldown")
        )

    def between(self, start: int, stop: int) -> Array:
        """The rate of each update from `start` up to `stop`."""
        return self._schedule.rates(self.lr, np.arange(start, stop))

    def observe(self, metric: float) -> None:
        """Take in what was measured at the end of a unit."""
        spec = self._schedule.spec
        self._units_seen += 1
        if not isinstance(spec, PlateauSchedule) or self._units_seen <= spec.warmup:
            return
        sign = 1 if spec.mode == "min" else -1  # `_best` is kept as if lower were better
        bar = self._best * (1 - sign * spec.threshold) if spec.threshold_mode == "rel" else self._best - spec.threshold
        if sign * metric < bar:
            self._best, self._bad_units = sign * metric, 0
        else:
            self._bad_units += 1
        if self._cooldown:
            self._cooldown, self._bad_units = self._cooldown - 1, 0
        if self._bad_units > spec.patience:
            self._cooldown, self._bad_units = spec.cooldown, 0
            if self.lr - (lowered := max(self.lr * spec.factor, spec.min_lr)) > spec.eps:
                self.lr = lowered


def _follow_metrics(request: ScheduleRequest, schedule: FittedSchedule) -> Array:
    metrics, needed = request.metrics, max(schedule.spec.warmup + schedule.length - 1, 0)
    if metrics is None or metrics.ndim != 1 or len(metrics) < needed:
        detail = (
            f"plateau needs a list of at least {needed} `metrics`: one after each {schedule.spec.unit} but the last"
        )
        raise InvalidInput(detail, "/metrics")
    rates, by_unit = Rates(schedule, request.lr), [request.lr]
    for metric in metrics[:needed].tolist():
        rates.observe(metric)
        by_unit.append(rates.lr)
    updates = np.arange(request.steps)
    return np.asarray(np.take(by_unit, updates // schedule.updates_per_unit) * schedule.rates(1.0, updates))


def simulate(request: ScheduleRequest, limits: Limits) -> ScheduleReply:
    """Give the rate of every update."""
    limits.check("max_steps", request.steps, "/steps")
    limits.check("max_numbers", request.steps, "/steps")
    if isinstance(request.schedule, SequentialSchedule | PlateauSchedule):
        limits.expect_long_work()
    with at("schedule"):
        schedule = fit_schedule(request.schedule, request.steps, request.steps_per_epoch, request.lr)
    if schedule.watches_metric:
        rates = _follow_metrics(request, schedule)
    elif request.metrics is None:
        rates = schedule.rates(request.lr, np.arange(request.steps))
    else:
        raise InvalidInput(
            f"only plateau reads `metrics`, and this is {schedule.spec.type}; leave them out", "/metrics"
        )
    echo = ScheduleEcho(schedule=schedule.spec)
    return ScheduleReply(spec=echo, lr=rounded(rates, request.dtype), warnings=schedule.warnings())
