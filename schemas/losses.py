"""Losses."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field
from typing_extensions import TypeAliasType

from schemas.base import Index, NonNegative, Notice, Positive, Reply, Share, example, integer
from schemas.specs import Guide, Spec, spec_union
from schemas.tensors import Calculation, ReplyTensor, Tensor

Goal = Literal["binary", "multiclass", "regression"]
Weights = Annotated[list[NonNegative], Field(min_length=1)]


class LossSpec(Spec):
    """`torch_name` is the class in `torch.nn` that takes the spec's parameters."""

    goal: ClassVar[Goal | None]  # what a job can learn with it
    target_form: ClassVar[Literal["index", "share", "sign", "quantity"]]  # a class, 0 to 1, ±1, or any number
    follows: ClassVar[str | None] = None  # the activation that a network must end in, if not in logits

    reduction: Literal["mean", "sum", "none"] = "mean"


class ClassLoss(LossSpec):
    """The input has a score for each class on axis 1, and the target names the class."""

    goal, target_form = "multiclass", "index"
    weight: Weights | None = None
    """One per class."""


class CrossEntropyLoss(ClassLoss):
    """−log softmax(x)[class], on logits. A target shaped like the input holds probabilities, else class indices."""

    guide = Guide(
        formula=r"-\sum_c y_c \log \operatorname{softmax}(x)_c",
        derivative=r"\operatorname{softmax}(x) - y",
        range=r"[0, \infty)",
        use="For classification into one of several classes.",
        pitfalls=[
            "It takes logits: don't end the network in a softmax.",
            "With `weight`, the mean divides by the targets' weights, not by their number.",
            "An untrained network should score about log(classes). Much more means that its weights are too large.",
        ],
        request={"input": [[0.4, -1.2, 2.0]], "target": [2]},
    )
    torch_name = "CrossEntropyLoss"
    type: Literal["cross_entropy"] = "cross_entropy"
    ignore_index: Index = -100
    label_smoothing: Share = 0.0


class NllLoss(ClassLoss):
    """−x[class], on log-probabilities."""

    guide = Guide(
        formula="-x_y",
        derivative=r"-\delta_{cy}",
        range=r"[0, \infty)",
        use="After `log_softmax`; the two together are `cross_entropy`.",
        pitfalls=["Given logits or probabilities it raises no error, and just goes negative."],
        request={"input": [[-1.2, -0.36]], "target": [1]},
    )
    torch_name, follows = "NLLLoss", "log_softmax"
    type: Literal["nll"] = "nll"
    ignore_index: Index = -100


class MultiMarginLoss(ClassLoss):
    """The hinge loss of a multiclass support vector machine."""

    guide = Guide(
        formula=r"\frac{1}{C} \sum_{c \ne y} \max(0,\ m - x_y + x_c)^p",
        derivative=r"\frac{p}{C} \max(0,\ m - x_y + x_c)^{p-1} \text{ by } x_c,\ c \ne y, \text{ where the margin"
        " is missed}",
        range=r"[0, \infty)",
        use="To make the right class win by a margin, when probabilities are not needed.",
        pitfalls=["Once the margin is met there is no gradient, and the scores are not calibrated."],
        request={"input": [[0.4, -1.2, 2.0]], "target": [2]},
    )
    torch_name = "MultiMarginLoss"
    type: Literal["multi_margin"] = "multi_margin"
    p: Annotated[int, *integer(1, 2)] = 1
    margin: float = 1.0


class KlDivLoss(LossSpec):
    """Σ y·(log y − x), on log-probabilities."""

    guide = Guide(
        formula=r"\sum_c y_c (\log y_c - x_c)",
        derivative="-y",
        range=r"[0, \infty)",
        use="To match a whole distribution, as in distillation.",
        pitfalls=[
            "The input holds log-probabilities, but the target plain ones.",
            "torch's default, `mean`, also divides by the number of classes.",
            "It is not symmetric.",
        ],
        request={"input": [-0.6931, -0.6931], "target": [0.9, 0.1]},
    )
    torch_name, goal, target_form, follows = "KLDivLoss", "multiclass", "share", "log_softmax"
    type: Literal["kl_div"] = "kl_div"
    reduction: Literal["batchmean", "mean", "sum", "none"] = "batchmean"  # type: ignore[assignment]
    """`batchmean` is the true divergence, with a vector as one sample. torch's default, `mean`, is not."""
    log_target: bool = False


