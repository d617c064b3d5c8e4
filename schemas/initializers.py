"""Initializers."""

from typing import Annotated, Literal, Self

from pydantic import model_validator
from typing_extensions import TypeAliasType

from schemas.base import NonNegative, Notice, Number, Omittable, Reply, Seed, Shape, example, integer, invalid
from schemas.specs import Spec, spec_union
from schemas.tensors import Calculation, ReplyTensor


class InitializerSpec(Spec):
    """`torch_name` is the function in `torch.nn.init` that draws the same values."""


class UniformInitializer(InitializerSpec):
    """Uniform between `a` and `b`."""

    torch_name = "uniform_"
    type: Literal["uniform"] = "uniform"
    a: float = 0.0
    b: float = 1.0

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        if self.a > self.b:
            raise invalid(f"the upper bound b = {self.b} is below a = {self.a}; swap them or raise b", "b")
        return self


class FanInUniformInitializer(InitializerSpec):
    """Uniform within ±1/√fan_in: what torch's linear and convolution layers start with."""

    type: Literal["fan_in_uniform"] = "fan_in_uniform"


class NormalInitializer(InitializerSpec):
    """Normal with the given `mean` and `std`."""

    torch_name = "normal_"
    type: Literal["normal"] = "normal"
    mean: float = 0.0
    std: NonNegative = 1.0


class ZerosInitializer(InitializerSpec):
    """All 0."""

    torch_name = "zeros_"
    type: Literal["zeros"] = "zeros"


class OnesInitializer(InitializerSpec):
    """All 1."""

    torch_name = "ones_"
    type: Literal["ones"] = "ones"


class ConstantInitializer(InitializerSpec):
    """All `val`."""

    torch_name = "constant_"
    type: Literal["constant"] = "constant"
    val: float


class KaimingInitializer(InitializerSpec):
    a: float = 0.0
    """The negative slope, when `nonlinearity` is `leaky_relu`."""
    mode: Literal["fan_in", "fan_out"] = "fan_in"
    nonlinearity: Literal[
        "leaky_relu",
        "relu",
        "selu",
        "tanh",
        "sigmoid",
        "linear",
        "conv1d",
        "conv2d",
        "conv3d",
        "conv_transpose1d",
        "conv_transpose2d",
        "conv_transpose3d",
    ] = "leaky_relu"


class KaimingNormalInitializer(KaimingInitializer):
    """Normal with std = gain/√fan, where the gain is √2 for ReLU."""

    torch_name = "kaiming_normal_"
    type: Literal["kaiming_normal"] = "kaiming_normal"


class KaimingUniformInitializer(KaimingInitializer):
    """Uniform within ±gain·√(3/fan), where the gain is √2 for ReLU."""

    torch_name = "kaiming_uniform_"
    type: Literal["kaiming_uniform"] = "kaiming_uniform"


class XavierInitializer(InitializerSpec):
    gain: NonNegative = 1.0


class XavierNormalInitializer(XavierInitializer):
    """Normal with std = `gain`·√(2/(fan_in + fan_out))."""

    torch_name = "xavier_normal_"
    type: Literal["xavier_normal"] = "xavier_normal"


class XavierUniformInitializer(XavierInitializer):
    """Uniform within ±`gain`·√(6/(fan_in + fan_out))."""

    torch_name = "xavier_uniform_"
    type: Literal["xavier_uniform"] = "xavier_uniform"


Initializer = TypeAliasType("Initializer", Annotated[InitializerSpec, spec_union("initializer", InitializerSpec)])


class InitializerRequest(Calculation):
    model_config = example(initializer="kaiming_normal", shape=[64, 32, 3, 3])

    initializer: Initializer
    shape: Shape
    """The weight's shape as torch stores it: [outputs, inputs, kernel...]."""
    seed: Seed = 0
    include_values: bool = False
    bins: Annotated[int, *integer(1, 1000)] = 50


class InitializerEcho(Reply):
    initializer: Initializer


class ExpectedStatistics(Reply):
    """Of the distribution. A normal one has infinite bounds."""

    mean: Number
    std: Number
    low: Number
    high: Number


class ObservedStatistics(Reply):
    """Of the sample; NaN when it is empty."""

    mean: Number
    std: Number
    min: Number
    max: Number


class Histogram(Reply):
    edges: ReplyTensor
    counts: ReplyTensor


class InitializerReply(Reply):
    spec: InitializerEcho
    fan_in: int | None
    """Null for a shape with fewer than two axes."""
    fan_out: int | None
    expected: ExpectedStatistics
    observed: ObservedStatistics
    histogram: Histogram
    values: Omittable[ReplyTensor] = None
    warnings: list[Notice]
