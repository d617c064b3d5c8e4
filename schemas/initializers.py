"""Initializers."""

from typing import Annotated, Literal, Self

from pydantic import model_validator
from typing_extensions import TypeAliasType

from schemas.base import NonNegative, Notice, Number, Omittable, Positive, Reply, Seed, Shape, example, integer, invalid
from schemas.specs import Guide, Spec, spec_union
from schemas.tensors import Calculation, ReplyTensor


class InitializerSpec(Spec):
    """`torch_name` is the function in `torch.nn.init` that draws the same values."""


class BoundedInitializer(InitializerSpec):
    a: float
    b: float

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        if self.a > self.b:
            raise invalid(f"the upper bound b = {self.b} is below a = {self.a}; swap them or raise b", "b")
        return self


class UniformInitializer(BoundedInitializer):
    """Uniform between `a` and `b`."""

    guide = Guide(
        formula=r"w \sim U(a, b)",
        range="[a, b]",
        use="When you have worked out the scale yourself.",
        pitfalls=["The default, 0 to 1, is all positive and ignores the layer's width, so activations explode."],
    )
    torch_name = "uniform_"
    type: Literal["uniform"] = "uniform"
    a: float = 0.0
    b: float = 1.0


class FanInUniformInitializer(InitializerSpec):
    """Uniform within ±1/√fan_in: what torch's linear and convolution layers start with."""

    guide = Guide(
        formula=r"w \sim U(-1/\sqrt{n_{in}},\ 1/\sqrt{n_{in}})",
        range=r"[-1/\sqrt{n_{in}},\ 1/\sqrt{n_{in}}]",
        use="To reproduce torch's default. It suits shallow networks, and those with normalization.",
        pitfalls=["Under ReLU each layer keeps only a sixth of the variance, so a deep plain stack fades."],
    )
    type: Literal["fan_in_uniform"] = "fan_in_uniform"


class NormalInitializer(InitializerSpec):
    """Normal with the given `mean` and `std`."""

    guide = Guide(
        formula=r"w \sim \mathcal{N}(\mu, \sigma^2)",
        range=r"(-\infty, \infty)",
        use="With a `std` of 0.02, the custom in transformers and GANs.",
        pitfalls=["The default `std` of 1 multiplies the variance by fan_in in every layer."],
    )
    torch_name = "normal_"
    type: Literal["normal"] = "normal"
    mean: float = 0.0
    std: NonNegative = 1.0


class ZerosInitializer(InitializerSpec):
    """All 0."""

    guide = Guide(
        formula="w = 0",
        range=r"\{0\}",
        use="For biases, and for the last layer of a residual branch.",
        pitfalls=[
            "It never breaks symmetry: all units of a layer get the same gradient and stay copies of each other.",
            "In a stack of layers, no gradient gets past the last one.",
        ],
    )
    torch_name = "zeros_"
    type: Literal["zeros"] = "zeros"


class OnesInitializer(InitializerSpec):
    """All 1."""

    guide = Guide(
        formula="w = 1",
        range=r"\{1\}",
        use="For a normalization layer's scale.",
        pitfalls=[
            "It never breaks symmetry: all units of a layer get the same gradient and stay copies of each other.",
            "Each layer multiplies its input by fan_in, so activations explode.",
        ],
    )
    torch_name = "ones_"
    type: Literal["ones"] = "ones"


class ConstantInitializer(InitializerSpec):
    """All `val`."""

    guide = Guide(
        formula="w = c",
        range=r"\{c\}",
        use="For a bias with a known starting point, such as a rare class's log-odds.",
        pitfalls=[
            "It never breaks symmetry: all units of a layer get the same gradient and stay copies of each other."
        ],
        example={"val": 0.1},
    )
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

    guide = Guide(
        formula=r"w \sim \mathcal{N}\left(0,\ \frac{2}{(1 + a^2)\,n}\right)",
        range=r"(-\infty, \infty)",
        use="For ReLU and its relatives: the factor 2 makes up for the half of the signal that they drop.",
        pitfalls=[
            (
                "`fan_in` keeps the activations' scale and `fan_out` the gradients'; no choice keeps both when "
                "widths differ."
            ),
            "Its default gain is a ReLU's; for another activation, set `nonlinearity`.",
        ],
    )
    torch_name = "kaiming_normal_"
    type: Literal["kaiming_normal"] = "kaiming_normal"


