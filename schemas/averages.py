"""Running averages, of a series or of a network's weights."""

from typing import Annotated, Literal

from typing_extensions import TypeAliasType

from schemas.base import Decay, Notice, Reply, example
from schemas.specs import Guide, Spec, spec_union
from schemas.tensors import Calculation, ReplyTensor, Tensor


class AverageSpec(Spec):
    """Every average moves some share of the way to each new value."""


class EmaAverage(AverageSpec):
    """v = `decay`·v + (1 − `decay`)·θ."""

    guide = Guide(
        formula=r"v \leftarrow \beta v + (1 - \beta)\,\theta",
        use="To smooth a noisy series, or to keep weights that usually score better than the last ones. It remembers "
        "about 1/(1 − β) values.",
        pitfalls=[
            "It lags behind by that many values, so 0.999 is too slow for a short run.",
            "From `zero`, its first values are far too small.",
        ],
        example={"decay": 0.9},
    )
    type: Literal["ema"] = "ema"
    decay: Decay = 0.999
    start: Literal["corrected", "zero", "first"] = "corrected"
    """`zero` is the textbook's; `first` starts at the first value, as torch does; `corrected` is `zero` divided by
    1 − decay^t, as in Adam."""


class MeanAverage(AverageSpec):
    """The mean of all values so far."""

    guide = Guide(
        formula=r"v_n = v_{n-1} + \frac{\theta_n - v_{n-1}}{n}",
        use="When all values deserve the same weight, as around a minimum.",
        pitfalls=["It never forgets, so the untrained start stays in a network's average."],
    )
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
