"""The shape of each schedule, in closed form. Positions count the schedule's units from the end of warm-up."""

import numpy as np

from schemas.schedules import (
    ConstantSchedule,
    CosineRestartsSchedule,
    CosineSchedule,
    CyclicSchedule,
    ExponentialSchedule,
    InverseSqrtSchedule,
    LinearSchedule,
    MultiStepSchedule,
    OneCycleSchedule,
    PlateauSchedule,
    PolynomialSchedule,
    ScheduleSpec,
    StepSchedule,
    WarmupStableDecaySchedule,
)
from schemas.tensors import Array


def _blend(start: float | Array, end: float | Array, progress: Array, shape: str) -> Array:
    if shape == "linear":
        return np.asarray(start + (end - start) * progress)
    left = 1 - np.sqrt(progress) if shape == "1-sqrt" else (1 + np.cos(np.pi * progress)) / 2
    return np.asarray(end + (start - end) * left)


def _cosine_restarts(spec: CosineRestartsSchedule, lr: float, position: Array) -> Array:
    if spec.T_mult == 1:
        return _blend(lr, spec.eta_min, position % spec.T_0 / spec.T_0, "cosine")
    periods = [float(spec.T_0)]
    while sum(periods) <= position.max(initial=0):
        periods.append(periods[-1] * spec.T_mult)
    ends = np.cumsum(periods)
    period = np.searchsorted(ends, position, side="right")
    return _blend(lr, spec.eta_min, 1 - (ends[period] - position) / np.take(periods, period), "cosine")


def _one_cycle(spec: OneCycleSchedule, peak: float, length: int, position: Array) -> Array:
    first, rise = peak / spec.div_factor, spec.pct_start * length - 1
    corners = [
        (0, first),
        (rise, peak),
        *[(2 * rise, first)] * spec.three_phase,
        (length - 1, first / spec.final_div_factor),
    ]
    times, rates = np.array(corners).T
    phase = np.full(len(position), len(corners) - 2)
    for earlier in reversed(range(len(corners) - 2)):  # the first phase that reaches this far, as in torch
        phase[position <= times[earlier + 1]] = earlier
    duration = np.diff(times)[phase]
    progress = np.divide(position - times[phase], duration, out=np.ones(len(position)), where=duration != 0)
    return _blend(rates[phase], rates[phase + 1], progress, spec.anneal_strategy)


def _cyclic(spec: CyclicSchedule, base: float, position: Array) -> Array:
    up = spec.step_size_up
    down = up if spec.step_size_down is None else spec.step_size_down
    cycle, within = np.divmod(position, up + down)
    height = np.where(within <= up, within / up, (up + down - within) / max(down, 1))
    if spec.mode != "triangular":
        height *= 0.5**cycle if spec.mode == "triangular2" else spec.gamma**position
    return base + (spec.max_lr - base) * height


def rates_at(spec: ScheduleSpec, lr: float, position: Array) -> Array:
    """The rate at each position, for a schedule whose lengths are filled in."""
    rates: Array
    match spec:
        case StepSchedule():
            rates = lr * spec.gamma ** (position // spec.step_size)
        case MultiStepSchedule():
            rates = lr * spec.gamma ** np.searchsorted(sorted(spec.milestones), position, side="right")
        case ExponentialSchedule():
            rates = lr * spec.gamma**position
        case CosineSchedule(T_max=int(length)):
            rates = _blend(lr, spec.eta_min, position / length, "cosine")
        case ConstantSchedule(total_iters=int(length)):
            rates = np.where(position < length, lr * spec.factor, lr)
        case LinearSchedule(total_iters=int(length)):
            rates = lr * _blend(spec.start_factor, spec.end_factor, np.minimum(position / length, 1), "linear")
        case PolynomialSchedule(total_iters=int(length)):
            rates = lr * (1 - np.minimum(position / length, 1)) ** spec.power
        case CosineRestartsSchedule():
            rates = _cosine_restarts(spec, lr, position)
        case OneCycleSchedule(total_steps=int(length)):
            rates = _one_cycle(spec, lr if spec.max_lr is None else spec.max_lr, length, position)
        case CyclicSchedule():
            rates = _cyclic(spec, lr if spec.base_lr is None else spec.base_lr, position)
        case InverseSqrtSchedule(timescale=int(timescale)):
            rates = lr * np.sqrt(timescale / (timescale + position))
        case WarmupStableDecaySchedule(total_iters=int(length)):
            progress = np.clip((position - (length - spec.decay_iters)) / spec.decay_iters, 0, 1)
            rates = lr * _blend(1, spec.min_lr_ratio, progress, spec.decay_type)
        case PlateauSchedule():  # flat: its cuts come from metrics, as a lower `lr`
            rates = np.full(len(position), lr)
        case _:
            raise NotImplementedError(spec.type)
    return rates
