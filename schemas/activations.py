"""Activations. Each is also a layer."""

from typing import Annotated, Literal, Self

from pydantic import model_validator
from typing_extensions import TypeAliasType

from schemas.base import Axis, Count, NonNegative, Notice, Omittable, Reply, example, invalid
from schemas.specs import Guide, Spec, spec_union
from schemas.tensors import Calculation, ReplyTensor, Tensor


class ActivationSpec(Spec):
    """`torch_name` is the class in `torch.nn` that takes the spec's parameters."""

    def bounds(self) -> tuple[float, float] | None:
        """The two values that the output flattens out at, if the activation saturates on both sides."""
        return None


class SigmoidActivation(ActivationSpec):
    """1 / (1 + e^−x)."""

    guide = Guide(
        formula=r"\sigma(x) = \frac{1}{1 + e^{-x}}",
        derivative=r"\sigma(x)\,(1 - \sigma(x))",
        range="(0, 1)",
        use="To turn one logit into a probability, and for gates.",
        pitfalls=[
            "Its derivative is at most 0.25, so in hidden layers gradients fade within about five layers.",
            "Beyond |x| = 5 it is nearly flat, and learning stalls.",
            "Its outputs are all positive, which makes the next layer's updates zigzag.",
        ],
    )
    torch_name = "Sigmoid"
    type: Literal["sigmoid"] = "sigmoid"

    def bounds(self) -> tuple[float, float]:
        return 0, 1


class TanhActivation(ActivationSpec):
    """(e^x − e^−x) / (e^x + e^−x)."""

    guide = Guide(
        formula=r"\tanh x = \frac{e^x - e^{-x}}{e^x + e^{-x}}",
        derivative=r"1 - \tanh^2 x",
        range="(-1, 1)",
        use="In recurrent states and shallow networks, and for outputs that must stay within ±1. Pair it with Xavier.",
        pitfalls=["Beyond |x| = 3 it is nearly flat, so large weights or unscaled inputs stall learning."],
    )
    torch_name = "Tanh"
    type: Literal["tanh"] = "tanh"

    def bounds(self) -> tuple[float, float]:
        return -1, 1


class ReluActivation(ActivationSpec):
    """max(0, x). The derivative at 0 is 0."""

    guide = Guide(
        formula=r"\max(0, x)",
        derivative=r"\begin{cases} 1 & x > 0 \\ 0 & \text{otherwise} \end{cases}",
        range=r"[0, \infty)",
        use="The first choice for hidden layers. Pair it with Kaiming.",
        pitfalls=[
            (
                "A unit whose input is always negative gets no gradient and never recovers. A high rate kills many "
                "at once."
            ),
            "It has no derivative at 0; torch uses 0.",
        ],
    )
    torch_name = "ReLU"
    type: Literal["relu"] = "relu"


class LeakyReluActivation(ActivationSpec):
    """x above zero, `negative_slope`·x otherwise."""

    guide = Guide(
        formula=r"\begin{cases} x & x > 0 \\ a x & \text{otherwise} \end{cases}",
        derivative=r"\begin{cases} 1 & x > 0 \\ a & \text{otherwise} \end{cases}",
        range=r"(-\infty, \infty)",
        use="Where ReLUs die, and in a GAN's discriminator, usually with a slope of 0.2.",
        pitfalls=["The default slope of 0.01 revives a dead unit only slowly."],
    )
    torch_name = "LeakyReLU"
    type: Literal["leaky_relu"] = "leaky_relu"
    negative_slope: float = 0.01


class PreluActivation(ActivationSpec):
    """A leaky ReLU whose slope is learned."""

    guide = Guide(
        formula=r"\begin{cases} x & x > 0 \\ a x & \text{otherwise} \end{cases},\quad a \text{ learned}",
        derivative=r"\begin{cases} 1 & x > 0 \\ a & \text{otherwise} \end{cases}",
        range=r"(-\infty, \infty)",
        use="When there is enough data to learn the negative slope, for each channel if you like.",
        pitfalls=["Weight decay pulls the slope toward 0, back to a ReLU."],
    )
    torch_name = "PReLU"
    type: Literal["prelu"] = "prelu"
    num_parameters: Count = 1
    """1 for a shared slope, or the number of channels for a slope each."""
    init: float = 0.25
    """The slope before training."""


class SoftmaxFamilySpec(ActivationSpec):
    """Each output depends on all the inputs along `dim`."""

    dim: Axis = -1