class YesNoLoss(LossSpec):
    """Each input answers a question of its own, and its target is from 0 to 1."""

    goal: ClassVar[Goal] = "binary"
    target_form = "share"
    weight: Weights | None = None
    """One per entry of the last axis, or one for all."""


class BceLoss(YesNoLoss):
    """−y·log(p) − (1 − y)·log(1 − p), on probabilities."""

    guide = Guide(
        formula=r"-y \log p - (1 - y) \log(1 - p)",
        derivative=r"\frac{p - y}{p\,(1 - p)}",
        range="[0, 100]",
        use="When you only have probabilities. Given logits, use `bce_with_logits`.",
        pitfalls=["After a saturated sigmoid the gradient is lost, and torch caps the loss at 100."],
        request={"input": [0.9, 0.2], "target": [1, 0]},
    )
    torch_name, follows = "BCELoss", "sigmoid"
    type: Literal["bce"] = "bce"


class BceWithLogitsLoss(YesNoLoss):
    """`bce` after a sigmoid, in a form that doesn't saturate."""

    guide = Guide(
        formula=r"\log(1 + e^x) - y x",
        derivative=r"\sigma(x) - y",
        range=r"[0, \infty)",
        use="For yes-or-no questions, one or several per sample.",
        pitfalls=[
            "It takes logits: don't end the network in a sigmoid.",
            "`pos_weight` helps with rare positives, but inflates the predicted probabilities.",
        ],
    )
    torch_name = "BCEWithLogitsLoss"
    type: Literal["bce_with_logits"] = "bce_with_logits"
    pos_weight: Weights | None = None
    """Scales the positive term: one per entry of the last axis, or one for all."""


class MultilabelSoftMarginLoss(YesNoLoss):
    """`bce_with_logits`, averaged over the labels on the last axis."""

    guide = Guide(
        formula=r"\frac{1}{C} \sum_c \left(\log(1 + e^{x_c}) - y_c x_c\right)",
        derivative=r"\frac{\sigma(x_c) - y_c}{C}",
        range=r"[0, \infty)",
        use="When a sample can carry several labels at once.",
        pitfalls=[
            "Its targets are 0 and 1, unlike those of `soft_margin`.",
            "With many labels, predicting none of them already scores well.",
        ],
    )
    torch_name, goal = "MultiLabelSoftMarginLoss", "multiclass"
    type: Literal["multilabel_soft_margin"] = "multilabel_soft_margin"


class FocalLoss(LossSpec):
    """`bce_with_logits`, scaled down where the answer is already right."""

    guide = Guide(
        formula=r"-\alpha_t (1 - p_t)^\gamma \log p_t,\quad p_t = y\,\sigma(x) + (1 - y)(1 - \sigma(x))",
        derivative=r"\alpha_t (2y - 1)(1 - p_t)^\gamma (\gamma\,p_t \log p_t + p_t - 1)",
        range=r"[0, \infty)",
        use="When easy negatives far outnumber the positives, as in object detection.",
        pitfalls=[
            "It also concentrates on wrong labels, since those look hard.",
            "The probabilities that it learns are not calibrated.",
        ],
    )
    goal, target_form = "binary", "share"
    type: Literal["focal"] = "focal"
    alpha: Annotated[float, Field(le=1)] = 0.25
    """The weight of positives; negatives get 1 − `alpha`. Below 0, neither is weighted."""
    gamma: NonNegative = 2.0


class SoftMarginLoss(LossSpec):
    """log(1 + e^(−y·x)), for targets of 1 and −1."""

    guide = Guide(
        formula=r"\log(1 + e^{-y x})",
        derivative=r"-y\,\sigma(-y x)",
        range=r"[0, \infty)",
        use="Logistic regression, for labels written as 1 and −1.",
        pitfalls=["A target of 0 gives a constant loss and no gradient."],
        request={"input": [0.5, 4], "target": [1, -1]},
    )
    torch_name, goal, target_form = "SoftMarginLoss", "binary", "sign"
    type: Literal["soft_margin"] = "soft_margin"


class HingeEmbeddingLoss(LossSpec):
    """On distances: x where the target is 1, max(0, `margin` − x) where it is −1."""

    guide = Guide(
        formula=r"\begin{cases} x & y = 1 \\ \max(0,\ m - x) & y = -1 \end{cases}",
        derivative=r"\begin{cases} 1 & y = 1 \\ -1 & y = -1,\ x < m \\ 0 & \text{otherwise} \end{cases}",
        range=r"[0, \infty)",
        use="On the distance between two embeddings, to pull similar pairs together and push others apart.",
        pitfalls=[
            "It is not the hinge loss of a support vector machine, and on anything but a distance it has no minimum."
        ],
        request={"input": [0.5, 4], "target": [1, -1]},
    )
    torch_name, goal, target_form = "HingeEmbeddingLoss", None, "sign"
    type: Literal["hinge_embedding"] = "hinge_embedding"
    margin: float = 1.0


