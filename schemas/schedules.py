"""Learning-rate schedules."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypeAliasType

from schemas.base import Count, NonNegative, Notice, Reply, Share, Size, example
from schemas.specs import Spec, spec_union
from schemas.tensors import Calculation, ReplyTensor


class ScheduleSpec(Spec):
    """Sets the rate only, never the momentum. `torch_name` is the class in `torch.optim.lr_scheduler`."""

    unit: Literal["epoch", "step"] = "epoch"
    """What the schedule and its warm-up count in."""
    warmup: Size = 0
    """Units over which the rate rises linearly, update by update, before the schedule starts from its own 0."""
    warmup_start_factor: Share = 0.0


class StepSchedule(ScheduleSpec):
    """Multiplies the rate by `gamma` every `step_size` units."""

    torch_name = "StepLR"
    type: Literal["step"] = "step"
    step_size: Count
    gamma: NonNegative = 0.1


class MultiStepSchedule(ScheduleSpec):
    """Multiplies the rate by `gamma` at each milestone."""

    torch_name = "MultiStepLR"
    type: Literal["multi_step"] = "multi_step"
    milestones: Annotated[list[Size], Field(max_length=10_000)]
    gamma: NonNegative = 0.1


class ExponentialSchedule(ScheduleSpec):
    """Multiplies the rate by `gamma` every unit."""

    torch_name = "ExponentialLR"
    type: Literal["exponential"] = "exponential"
    gamma: NonNegative


class CosineSchedule(ScheduleSpec):
    """Falls along half a cosine to `eta_min` at `T_max`."""

    torch_name = "CosineAnnealingLR"
    type: Literal["cosine"] = "cosine"
    T_max: Count | None = None
    """By default, the run's length after warm-up."""
    eta_min: NonNegative = 0.0


class ConstantSchedule(ScheduleSpec):
    """Flat. With a `factor`, the rate is scaled by it for the first `total_iters` units."""

    torch_name = "ConstantLR"
    type: Literal["constant"] = "constant"
    factor: Share = 1.0
    total_iters: Size | None = None
    """By default, the run's length after warm-up."""


Schedule = TypeAliasType("Schedule", Annotated[ScheduleSpec, spec_union("schedule", ScheduleSpec)])


class ScheduleRequest(Calculation):
    model_config = example(schedule={"type": "cosine", "warmup": 2}, lr=0.1, steps=10)

    schedule: Schedule
    lr: NonNegative
    steps: Size
    steps_per_epoch: Count = 1


class ScheduleEcho(Reply):
    schedule: Schedule


class ScheduleReply(Reply):
    spec: ScheduleEcho
    lr: ReplyTensor
    """`lr[t]` is what update `t` uses, from 0."""
    warnings: list[Notice]