class SoftmaxActivation(SoftmaxFamilySpec):
    """e^x over the sum of e^x along `dim`."""

    guide = Guide(
        formula=r"s_i = \frac{e^{x_i}}{\sum_j e^{x_j}}",
        derivative=r"\frac{\partial s_i}{\partial x_j} = s_i (\delta_{ij} - s_j)",
        range="(0, 1)",
        use="To turn logits into probabilities that sum to 1, at prediction and in attention.",
        pitfalls=[
            "`cross_entropy` applies it itself. Applied twice, it flattens the gradients and hides the mistake.",
            "The textbook's s(1 − s) is only the diagonal of the Jacobian.",
        ],
    )
    torch_name = "Softmax"
    type: Literal["softmax"] = "softmax"


class LogSoftmaxActivation(SoftmaxFamilySpec):
    """The logarithm of softmax, in a form that doesn't underflow."""

    guide = Guide(
        formula=r"x_i - \log \sum_j e^{x_j}",
        derivative=r"\delta_{ij} - \operatorname{softmax}(x)_j",
        range=r"(-\infty, 0]",
        use="As the last layer before `nll` or `kl_div`.",
        pitfalls=["Taking the log of a softmax instead gives −∞ as soon as a probability underflows."],
    )
    torch_name = "LogSoftmax"
    type: Literal["log_softmax"] = "log_softmax"


class SoftminActivation(SoftmaxFamilySpec):
    """The softmax of −x."""

    guide = Guide(
        formula=r"s_i = \frac{e^{-x_i}}{\sum_j e^{-x_j}}",
        derivative=r"\frac{\partial s_i}{\partial x_j} = -s_i (\delta_{ij} - s_j)",
        range="(0, 1)",
        use="To turn distances or costs into weights, where the smallest should count most.",
        pitfalls=["With inputs far apart it is nearly one-hot, and passes almost no gradient."],
    )
    torch_name = "Softmin"
    type: Literal["softmin"] = "softmin"


class IdentityActivation(ActivationSpec):
    """x."""

    guide = Guide(
        formula="x",
        derivative="1",
        range=r"(-\infty, \infty)",
        use="As the output of a regression, and as the skip branch of a `concat`.",
        pitfalls=["Linear layers with only this between them are a single linear layer."],
    )
    torch_name = "Identity"
    type: Literal["identity"] = "identity"


class EluActivation(ActivationSpec):
    """x above zero, `alpha`·(e^x − 1) otherwise."""

    guide = Guide(
        formula=r"\begin{cases} x & x > 0 \\ \alpha (e^x - 1) & \text{otherwise} \end{cases}",
        derivative=r"\begin{cases} 1 & x > 0 \\ \alpha e^x & \text{otherwise} \end{cases}",
        range=r"(-\alpha, \infty)",
        use="In deep networks without normalization, since its outputs average closer to 0 than a ReLU's.",
        pitfalls=["It flattens out for very negative inputs, and has a kink at 0 unless `alpha` is 1."],
    )
    torch_name = "ELU"
    type: Literal["elu"] = "elu"
    alpha: float = 1.0


class CeluActivation(ActivationSpec):
    """x above zero, `alpha`·(e^(x/`alpha`) − 1) otherwise."""

    guide = Guide(
        formula=r"\begin{cases} x & x > 0 \\ \alpha (e^{x/\alpha} - 1) & \text{otherwise} \end{cases}",
        derivative=r"\begin{cases} 1 & x > 0 \\ e^{x/\alpha} & \text{otherwise} \end{cases}",
        range=r"(-\alpha, \infty)",
        use="In place of an ELU whose `alpha` is not 1: it stays smooth at 0.",
        pitfalls=["A small `alpha` makes it a ReLU in all but name, dead units included."],
    )
    torch_name = "CELU"
    type: Literal["celu"] = "celu"
    alpha: float = 1.0

    @model_validator(mode="after")
    def _alpha_divides(self) -> Self:
        if self.alpha == 0:
            raise invalid("celu divides by `alpha`, so it can't be 0; that limit is relu", "alpha")
        return self


class SeluActivation(ActivationSpec):
    """An ELU scaled so that a standard normal input keeps its mean and variance."""

    guide = Guide(
        formula=r"\lambda \begin{cases} x & x > 0 \\ \alpha (e^x - 1) & \text{otherwise} \end{cases},\quad \lambda"
        r" \approx 1.0507,\ \alpha \approx 1.6733",
        derivative=r"\lambda \begin{cases} 1 & x > 0 \\ \alpha e^x & \text{otherwise} \end{cases}",
        range=r"(-1.758, \infty)",
        use="In deep plain perceptrons, which it keeps normalized without batch norm.",
        pitfalls=["That holds only with `lecun_normal` and standardized inputs. Ordinary dropout breaks it."],
    )
    torch_name = "SELU"
    type: Literal["selu"] = "selu"


