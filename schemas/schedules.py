"""Learning-rate schedules."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from typing_extensions import TypeAliasType

from schemas.base import Count, Decay, NonNegative, Notice, Positive, Reply, Share, Size, example, invalid
from schemas.specs import Guide, Spec, spec_union
from schemas.tensors import Calculation, ReplyTensor, Tensor

Unit = Literal["epoch", "step"]


class ScheduleSpec(Spec):
    """Sets the rate only, never the momentum. `torch_name` is the class in `torch.optim.lr_scheduler`."""

    unit: Unit = "epoch"
    """What the schedule and its warm-up count in."""
    warmup: Size = 0
    """Units over which the rate rises linearly, update by update, before the schedule starts from its own 0."""
    warmup_start_factor: Share = 0.0


class StepSchedule(ScheduleSpec):
    """Multiplies the rate by `gamma` every `step_size` units."""

    guide = Guide(
        formula=r"\eta\,\gamma^{\lfloor t / s \rfloor}",
        use="For a few sharp drops at even intervals.",
        pitfalls=["With the default `gamma` of 0.1, three drops leave too little to learn with."],
        example={"step_size": 4, "gamma": 0.5},
    )
    torch_name = "StepLR"
    type: Literal["step"] = "step"
    step_size: Count
    gamma: NonNegative = 0.1


class MultiStepSchedule(ScheduleSpec):
    """Multiplies the rate by `gamma` at each milestone."""

    guide = Guide(
        formula=r"\eta\,\gamma^{\,|\{m : m \le t\}|}",
        use="To follow a published recipe, such as drops at epochs 30, 60 and 80.",
        pitfalls=["Milestones don't move when you change the number of epochs."],
        example={"milestones": [6, 9]},
    )
    torch_name = "MultiStepLR"
    type: Literal["multi_step"] = "multi_step"
    milestones: Annotated[list[Size], Field(max_length=10_000)]
    gamma: NonNegative = 0.1


class ExponentialSchedule(ScheduleSpec):
    """Multiplies the rate by `gamma` every unit."""

    guide = Guide(
        formula=r"\eta\,\gamma^t",
        use="For a smooth decay when the length of the run is open.",
        pitfalls=["Counted in steps it is gone at once: 0.99 leaves 0.004% after 1,000."],
        example={"gamma": 0.9},
    )
    torch_name = "ExponentialLR"
    type: Literal["exponential"] = "exponential"
    gamma: NonNegative


class CosineSchedule(ScheduleSpec):
    """Falls along half a cosine to `eta_min` at `T_max`."""

    guide = Guide(
        formula=r"\eta_{min} + \frac{\eta - \eta_{min}}{2} \left(1 + \cos \frac{\pi t}{T}\right)",
        use="A good default when the length of the run is known.",
        pitfalls=["Past `T_max` it rises again.", "Stopping early misses the low rates, where much of the gain is."],
    )
    torch_name = "CosineAnnealingLR"
    type: Literal["cosine"] = "cosine"
    T_max: Count | None = None
    """By default, the run's length after warm-up."""
    eta_min: NonNegative = 0.0


class ConstantSchedule(ScheduleSpec):
    """Flat. With a `factor`, the rate is scaled by it for the first `total_iters` units."""

    guide = Guide(
        formula=r"\eta",
        use="As a baseline, or after a warm-up when the length of the run is open.",
        pitfalls=["The weights keep jittering at the end. Lower the rate or average them."],
    )
    torch_name = "ConstantLR"
    type: Literal["constant"] = "constant"
    factor: Share = 1.0
    total_iters: Size | None = None
    """By default, the run's length after warm-up."""


class LinearSchedule(ScheduleSpec):
    """Moves in a straight line from `start_factor` to `end_factor` times the rate, and stays there."""

    guide = Guide(
        formula=r"\eta \left(f_0 + (f_1 - f_0) \min(t / T,\ 1)\right)",
        use="For fine-tuning, after a warm-up. It often does as well as a cosine.",
        pitfalls=["torch's `LinearLR` rises from a third by default; this one falls from 1 to 0."],
    )
    torch_name = "LinearLR"
    type: Literal["linear"] = "linear"
    start_factor: Share = 1.0
    end_factor: Share = 0.0
    total_iters: Count | None = None
    """By default, the run's length after warm-up."""


