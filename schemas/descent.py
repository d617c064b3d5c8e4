"""The optimizer simulator's request and reply."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from schemas.averages import Average
from schemas.base import (
    Count,
    NonNegative,
    Notice,
    Omittable,
    Positive,
    Reply,
    Seed,
    Size,
    example,
    invalid,
)
from schemas.objectives import Objective
from schemas.optimizers import Optimizer
from schemas.schedules import Schedule
from schemas.tensors import Calculation, ReplyTensor, Tensor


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
    """Keeps each nth row, and the last."""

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