class GeluActivation(ActivationSpec):
    """x times the chance that a standard normal is below x."""

    guide = Guide(
        formula=r"x\,\Phi(x)",
        derivative=r"\Phi(x) + x\,\varphi(x)",
        range=r"[-0.170, \infty)",
        use="The usual choice in transformers.",
        pitfalls=[
            "The `tanh` approximation differs by up to 0.0005, so use the form that the weights were trained with."
        ],
    )
    torch_name = "GELU"
    type: Literal["gelu"] = "gelu"
    approximate: Literal["none", "tanh"] = "none"


class SiluActivation(ActivationSpec):
    """x·sigmoid(x), also called swish."""

    guide = Guide(
        formula=r"x\,\sigma(x)",
        derivative=r"\sigma(x)\,(1 + x\,(1 - \sigma(x)))",
        range=r"[-0.278, \infty)",
        use="A smooth ReLU for deep image networks and gated feed-forward blocks.",
        pitfalls=["It is not monotonic: left of −1.28 its gradient is negative."],
    )
    torch_name = "SiLU"
    type: Literal["silu"] = "silu"


class MishActivation(ActivationSpec):
    """x·tanh(softplus(x))."""

    guide = Guide(
        formula=r"x \tanh s,\quad s = \log(1 + e^x)",
        derivative=r"\tanh s + x\,\sigma(x)\,(1 - \tanh^2 s)",
        range=r"[-0.309, \infty)",
        use="An alternative to SiLU, known from object detectors.",
        pitfalls=["It costs more than SiLU, and seldom does measurably better."],
    )
    torch_name = "Mish"
    type: Literal["mish"] = "mish"


class Relu6Activation(ActivationSpec):
    """A ReLU capped at 6."""

    guide = Guide(
        formula=r"\min(\max(0, x), 6)",
        derivative=r"\begin{cases} 1 & 0 < x < 6 \\ 0 & \text{otherwise} \end{cases}",
        range="[0, 6]",
        use="In networks that will be quantized to 8 bits, such as MobileNet.",
        pitfalls=["Units can die at both ends, so keep a batch norm in front of it."],
    )
    torch_name = "ReLU6"
    type: Literal["relu6"] = "relu6"


class HardtanhActivation(ActivationSpec):
    """x clamped between `min_val` and `max_val`."""

    guide = Guide(
        formula=r"\min(\max(x, a), b)",
        derivative=r"\begin{cases} 1 & a < x < b \\ 0 & \text{otherwise} \end{cases}",
        range="[a, b]",
        use="To clamp values within a network, or as a cheap tanh.",
        pitfalls=["A clamped value gets no gradient at all, so nothing pulls it back."],
    )
    torch_name = "Hardtanh"
    type: Literal["hardtanh"] = "hardtanh"
    min_val: float = -1.0
    max_val: float = 1.0

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        if self.min_val >= self.max_val:
            raise invalid(f"`max_val` is {self.max_val}; raise it above `min_val`, {self.min_val}", "max_val")
        return self

    def bounds(self) -> tuple[float, float]:
        return self.min_val, self.max_val


class HardsigmoidActivation(ActivationSpec):
    """x/6 + 1/2, clamped between 0 and 1."""

    guide = Guide(
        formula=r"\min(\max(x/6 + 1/2,\ 0),\ 1)",
        derivative=r"\begin{cases} 1/6 & -3 < x < 3 \\ 0 & \text{otherwise} \end{cases}",
        range="[0, 1]",
        use="As a gate on hardware where an exponential is slow.",
        pitfalls=["It reaches exactly 0 and 1, where the gradient is 0 and a log-loss is infinite."],
    )
    torch_name = "Hardsigmoid"
    type: Literal["hardsigmoid"] = "hardsigmoid"

    def bounds(self) -> tuple[float, float]:
        return 0, 1


class HardswishActivation(ActivationSpec):
    """x·hardsigmoid(x)."""

    guide = Guide(
        formula=r"x \min(\max(x/6 + 1/2,\ 0),\ 1)",
        derivative=r"\begin{cases} 0 & x \le -3 \\ 1 & x \ge 3 \\ x/3 + 1/2 & \text{otherwise} \end{cases}",
        range=r"[-0.375, \infty)",
        use="As a cheap SiLU on phones, as in MobileNetV3.",
        pitfalls=["Its derivative jumps at −3 and 3, and is 0 below −3."],
    )
    torch_name = "Hardswish"
    type: Literal["hardswish"] = "hardswish"


class HardshrinkActivation(ActivationSpec):
    """0 within ±`lambd`, x beyond."""

    guide = Guide(
        formula=r"\begin{cases} x & |x| > \lambda \\ 0 & \text{otherwise} \end{cases}",
        derivative=r"\begin{cases} 1 & |x| > \lambda \\ 0 & \text{otherwise} \end{cases}",
        range=r"(-\infty, -\lambda) \cup \{0\} \cup (\lambda, \infty)",
        use="To drop small coefficients and keep the others exact, as in denoising.",
        pitfalls=["It jumps at ±`lambd`, and the gradient doesn't show the jump."],
    )
    torch_name = "Hardshrink"
    type: Literal["hardshrink"] = "hardshrink"
    lambd: float = 0.5


