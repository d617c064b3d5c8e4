"""Losses."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypeAliasType

from schemas.base import Index, NonNegative, Notice, Reply, Share, example
from schemas.specs import Spec, spec_union
from schemas.tensors import Calculation, ReplyTensor, Tensor

Weights = Annotated[list[NonNegative], Field(min_length=1)]


class LossSpec(Spec):
    """`torch_name` is the class in `torch.nn` that takes the spec's parameters."""

    reduction: Literal["mean", "sum", "none"] = "mean"


class CrossEntropyLoss(LossSpec):
    """−log softmax(x)[class], on logits. A target shaped like the input holds probabilities, else class indices."""

    torch_name = "CrossEntropyLoss"
    type: Literal["cross_entropy"] = "cross_entropy"
    weight: Weights | None = None
    """One per class."""
    ignore_index: Index = -100
    label_smoothing: Share = 0.0


class BinaryLoss(LossSpec):
    weight: Weights | None = None
    """One per entry of the last axis, or one for all."""


class BceLoss(BinaryLoss):
    """−y·log(p) − (1 − y)·log(1 − p), on probabilities."""

    torch_name = "BCELoss"
    type: Literal["bce"] = "bce"


class BceWithLogitsLoss(BinaryLoss):
    """`bce` after a sigmoid, in a form that doesn't saturate."""

    torch_name = "BCEWithLogitsLoss"
    type: Literal["bce_with_logits"] = "bce_with_logits"
    pos_weight: Weights | None = None
    """Scales the positive term: one per entry of the last axis, or one for all."""


class DistanceLoss(LossSpec):
    """A loss on the difference between input and target."""


class L1Loss(DistanceLoss):
    """|x − y|."""

    torch_name = "L1Loss"
    aliases = ("mae",)
    type: Literal["l1"] = "l1"


class MseLoss(DistanceLoss):
    """(x − y)²."""

    torch_name = "MSELoss"
    type: Literal["mse"] = "mse"


class SmoothL1Loss(DistanceLoss):
    """(x − y)² / (2·`beta`) within `beta` of the target, |x − y| − `beta`/2 beyond."""

    torch_name = "SmoothL1Loss"
    type: Literal["smooth_l1"] = "smooth_l1"
    beta: NonNegative = 1.0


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
