"""The optimizer simulator: it races optimizers over an objective, or replays gradients through them."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from schemas.base import Notice
from schemas.descent import OptimizerEcho, OptimizerReply, OptimizerRequest, OptimizerRun
from schemas.errors import InvalidInput, at
from schemas.limits import Limits
from schemas.optimizers import OptimizerSpec
from schemas.schedules import ConstantSchedule
from schemas.tensors import Array
from services.formulas.averages import running_average
from services.formulas.objectives import Surface, build_surface
from services.formulas.optimizers import State, bare_step, build_optimizer, clip_factor, effective_lr, schedule_warnings
from services.formulas.schedules import FittedSchedule, Rates, fit_schedule
from services.formulas.tensors import check_shape, rounded, to_array, to_tensor, torch_refusals

_VALUES_PER_STRETCH = 2**20
_MOST_BUFFERS = 4  # AMSGrad's three and `effective_lr`


@dataclass(frozen=True)
class _Course:
    """What all the optimizers of one request have in common."""

    request: OptimizerRequest
    steps: int
    rows: Array  # the steps that the reply keeps
    surface: Surface | None
    schedule: FittedSchedule

    def gradient(self, step: int, position: Array) -> Array:
        if self.surface is not None:
            return self.surface.gradient(position.T).T
        assert self.request.gradients is not None
        return np.asarray(self.request.gradients[step])


def _count_steps(request: OptimizerRequest) -> int:
    start, gradients = request.start, request.gradients
    if start.ndim not in (1, 2) or not start.size:
        raise InvalidInput(f"this has shape {list(start.shape)}; give [dims], or [starts, dims] for several", "/start")
    if gradients is None:
        return request.steps or 0
    steps = len(gradients) if request.steps is None and gradients.ndim else request.steps or 0
    if gradients.shape != (0,) or steps:  # an empty list can't show its second axis
        check_shape(gradients, [steps, start.shape[-1]], "[steps, dims]", "/gradients")
    return steps


def _lay_course(request: OptimizerRequest, limits: Limits) -> _Course:
    steps, start = _count_steps(request), request.start
    runs, dims = len(request.optimizers), start.shape[-1]
    pointer = "/steps" if request.gradients is None else "/gradients"
    limits.check("max_steps", steps * runs * (start.size // dims), pointer)
    rows = np.unique(np.append(np.arange(0, steps, request.every), steps))
    series = 1 + (request.average is not None) + _MOST_BUFFERS * request.include_state
    limits.check("max_numbers", len(rows) * runs * (series * start.size + start.size // dims + 1), pointer)
    rates = {spec.lr for spec in request.optimizers}
    with at("schedule"):
        schedule = fit_schedule(
            request.schedule or ConstantSchedule(),
            steps,
            request.steps_per_epoch,
            rates.pop() if len(rates) == 1 else None,
        )
        if schedule.watches_metric and (request.objective is None or start.size > dims):
            raise InvalidInput("plateau follows one run's loss, so it needs an `objective` and a single start")
    surface = build_surface(request.objective, dims) if request.objective else None
    return _Course(request, steps, rows, surface, schedule)


class _Descent:
    """One optimizer on its way."""

    def __init__(self, spec: OptimizerSpec, course: _Course) -> None:
        self._spec, self._course, self._request = spec, course, course.request
        self.weights = to_tensor(self._request.start, self._request.dtype).clone()
        self.weights.grad = self._gradient = torch.zeros_like(self.weights)
        # numpy reads and writes a few values several times faster, but has no bfloat16.
        has_views = self.weights.dtype in (torch.float32, torch.float64)
        self._views = (self.weights.numpy(), self._gradient.numpy()) if has_views else None
        self._optimizer = build_optimizer(spec, [self.weights])
        self._update = bare_step(self._optimizer)
        self._generator = torch.Generator().manual_seed(self._request.seed)
        self.states: dict[str, list[Array]] = defaultdict(list)  # at the kept rows

    def _take_gradient(self, step: int, position: Array) -> None:
        request, gradient = self._request, self._gradient
        if self._views:
            self._views[1][...] = self._course.gradient(step - 1, position)
        else:
            gradient.copy_(torch.from_numpy(self._course.gradient(step - 1, position)))
        if request.noise_std:
            noise = torch.randn(gradient.shape, dtype=gradient.dtype, generator=self._generator)
            gradient.add_(noise, alpha=request.noise_std)
        if request.clip_grad_norm:  # start by start, so that one that diverges harms no other
            gradient.mul_(clip_factor(gradient.norm(dim=-1, keepdim=True), request.clip_grad_norm))

    def _state(self) -> State:
        buffers = self._optimizer.state[self.weights].items()
        return {name: buffer.clone() for name, buffer in buffers if name != "step" and buffer is not None}

    def advance(self, step: int, position: Array, lr: float) -> Array:
        """Make update number `step`, from 1, and give the new position."""
        self._take_gradient(step, position)
        records = self._request.include_state and (step % self._request.every == 0 or step == self._course.steps)
        before = self._state() if records else {}
        self._optimizer.param_groups[0]["lr"] = lr
        self._update()
        if records:
            state = self._state()
            if (rate := effective_lr(self._spec, before, state, lr, step)) is not None:
                state["effective_lr"] = rate
            for name, buffer in state.items():
                self.states[name].append(to_array(buffer))
        return self._views[0] if self._views else to_array(self.weights)


class _Record:
    """The rows of one run that the reply keeps. Positions come in a stretch at a time, and the rest are let go."""

    def __init__(self, course: _Course) -> None:
        self._course, self._rows_seen, self._average = course, 0, np.zeros(course.request.start.shape)
        self._series: dict[str, list[Array]] = defaultdict(list)
        self.diverged_at = np.full(course.request.start.shape[:-1], -1)
        self.last_loss = math.nan

    def add(self, positions: Array) -> None:
        course, request, first = self._course, self._course.request, self._rows_seen
        series, finite = {"trajectory": positions}, np.isfinite(positions).all(-1)  # [rows] or [rows, starts]
        if course.surface is not None:
            series["loss"] = rounded(course.surface.value(positions.T).T, request.dtype)
            finite &= np.isfinite(series["loss"])
            self.last_loss = float(series["loss"].flat[-1])
        if request.average is not None:
            series["average"] = running_average(request.average, positions, first, self._average)
            self._average = series["average"][-1]
        self.diverged_at = np.where((self.diverged_at < 0) & ~finite.all(0), first + finite.argmin(0), self.diverged_at)

        self._rows_seen += len(positions)
        kept = course.rows[slice(*np.searchsorted(course.rows, [first, self._rows_seen]))] - first
        for name, values in series.items():
            self._series[name].append(values[kept])

    def series(self) -> dict[str, Any]:
        return {
            name: rounded(np.concatenate(parts), self._course.request.dtype) for name, parts in self._series.items()
        }


@torch.no_grad()
def _run(spec: OptimizerSpec, course: _Course) -> OptimizerRun:
    descent, record = _Descent(spec, course), _Record(course)
    rates, used = Rates(course.schedule, spec.lr), np.empty(course.steps)
    position = to_array(descent.weights).astype(np.float64)
    record.add(position[np.newaxis])
    unit = course.schedule.updates_per_unit if course.schedule.watches_metric else course.steps
    start, longest = 0, max(_VALUES_PER_STRETCH // position.size, 1)
    while start < course.steps:
        stop = min(start + longest, (start // unit + 1) * unit, course.steps)
        used[start:stop], positions = rates.between(start, stop), np.empty((stop - start, *position.shape))
        for row, lr in enumerate(used[start:stop].tolist()):
            positions[row] = descent.advance(start + row + 1, position, lr)
            position = positions[row]
        record.add(positions)
        if stop % unit == 0:
            rates.observe(record.last_loss)
        start = stop

    return OptimizerRun(
        **record.series(),
        lr=used[course.rows[1:] - 1],
        state={name: np.array(buffers) for name, buffers in descent.states.items()}
        if course.request.include_state
        else None,
        diverged_at=np.where(record.diverged_at < 0, np.array(None), record.diverged_at).tolist(),
    )


def simulate(request: OptimizerRequest, limits: Limits) -> OptimizerReply:
    """Run each optimizer from each start."""
    course = _lay_course(request, limits)
    runs, warnings = [], course.schedule.warnings()
    for number, spec in enumerate(request.optimizers):
        with at("optimizers", number), torch_refusals(""):
            runs.append(run := _run(spec, course))
        warnings += schedule_warnings(spec, request.schedule)
        per_start = run.diverged_at if isinstance(run.diverged_at, list) else [run.diverged_at]
        if diverged := [step for step in per_start if step is not None]:
            detail = (
                f"run {number} ({spec.type}) diverged at step {min(diverged)}; lower its `lr` or set `clip_grad_norm`"
            )
            warnings.append(Notice(code="diverged", detail=detail))

    echo = OptimizerEcho(
        optimizers=request.optimizers,
        objective=request.objective,
        schedule=request.schedule and course.schedule.spec,
        average=request.average,
    )
    return OptimizerReply(spec=echo, step=course.rows.tolist(), runs=runs, warnings=warnings)
