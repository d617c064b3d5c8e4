"""Running averages, of a series or of a network's weights."""

from typing import Annotated, Literal

from typing_extensions import TypeAliasType

from schemas.base import Decay, Notice, Reply, example
from schemas.specs import Spec, spec_union
from schemas.tensors import Calculation, ReplyTensor, Tensor


class AverageSpec(Spec):
    """Every average moves some share of the way to each new value."""


class EmaAverage(AverageSpec):
    """v = `decay`·v + (1 − `decay`)·θ."""

    type: Literal["ema"] = "ema"
    decay: Decay = 0.999
    start: Literal["corrected", "zero", "first"] = "corrected"
    """`zero` is the textbook's; `first` starts at the first value, as torch does; `corrected` is `zero` divided by
    1 − decay^t, as in Adam."""


class MeanAverage(AverageSpec):
    """The mean of all values so far."""

    type: Literal["mean"] = "mean"


Average = TypeAliasType("Average", Annotated[AverageSpec, spec_union("average", AverageSpec)])


class AverageRequest(Calculation):
    model_config = example(average={"type": "ema", "decay": 0.9}, input=[10, 9, 8])

    average: Average
    input: Tensor
    """Time is the first axis."""


class AverageEcho(Reply):
    average: Average


class AverageReply(Reply):
    spec: AverageEcho
    output: ReplyTensor
    weights: ReplyTensor
    """Each value's share of the last average."""
    gradient_weights: ReplyTensor
    """The share in the last average of the update from value i to i + 1: the sum of `weights[i+1:]`."""
    warnings: list[Notice]