class SoftshrinkActivation(ActivationSpec):
    """x moved toward 0 by `lambd`, and no further."""

    guide = Guide(
        formula=r"\operatorname{sign}(x) \max(|x| - \lambda,\ 0)",
        derivative=r"\begin{cases} 1 & |x| > \lambda \\ 0 & \text{otherwise} \end{cases}",
        range=r"(-\infty, \infty)",
        use="For sparse codes: it is the step that an L1 penalty takes.",
        pitfalls=[
            "It makes every surviving value smaller by `lambd`, and freshly initialized layers may not get past it."
        ],
    )
    torch_name = "Softshrink"
    type: Literal["softshrink"] = "softshrink"
    lambd: NonNegative = 0.5


class TanhshrinkActivation(ActivationSpec):
    """x − tanh(x)."""

    guide = Guide(
        formula=r"x - \tanh x",
        derivative=r"\tanh^2 x",
        range=r"(-\infty, \infty)",
        use="As a smooth way to suppress small values.",
        pitfalls=["Near 0 it is about x³/3, so small signals and their gradients vanish."],
    )
    torch_name = "Tanhshrink"
    type: Literal["tanhshrink"] = "tanhshrink"


class SoftplusActivation(ActivationSpec):
    """log(1 + e^(`beta`·x)) / `beta`: a smooth ReLU."""

    guide = Guide(
        formula=r"\frac{1}{\beta} \log(1 + e^{\beta x})",
        derivative=r"\sigma(\beta x)",
        range=r"(0, \infty)",
        use="For outputs that must be positive, such as a variance or a rate.",
        pitfalls=["It is never 0, so it gives no sparsity, and in hidden layers it learns more slowly than a ReLU."],
    )
    torch_name = "Softplus"
    type: Literal["softplus"] = "softplus"
    beta: float = 1.0
    threshold: float = 20.0
    """Above this value of `beta`·x, the output is x itself."""


class SoftsignActivation(ActivationSpec):
    """x / (1 + |x|)."""

    guide = Guide(
        formula=r"\frac{x}{1 + |x|}",
        derivative=r"\frac{1}{(1 + |x|)^2}",
        range="(-1, 1)",
        use="In place of tanh when inputs may be large: its tails flatten more slowly.",
        pitfalls=["Its output needs an input of 99 to reach 0.99."],
    )
    torch_name = "Softsign"
    type: Literal["softsign"] = "softsign"

    def bounds(self) -> tuple[float, float]:
        return -1, 1


class LogSigmoidActivation(ActivationSpec):
    """The logarithm of sigmoid, in a form that doesn't underflow."""

    guide = Guide(
        formula=r"-\log(1 + e^{-x})",
        derivative=r"1 - \sigma(x)",
        range=r"(-\infty, 0)",
        use="To build log-likelihoods and ranking losses from logits.",
        pitfalls=["Taking the log of a sigmoid instead gives −∞ for very negative inputs."],
    )
    torch_name = "LogSigmoid"
    type: Literal["log_sigmoid"] = "log_sigmoid"


class ThresholdActivation(ActivationSpec):
    """x above `threshold`, `value` otherwise."""

    guide = Guide(
        formula=r"\begin{cases} x & x > t \\ v & \text{otherwise} \end{cases}",
        derivative=r"\begin{cases} 1 & x > t \\ 0 & \text{otherwise} \end{cases}",
        range=r"\{v\} \cup (t, \infty)",
        use="To replace everything at or below a level with one value.",
        pitfalls=["Unless `value` equals `threshold` it jumps, and the gradient doesn't show the jump."],
        example={"threshold": 0.25, "value": 0},
    )
    torch_name = "Threshold"
    type: Literal["threshold"] = "threshold"
    threshold: float
    value: float


Activation = TypeAliasType("Activation", Annotated[ActivationSpec, spec_union("activation", ActivationSpec)])


class ActivationRequest(Calculation):
    model_config = example(activation="sigmoid", input=[-2, 0, 2])

    activation: Activation
    input: Tensor
    include_jacobian: bool = False
    grad_output: Tensor | None = None
    """A gradient by the output, to send back through the activation."""


class ActivationEcho(Reply):
    activation: Activation


class ActivationReply(Reply):
    spec: ActivationEcho
    output: ReplyTensor
    derivative: ReplyTensor
    """Each output by its own input. For the softmax family this is only the Jacobian's diagonal."""
    jacobian: Omittable[ReplyTensor] = None
    """For the softmax family: along `dim`, with shape [..., n, n]."""
    grad_input: Omittable[ReplyTensor] = None
    warnings: list[Notice]
