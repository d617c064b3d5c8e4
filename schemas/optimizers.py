"""Optimizers."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from typing_extensions import TypeAliasType

from schemas.averages import Average
from schemas.base import (
    Count,
    Decay,
    NonNegative,
    Notice,
    Omittable,
    Positive,
    Reply,
    Seed,
    Share,
    Size,
    example,
    invalid,
)
from schemas.objectives import Objective
from schemas.schedules import Schedule
from schemas.specs import Spec, spec_union
from schemas.tensors import Calculation, ReplyTensor, Tensor


class OptimizerSpec(Spec):
    """`torch_name` is the class in `torch.optim` that takes the spec's parameters."""

    lr: NonNegative = 0.001


class SgdOptimizer(OptimizerSpec):
    """w −= lr·g. With `momentum` it is torch's form: b = momentum·b + g from b = g, then w −= lr·b."""

    torch_name = "SGD"
    type: Literal["sgd"] = "sgd"
    momentum: NonNegative = 0.0
    dampening: float = 0.0
    weight_decay: NonNegative = 0.0
    nesterov: bool = False
    maximize: bool = False

    @model_validator(mode="after")
    def _nesterov_needs_momentum(self) -> Self:
        if self.nesterov and (self.momentum == 0 or self.dampening != 0):
            raise invalid("Nesterov needs a `momentum` above 0 and no `dampening`", "nesterov")
        return self


class MomentumOptimizer(OptimizerSpec):
    """The textbook's momentum: s = β·s + (1 − β)·g from s = 0, then w −= lr·s."""

    type: Literal["momentum"] = "momentum"
    beta: Decay = 0.9


class AdagradOptimizer(OptimizerSpec):
    """s += g², then w −= lr·g/(√s + eps)."""

    torch_name = "Adagrad"
    type: Literal["adagrad"] = "adagrad"
    lr: NonNegative = 0.01
    lr_decay: NonNegative = 0.0
    weight_decay: NonNegative = 0.0
    initial_accumulator_value: NonNegative = 0.0
    eps: NonNegative = 1e-10
    maximize: bool = False


class RmspropOptimizer(OptimizerSpec):
    """s = alpha·s + (1 − alpha)·g², then w −= lr·g/(√s + eps)."""

    torch_name = "RMSprop"
    type: Literal["rmsprop"] = "rmsprop"
    lr: NonNegative = 0.01
    alpha: Share = 0.99
    eps: NonNegative = 1e-8
    weight_decay: NonNegative = 0.0
    momentum: NonNegative = 0.0
    centered: bool = False
    maximize: bool = False


class AdamFamilyOptimizer(OptimizerSpec):
    betas: Annotated[list[Decay], Field(min_length=2, max_length=2)] = Field([0.9, 0.999])
    eps: NonNegative = 1e-8
    weight_decay: NonNegative = 0.0
    amsgrad: bool = False
    maximize: bool = False


class AdamOptimizer(AdamFamilyOptimizer):
    """Momentum and RMSprop together, both corrected for starting at zero."""

    torch_name = "Adam"
    type: Literal["adam"] = "adam"
    decoupled_weight_decay: bool = False


class AdamwOptimizer(AdamFamilyOptimizer):
    """Adam whose weight decay shrinks the weights directly instead of joining the gradient."""

    torch_name = "AdamW"
    type: Literal["adamw"] = "adamw"
    weight_decay: NonNegative = 0.01


Optimizer = TypeAliasType("Optimizer", Annotated[OptimizerSpec, spec_union("optimizer", OptimizerSpec)])


class OptimizerRequest(Calculation):
    model_config = example(
        optimizers=["sgd", {"type": "adam", "lr": 0.1}], objective="rosenbrock", start=[-1.5, 2], steps=5
    )

    optimizers: Annotated[list[Optimizer], Field(min_length=1, max_length=1000)]
    start: Tensor
    """[dims], or [starts, dims] for independent runs at once."""
    objective: Objective | None = None
    steps: Size | None = None
    gradients: Tensor | None = None
    """[steps, dims], replayed as given, in place of `objective` and `steps`."""
    schedule: Schedule | None = None
    steps_per_epoch: Count = 1
    average: Average | None = None
    clip_grad_norm: Positive | None = None
    noise_std: NonNegative = 0.0
    """Adds normal noise to each gradient, before clipping. Every optimizer meets the same noise."""
    seed: Seed = 0
    include_state: bool = False
    every: Count = 1
    """Keeps every so-manyth row, and the last."""

    @model_validator(mode="after")
    def _one_source_of_gradients(self) -> Self:
        if (self.objective is None) == (self.gradients is None):
            raise invalid("give either `objective` and `steps`, or `gradients` to replay", "objective")
        if self.objective is not None and self.steps is None:
            raise invalid("say how many `steps` to take on the objective", "steps")
        return self


class OptimizerEcho(Reply):
    optimizers: list[Optimizer]
    objective: Omittable[Objective] = None
    schedule: Omittable[Schedule] = None
    average: Omittable[Average] = None


class OptimizerRun(Reply):
    """Time is the first axis. `trajectory`, `loss` and `average` begin with the start; `lr` and `state` belong to the
    updates that led to the rows after it."""

    trajectory: ReplyTensor
    loss: Omittable[ReplyTensor] = None
    lr: ReplyTensor
    average: Omittable[ReplyTensor] = None
    state: Omittable[dict[str, ReplyTensor]] = None
    """The buffers after each update under torch's names and, for adaptive methods, `effective_lr`."""
    diverged_at: int | list[int | None] | None
    """The first step whose position or loss is not finite; a list for several starts."""


class OptimizerReply(Reply):
    spec: OptimizerEcho
    step: list[int]
    """The number of each row of `trajectory`."""
    runs: list[OptimizerRun]
    warnings: list[Notice]
