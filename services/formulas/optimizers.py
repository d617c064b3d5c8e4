"""Optimizers, built the same way for the simulator and the trainer."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from schemas.optimizers import (
    AdagradOptimizer,
    AdamFamilyOptimizer,
    MomentumOptimizer,
    OptimizerSpec,
    RmspropOptimizer,
    SgdOptimizer,
)

State = dict[str, torch.Tensor]


class TextbookMomentum(torch.optim.Optimizer):
    """s = β·s + (1 − β)·g from s = 0, then w −= lr·s. torch's `dampening` is not the same: its first step differs."""

    def __init__(self, parameters: Sequence[torch.Tensor], lr: float, beta: float) -> None:
        super().__init__(parameters, {"lr": lr, "beta": beta})
        for parameter in parameters:
            self.state[parameter]["velocity"] = torch.zeros_like(parameter)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    velocity = self.state[parameter]["velocity"]
                    velocity.mul_(group["beta"]).add_(parameter.grad, alpha=1 - group["beta"])
                    parameter.sub_(velocity, alpha=group["lr"])


def _can_fuse(spec: OptimizerSpec, parameter: torch.Tensor) -> bool:
    # Fused SGD silently does nothing on half-precision CPU parameters, and fused Adagrad is for the CPU.
    has_kernel = isinstance(spec, SgdOptimizer | AdamFamilyOptimizer) or (
        isinstance(spec, AdagradOptimizer) and parameter.is_cpu
    )
    return has_kernel and parameter.dtype in (torch.float32, torch.float64) and (parameter.is_cpu or parameter.is_cuda)


def build_optimizer(
    spec: OptimizerSpec, parameters: Sequence[torch.Tensor], fuse: bool = True
) -> torch.optim.Optimizer:
    if isinstance(spec, MomentumOptimizer):
        return TextbookMomentum(parameters, spec.lr, spec.beta)
    fused = {"fused": True} if fuse and _can_fuse(spec, parameters[0]) else {}
    optimizer: torch.optim.Optimizer = getattr(torch.optim, spec.torch_name)(parameters, **spec.arguments(), **fused)
    return optimizer


def bare_step(optimizer: torch.optim.Optimizer) -> Callable[[], Any]:
    """`optimizer.step` without the profiler and compiler hooks, which cost more than a small update.

    Call it with gradients disabled.
    """
    return partial(inspect.unwrap(type(optimizer).step), optimizer)


def clip_factor(norm: torch.Tensor, max_norm: float) -> torch.Tensor:
    """What `torch.nn.utils.clip_grad_norm_` scales a gradient of this norm by."""
    return (max_norm / (norm + 1e-6)).clamp(max=1)


def effective_lr(spec: OptimizerSpec, state: State, lr: float, updates: int) -> torch.Tensor | None:
    """The rate that an adaptive method gave each coordinate in its latest update: the textbook's η/(√s + σ)."""
    match spec:
        case AdagradOptimizer():
            return lr / (1 + (updates - 1) * spec.lr_decay) / (state["sum"].sqrt() + spec.eps)
        case RmspropOptimizer():
            variance = state["square_avg"] - state["grad_avg"] ** 2 if spec.centered else state["square_avg"]
            return lr / (variance.sqrt() + spec.eps)
        case AdamFamilyOptimizer():
            squares = state["max_exp_avg_sq" if spec.amsgrad else "exp_avg_sq"]
            return lr / (squares.sqrt() / math.sqrt(1 - spec.betas[1] ** updates) + spec.eps)
    return None