class PolynomialSchedule(ScheduleSpec):
    """Falls to 0 at `total_iters` as a power of the share that is left."""

    guide = Guide(
        formula=r"\eta \left(1 - \min(t / T,\ 1)\right)^p",
        use="With a `power` of 0.9, the custom in segmentation.",
        pitfalls=["From `total_iters` on the rate is 0, and nothing more is learned."],
        example={"power": 0.9},
    )
    torch_name = "PolynomialLR"
    type: Literal["polynomial"] = "polynomial"
    power: NonNegative = 1.0
    total_iters: Count | None = None
    """By default, the run's length after warm-up."""


class CosineRestartsSchedule(ScheduleSpec):
    """Falls along half a cosine, jumps back up, and repeats; each period is `T_mult` times the one before."""

    guide = Guide(
        formula=r"\eta_{min} + \frac{\eta - \eta_{min}}{2} \left(1 + \cos \frac{\pi\,t_{cur}}{T_i}\right)",
        use="To get a finished model at the end of every period.",
        pitfalls=["The loss jumps at each restart, so end the run just before one."],
        example={"T_0": 4, "T_mult": 2},
    )
    torch_name = "CosineAnnealingWarmRestarts"
    type: Literal["cosine_restarts"] = "cosine_restarts"
    T_0: Count
    T_mult: Count = 1
    eta_min: NonNegative = 0.0


class OneCycleSchedule(ScheduleSpec):
    """Rises from `max_lr`/`div_factor` to `max_lr`, then falls to `final_div_factor` times below its start."""

    guide = Guide(
        formula=r"\frac{\eta_{max}}{d} \nearrow \eta_{max} \searrow \frac{\eta_{max}}{d \cdot d_{final}}",
        use="To get the most from a short run of fixed length.",
        pitfalls=[
            "It can't run past `total_steps`.",
            "torch's also cycles the momentum; here a schedule sets only the rate.",
        ],
    )
    torch_name = "OneCycleLR"
    type: Literal["one_cycle"] = "one_cycle"
    unit: Unit = "step"
    max_lr: NonNegative | None = None
    """By default, `lr`."""
    total_steps: Count | None = None
    """By default, the run's length after warm-up."""
    pct_start: Share = 0.3
    anneal_strategy: Literal["cos", "linear"] = "cos"
    div_factor: Positive = 25.0
    final_div_factor: Positive = 1e4
    three_phase: bool = False


class CyclicSchedule(ScheduleSpec):
    """Zigzags between `base_lr` and `max_lr`."""

    guide = Guide(
        formula=r"\eta_{base} + (\eta_{max} - \eta_{base}) \cdot \operatorname{triangle}(t) \cdot "
        r"\operatorname{scale}(t)",
        use="When you know a range of good rates but not the best one.",
        pitfalls=[
            "The default half-cycle of 2,000 steps is longer than many small runs.",
            "torch's also cycles the momentum; here a schedule sets only the rate.",
        ],
        example={"max_lr": 0.5, "step_size_up": 3},
    )
    torch_name = "CyclicLR"
    type: Literal["cyclic"] = "cyclic"
    unit: Unit = "step"
    base_lr: NonNegative | None = None
    """By default, `lr`."""
    max_lr: NonNegative
    step_size_up: Count = 2000
    step_size_down: Size | None = None
    """By default, `step_size_up`."""
    mode: Literal["triangular", "triangular2", "exp_range"] = "triangular"
    """`triangular2` halves the height each cycle; `exp_range` multiplies it by `gamma` each unit."""
    gamma: NonNegative = 1.0


class InverseSqrtSchedule(ScheduleSpec):
    """Falls as one over the square root of time."""

    guide = Guide(
        formula=r"\eta \sqrt{\frac{\tau}{\tau + t}}",
        use="For transformers trained for an open length of time, after a warm-up.",
        pitfalls=["It never gets near 0, so it ends at a higher loss than a schedule that knows the end."],
        example={"warmup": 3},
    )
    type: Literal["inverse_sqrt"] = "inverse_sqrt"
    unit: Unit = "step"
    timescale: Count | None = None
    """By default the warm-up's length or, with none, 10,000, as in the transformers library."""


