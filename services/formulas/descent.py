"""The optimizer simulator: it races optimizers over an objective, or replays gradients through them."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch

from schemas.base import Notice
from schemas.errors import InvalidInput, at
from schemas.limits import Limits
from schemas.optimizers import OptimizerEcho, OptimizerReply, OptimizerRequest, OptimizerRun, OptimizerSpec
from schemas.schedules import ConstantSchedule
from schemas.tensors import Array
from services.formulas.averages import running_average
from services.formulas.objectives import Surface, build_surface
from services.formulas.optimizers import bare_step, build_optimizer, clip_factor, effective_lr
from services.formulas.schedules import FittedSchedule, fit_schedule
from services.formulas.tensors import check_shape, rounded, to_array, to_tensor, torch_refusals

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
    with at("schedule"):
        schedule = fit_schedule(request.schedule or ConstantSchedule(), steps, request.steps_per_epoch)
    surface = build_surface(request.objective, dims) if request.objective else None
    return _Course(request, steps, rows, surface, schedule)


@torch.no_grad()
def _descend(spec: OptimizerSpec, course: _Course, rates: Array) -> tuple[Array, dict[str, Array]]:
    """Every position of one optimizer, and its state at the kept rows."""
    request = course.request
    weights = to_tensor(request.start, request.dtype).clone()
    weights.grad = gradient = torch.zeros_like(weights)
    optimizer = build_optimizer(spec, [weights])
    update, settings = bare_step(optimizer), optimizer.param_groups[0]
    generator = torch.Generator().manual_seed(request.seed)

    trajectory = np.empty((course.steps + 1, *weights.shape))
    trajectory[0] = to_array(weights)
    states = defaultdict(list)
    for step, lr in enumerate(rates.tolist(), start=1):
        gradient.copy_(torch.from_numpy(course.gradient(step - 1, trajectory[step - 1])))
        if request.noise_std:
            gradient.add_(
                torch.randn(gradient.shape, dtype=gradient.dtype, generator=generator), alpha=request.noise_std
            )
        if request.clip_grad_norm:  # start by start, so that one that diverges harms no other
            gradient.mul_(clip_factor(gradient.norm(dim=-1, keepdim=True), request.clip_grad_norm))
        settings["lr"] = lr
        update()
        trajectory[step] = to_array(weights)

        if request.include_state and (step % request.every == 0 or step == course.steps):
            state = optimizer.state[weights]
            for name, buffer in {**state, "effective_lr": effective_lr(spec, state, lr, step)}.items():
                if name != "step" and buffer is not None:
                    states[name].append(to_array(buffer).copy())
    return trajectory, {name: np.array(buffers) for name, buffers in states.items()}


def _first_non_finite(trajectory: Array, loss: Array | None) -> int | list[int | None] | None:
    finite = np.isfinite(trajectory).all(-1)  # [steps + 1] or [steps + 1, starts]
    if loss is not None:
        finite &= np.isfinite(loss)
    per_start = [None if column.all() else int(column.argmin()) for column in np.atleast_2d(finite.T)]
    return per_start if finite.ndim > 1 else per_start[0]


def _run(spec: OptimizerSpec, course: _Course) -> OptimizerRun:
    request, rows, dtype = course.request, course.rows, course.request.dtype
    rates = course.schedule.rates(spec.lr, 0, course.steps)
    trajectory, state = _descend(spec, course, rates)
    loss = course.surface and rounded(course.surface.value(trajectory.T).T, dtype)
    return OptimizerRun(
        trajectory=rounded(trajectory[rows], dtype),
        loss=None if loss is None else loss[rows],
        lr=rates[rows[1:] - 1],
        average=request.average and rounded(running_average(request.average, trajectory)[rows], dtype),
        state=state if request.include_state else None,
        diverged_at=_first_non_finite(trajectory, loss),
    )


def simulate(request: OptimizerRequest, limits: Limits) -> OptimizerReply:
    """Run each optimizer from each start."""
    course = _lay_course(request, limits)
    runs, warnings = [], course.schedule.warnings()
    for number, spec in enumerate(request.optimizers):
        with at("optimizers", number), torch_refusals(""):
            runs.append(run := _run(spec, course))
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