class KaimingUniformInitializer(KaimingInitializer):
    """Uniform within ±gain·√(3/fan), where the gain is √2 for ReLU."""

    guide = Guide(
        formula=r"w \sim U(-b, b),\quad b = \sqrt{\frac{6}{(1 + a^2)\,n}}",
        range="[-b, b]",
        use="As `kaiming_normal`, when weights should be bounded.",
        pitfalls=["torch's layers call it with a = √5, which is `fan_in_uniform` and much smaller than this default."],
    )
    torch_name = "kaiming_uniform_"
    type: Literal["kaiming_uniform"] = "kaiming_uniform"


class XavierInitializer(InitializerSpec):
    gain: NonNegative = 1.0


class XavierNormalInitializer(XavierInitializer):
    """Normal with std = `gain`·√(2/(fan_in + fan_out))."""

    guide = Guide(
        formula=r"w \sim \mathcal{N}\left(0,\ g^2 \frac{2}{n_{in} + n_{out}}\right)",
        range=r"(-\infty, \infty)",
        use="For tanh, sigmoid and linear layers. It splits the difference between the forward and the backward pass.",
        pitfalls=["Under ReLU it halves the variance in every layer."],
    )
    torch_name = "xavier_normal_"
    type: Literal["xavier_normal"] = "xavier_normal"


class XavierUniformInitializer(XavierInitializer):
    """Uniform within ±`gain`·√(6/(fan_in + fan_out))."""

    guide = Guide(
        formula=r"w \sim U(-b, b),\quad b = g \sqrt{\frac{6}{n_{in} + n_{out}}}",
        range="[-b, b]",
        use="As `xavier_normal`, when weights should be bounded. It is Keras's default.",
        pitfalls=["Under ReLU it halves the variance in every layer."],
    )
    torch_name = "xavier_uniform_"
    type: Literal["xavier_uniform"] = "xavier_uniform"


class TruncNormalInitializer(BoundedInitializer):
    """Normal with the given `mean` and `std`, keeping only the values between `a` and `b`."""

    guide = Guide(
        formula=r"w \sim \mathcal{N}(\mu, \sigma^2) \mid a \le w \le b",
        range="[a, b]",
        use="For normal weights without rare large ones, as in vision transformers.",
        pitfalls=[
            "`a` and `b` are absolute, not multiples of `std`: with a `std` of 0.02, the default bounds cut nothing.",
            "The values' own std is below `std`.",
        ],
    )
    torch_name = "trunc_normal_"
    type: Literal["trunc_normal"] = "trunc_normal"
    mean: float = 0.0
    std: Positive = 1.0
    a: float = -2.0
    b: float = 2.0


class LecunNormalInitializer(InitializerSpec):
    """Normal with std = 1/√fan_in."""

    guide = Guide(
        formula=r"w \sim \mathcal{N}(0,\ 1/n_{in})",
        range=r"(-\infty, \infty)",
        use="With `selu`, which relies on it.",
        pitfalls=["Keras and JAX truncate theirs; this one is a plain normal with the same variance."],
    )
    type: Literal["lecun_normal"] = "lecun_normal"


class OrthogonalInitializer(InitializerSpec):
    """A random matrix with orthonormal rows or columns, whichever are fewer, times `gain`."""

    guide = Guide(
        formula=r"W = g\,Q,\quad Q^\top Q = I \text{ or } Q Q^\top = I",
        range="[-g, g]",
        use="For recurrent weights and very deep stacks: a square one keeps the length of every vector.",
        pitfalls=[
            "Before a ReLU it needs a `gain` of √2.",
            "It takes a QR decomposition, which is slow for very wide layers.",
        ],
    )
    torch_name = "orthogonal_"
    type: Literal["orthogonal"] = "orthogonal"
    gain: float = 1.0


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