class RegressionLoss(LossSpec):
    goal, target_form = "regression", "quantity"


class L1Loss(RegressionLoss):
    """|x − y|."""

    guide = Guide(
        formula="|x - y|",
        derivative=r"\operatorname{sign}(x - y)",
        range=r"[0, \infty)",
        use="For regression with outliers. It learns the median.",
        pitfalls=["Its gradient doesn't shrink near the target, so it needs a falling rate to settle."],
    )
    torch_name = "L1Loss"
    aliases = ("mae",)
    type: Literal["l1"] = "l1"


class MseLoss(RegressionLoss):
    """(x − y)²."""

    guide = Guide(
        formula="(x - y)^2",
        derivative=r"2\,(x - y)",
        range=r"[0, \infty)",
        use="The first choice for regression. It learns the mean.",
        pitfalls=[
            "A few outliers can dominate it.",
            "torch would broadcast [N, 1] against [N] and compare every pair; here that is refused.",
        ],
    )
    torch_name = "MSELoss"
    type: Literal["mse"] = "mse"


class SmoothL1Loss(RegressionLoss):
    """(x − y)² / (2·`beta`) within `beta` of the target, |x − y| − `beta`/2 beyond."""

    guide = Guide(
        formula=r"\begin{cases} (x - y)^2 / 2\beta & |x - y| < \beta \\ |x - y| - \beta/2 & \text{otherwise} "
        r"\end{cases}",
        derivative=r"\begin{cases} (x - y)/\beta & |x - y| < \beta \\ \operatorname{sign}(x - y) & "
        r"\text{otherwise} \end{cases}",
        range=r"[0, \infty)",
        use="For regression that should settle smoothly and shrug off outliers, as in box coordinates.",
        pitfalls=["`beta` is in the target's units. It equals `huber` only when it is 1."],
    )
    torch_name = "SmoothL1Loss"
    type: Literal["smooth_l1"] = "smooth_l1"
    beta: NonNegative = 1.0


class HuberLoss(RegressionLoss):
    """(x − y)²/2 within `delta` of the target, `delta`·(|x − y| − `delta`/2) beyond."""

    guide = Guide(
        formula=r"\begin{cases} (x - y)^2 / 2 & |x - y| < \delta \\ \delta\,(|x - y| - \delta/2) & "
        r"\text{otherwise} \end{cases}",
        derivative=r"\min(\max(x - y,\ -\delta),\ \delta)",
        range=r"[0, \infty)",
        use="Like `mse`, but with the pull of any one sample capped at `delta`.",
        pitfalls=["It is `delta` times `smooth_l1`, so changing `delta` also changes the gradient's scale."],
    )
    torch_name = "HuberLoss"
    type: Literal["huber"] = "huber"
    delta: Positive = 1.0


class PoissonNllLoss(RegressionLoss):
    """e^x − y·x: the negative log-likelihood of a count y whose rate is e^x."""

    guide = Guide(
        formula="e^x - y x",
        derivative="e^x - y",
        range=r"(-\infty, \infty)",
        use="For counts, such as visits or claims.",
        pitfalls=[
            "By default the input is the log of the rate, and a large one overflows.",
            "Without `full`, a negative value is no mistake.",
        ],
    )
    torch_name = "PoissonNLLLoss"
    type: Literal["poisson_nll"] = "poisson_nll"
    log_input: bool = True
    """False takes the input as the rate itself."""
    full: bool = False
    """Adds Stirling's approximation of log(y!), which doesn't change the gradient."""
    eps: NonNegative = 1e-8


Loss = TypeAliasType("Loss", Annotated[LossSpec, spec_union("loss", LossSpec)])


class LossRequest(Calculation):
    model_config = example(loss="cross_entropy", input=[[0.4, -1.2, 2.0], [1.5, 0.3, -0.7]], target=[2, 1])

    loss: Loss
    input: Tensor
    target: Tensor


class LossEcho(Reply):
    loss: Loss


class LossReply(Reply):
    spec: LossEcho
    output: ReplyTensor
    gradient: ReplyTensor
    """Of the output's sum, by `input`."""
    warnings: list[Notice]