class WarmupStableDecaySchedule(ScheduleSpec):
    """Stays flat, then falls over the last `decay_iters` units."""

    guide = Guide(
        formula=r"\eta \cdot \operatorname{decay}\left(\max\left(0,\ \frac{t - (T - D)}{D}\right)\right)",
        use="For long runs that may be extended: any point on the flat part can start a decay.",
        pitfalls=["The loss looks worse than a cosine's until the decay, which should take 10 to 20% of the run."],
        example={"warmup": 2, "decay_iters": 4},
    )
    type: Literal["warmup_stable_decay"] = "warmup_stable_decay"
    unit: Unit = "step"
    decay_iters: Count
    decay_type: Literal["cosine", "linear", "1-sqrt"] = "cosine"
    min_lr_ratio: Share = 0.0
    total_iters: Count | None = None
    """By default, the run's length after warm-up."""


class PlateauSchedule(ScheduleSpec):
    """Multiplies the rate by `factor` when a metric has not improved for more than `patience` units."""

    guide = Guide(
        formula=r"\eta \leftarrow \max(f\,\eta,\ \eta_{min}) \text{ after more than } p \text{ units without a new"
        " best}",
        use="When you can't tell in advance how long each rate will be useful.",
        pitfalls=[
            "A noisy metric can cut the rate too early, and it never comes back.",
            "Early stopping needs a longer `patience` than this, or it ends the run first.",
        ],
        example={"patience": 1},
        request={"steps": 6, "metrics": [3, 2, 2, 2, 1, 1]},
    )
    torch_name = "ReduceLROnPlateau"
    type: Literal["plateau"] = "plateau"
    mode: Literal["min", "max"] = "min"
    """A job watches its validation loss under `min`, and its accuracy or R² under `max`."""
    factor: Decay = 0.1
    patience: Size = 10
    threshold: float = 1e-4
    threshold_mode: Literal["rel", "abs"] = "rel"
    cooldown: Size = 0
    min_lr: NonNegative = 0.0
    eps: NonNegative = 1e-8


class SequentialSchedule(ScheduleSpec):
    """Hands over to the next schedule at each milestone. Each starts from its own 0, and its run is its own part."""

    guide = Guide(
        formula=r"\eta_k(t - m_{k-1}) \text{ for } m_{k-1} \le t < m_k",
        use="To join phases, such as a flat start and a cosine end.",
        pitfalls=["Each part starts from `lr`, not from where the one before ended."],
        example={"schedules": ["constant", "cosine"], "milestones": [6]},
    )
    torch_name = "SequentialLR"
    type: Literal["sequential"] = "sequential"
    schedules: "Annotated[list[Schedule], Field(min_length=1, max_length=100)]"
    """One that gives no `unit` takes the one given here."""
    milestones: Annotated[list[Count], Field(max_length=100)]

    @model_validator(mode="after")
    def _a_milestone_between_each_two(self) -> Self:
        if len(self.milestones) != len(self.schedules) - 1 or self.milestones != sorted(set(self.milestones)):
            raise invalid(
                f"give {len(self.schedules) - 1} rising milestones, one between each two schedules", "milestones"
            )
        return self


Schedule = TypeAliasType("Schedule", Annotated[ScheduleSpec, spec_union("schedule", ScheduleSpec)])
SequentialSchedule.model_rebuild()


class ScheduleRequest(Calculation):
    model_config = example(schedule={"type": "cosine", "warmup": 2}, lr=0.1, steps=10)

    schedule: Schedule
    lr: NonNegative
    steps: Size
    steps_per_epoch: Count = 1
    metrics: Tensor | None = None
    """For `plateau`: what was measured at the end of each unit, from the run's start."""


class ScheduleEcho(Reply):
    schedule: Schedule


class ScheduleReply(Reply):
    spec: ScheduleEcho
    lr: ReplyTensor
    """`lr[t]` is what update `t` uses, from 0."""
    warnings: list[Notice]
