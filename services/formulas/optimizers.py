"""Optimizers, built the same way for the simulator and the trainer."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import torch

from schemas.base import Notice
from schemas.optimizers import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamaxOptimizer,
    AdamFamilyOptimizer,
    AdamOptimizer,
    AdamwOptimizer,
    LionOptimizer,
    MomentumOptimizer,
    OptimizerSpec,
    RadamOptimizer,
    RmspropOptimizer,
    RpropOptimizer,
    SgdOptimizer,
)
from schemas.schedules import ScheduleSpec

State = dict[str, torch.Tensor]


class _OneBuffer(torch.optim.Optimizer):
    """An optimizer that keeps one buffer per parameter, from zero."""

    buffer: ClassVar[str]

    def __init__(self, parameters: Sequence[torch.Tensor], **settings: Any) -> None:
        super().__init__(parameters, settings)
        for parameter in parameters:
            self.state[parameter][self.buffer] = torch.zeros_like(parameter)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self.update(parameter, parameter.grad, self.state[parameter][self.buffer], group)

    def update(self, w: torch.Tensor, g: torch.Tensor, s: torch.Tensor, group: dict[str, Any]) -> None:
        raise NotImplementedError


class TextbookMomentum(_OneBuffer):
    """s = β·s + (1 − β)·g from s = 0, then w −= lr·s. torch's `dampening` is not the same: its first step differs."""

    buffer = "velocity"

    def update(self, w: torch.Tensor, g: torch.Tensor, s: torch.Tensor, group: dict[str, Any]) -> None:
        s.mul_(group["beta"]).add_(g, alpha=1 - group["beta"])
        w.sub_(s, alpha=group["lr"])


class Lion(_OneBuffer):
    """Chen et al., "Symbolic Discovery of Optimization Algorithms"."""

    buffer = "exp_avg"

    def update(self, w: torch.Tensor, g: torch.Tensor, s: torch.Tensor, group: dict[str, Any]) -> None:
        w.mul_(1 - group["lr"] * group["weight_decay"])
        w.sub_(s.lerp(g, 1 - group["betas"][0]).sign_(), alpha=group["lr"])
        s.lerp_(g, 1 - group["betas"][1])


_OURS = {MomentumOptimizer: TextbookMomentum, LionOptimizer: Lion}


def _can_fuse(spec: OptimizerSpec, parameter: torch.Tensor) -> bool:
    # Fused SGD silently does nothing on half-precision CPU parameters, and fused Adagrad is for the CPU.
    has_kernel = isinstance(spec, SgdOptimizer | AdamOptimizer | AdamwOptimizer) or (
        isinstance(spec, AdagradOptimizer) and parameter.is_cpu
    )
    return has_kernel and parameter.dtype in (torch.float32, torch.float64) and (parameter.is_cpu or parameter.is_cuda)


def build_optimizer(
    spec: OptimizerSpec, parameters: Sequence[torch.Tensor], fuse: bool = True
) -> torch.optim.Optimizer:
    constructor: Any = _OURS.get(type(spec)) or getattr(torch.optim, spec.torch_name)
    fused = {"fused": True} if fuse and _can_fuse(spec, parameters[0]) else {}
    optimizer: torch.optim.Optimizer = constructor(parameters, **spec.arguments(), **fused)
    return optimizer


def count_buffers(spec: OptimizerSpec) -> int:
    """How many tensors the size of a parameter an optimizer keeps for it, found by taking a step."""
    parameter = torch.zeros(2)
    parameter.grad = torch.ones(2)
    optimizer = build_optimizer(spec, [parameter])
    optimizer.step()
    return sum(torch.is_tensor(buffer) and buffer.shape == (2,) for buffer in optimizer.state[parameter].values())


def schedule_warnings(spec: OptimizerSpec, schedule: ScheduleSpec | None) -> list[Notice]:
    if schedule is None or not isinstance(spec, RpropOptimizer):
        return []
    detail = "rprop reads the rate only as its first step size, so the schedule has no effect after that"
    return [Notice(code="schedule_ignored", detail=detail)]


def _adam_kernel(optimizer: torch.optim.Adam) -> Callable[[], None]:
    """The two calls that a step of fused Adam comes down to, once its state is there."""
    (group,) = optimizer.param_groups
    weights, (beta1, beta2) = group["params"], group["betas"]
    states = [optimizer.state[weight] for weight in weights]
    *buffers, steps = (
        [state[name] for state in states if name in state]
        for name in ("exp_avg", "exp_avg_sq", "max_exp_avg_sq", "step")
    )
    settings = {name: group[name] for name in ("amsgrad", "weight_decay", "eps", "maximize")}
    kernel: Any = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
    kernel, ones = partial(kernel, beta1=beta1, beta2=beta2, **settings), list(map(torch.ones_like, steps))

    def step() -> None:
        torch._foreach_add_(steps, ones)
        kernel(weights, [weight.grad for weight in weights], *buffers, steps, lr=group["lr"])

    return step


def bare_step(optimizer: torch.optim.Optimizer) -> Callable[[], Any]:
    """`optimizer.step` without the hooks and checks that cost more than a small update.

    Call it with gradients disabled, and with a gradient on every parameter.
    """
    plain = partial(inspect.unwrap(type(optimizer).step), optimizer)
    if not (isinstance(optimizer, torch.optim.Adam) and optimizer.defaults["fused"]):
        return plain
    kernel = None

    def step() -> None:
        nonlocal kernel
        (kernel or plain)()
        kernel = kernel or _adam_kernel(optimizer)

    return step


def clip_factor(norm: torch.Tensor, max_norm: float) -> torch.Tensor:
    """What `torch.nn.utils.clip_grad_norm_` scales a gradient of this norm by."""
    return (max_norm / (norm + 1e-6)).clamp(max=1)


def _radam_lr(spec: RadamOptimizer, squares: torch.Tensor, lr: float, updates: int) -> torch.Tensor:
    beta = spec.betas[1]
    longest = 2 / (1 - beta) - 1
    length = longest - 2 * updates * beta**updates / (1 - beta**updates)  # of the average that `squares` amounts to
    if length <= 5:
        return torch.full_like(squares, lr)
    rectifier = (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
    return lr * math.sqrt(rectifier * (1 - beta**updates)) / (squares.sqrt() + spec.eps)


def effective_lr(spec: OptimizerSpec, before: State, state: State, lr: float, updates: int) -> torch.Tensor | None:
    """The rate that an adaptive method gave each coordinate in its latest update: the textbook's η/(√s + σ)."""
    match spec:
        case AdagradOptimizer():
            return lr / (1 + (updates - 1) * spec.lr_decay) / (state["sum"].sqrt() + spec.eps)
        case RmspropOptimizer():
            variance = state["square_avg"] - state["grad_avg"] ** 2 if spec.centered else state["square_avg"]
            return lr / (variance.sqrt() + spec.eps)
        case AdadeltaOptimizer():
            return lr * ((before.get("acc_delta", 0) + spec.eps) / (state["square_avg"] + spec.eps)).sqrt()
        case RpropOptimizer():
            return state["step_size"]
        case AdamaxOptimizer():
            return lr / state["exp_inf"]
        case RadamOptimizer():
            return _radam_lr(spec, state["exp_avg_sq"], lr, updates)
        case AdamFamilyOptimizer():
            squares = state.get("max_exp_avg_sq", state["exp_avg_sq"])
            return lr / (squares.sqrt() / math.sqrt(1 - spec.betas[1] ** updates) + spec.eps)
    return None
