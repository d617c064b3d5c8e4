"""Losses and their gradients."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from schemas.base import Notice
from schemas.errors import InvalidInput, at
from schemas.limits import Limits
from schemas.losses import (
    BceLoss,
    BceWithLogitsLoss,
    ClassLoss,
    CrossEntropyLoss,
    FocalLoss,
    KlDivLoss,
    LossEcho,
    LossReply,
    LossRequest,
    LossSpec,
    MultilabelSoftMarginLoss,
    MultiMarginLoss,
)
from schemas.tensors import Array, cells
from services.formulas.tensors import (
    are_indices,
    check_shape,
    check_values,
    nan_warnings,
    to_array,
    to_tensor,
    torch_dtype,
    torch_refusals,
)

Criterion = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # from outputs and targets to a loss


class _KlDivergence(nn.Module):
    """Unlike torch's, its `batchmean` takes a vector as one sample."""

    def __init__(self, spec: KlDivLoss) -> None:
        super().__init__()
        self.spec = spec

    def forward(self, x: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        terms = functional.kl_div(x, target, reduction="none", log_target=self.spec.log_target)
        if self.spec.reduction == "batchmean":
            return terms.sum() / (len(x) if x.ndim > 1 else 1)
        return _reduce(terms, self.spec.reduction)


class _Focal(nn.Module):
    """Lin et al., "Focal Loss for Dense Object Detection", on logits."""

    def __init__(self, spec: FocalLoss) -> None:
        super().__init__()
        self.spec = spec

    def forward(self, x: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        alpha = self.spec.alpha
        miss = target * (-x).sigmoid() + (1 - target) * x.sigmoid()
        # A `gamma` below 1 has an infinite slope at 0, which a confident answer would reach.
        focus = miss.clamp(min=torch.finfo(x.dtype).tiny) ** self.spec.gamma
        terms = focus * functional.binary_cross_entropy_with_logits(x, target, reduction="none")
        if alpha >= 0:
            terms = terms * (alpha * target + (1 - alpha) * (1 - target))
        return _reduce(terms, self.spec.reduction)


def _reduce(terms: torch.Tensor, reduction: str) -> torch.Tensor:
    return terms if reduction == "none" else terms.sum() if reduction == "sum" else terms.mean()


def build_loss(spec: LossSpec, dtype: torch.dtype = torch.float32) -> nn.Module:
    match spec:
        case KlDivLoss():
            return _KlDivergence(spec)
        case FocalLoss():
            return _Focal(spec)
    arguments = {
        name: torch.tensor(value, dtype=dtype) if isinstance(value, list) else value
        for name, value in spec.arguments().items()
    }
    loss: nn.Module = getattr(nn, spec.torch_name)(**arguments)
    return loss


def class_axis(shape: Sequence[int]) -> int:
    return 1 if len(shape) > 1 else 0


def check_weights(spec: LossSpec, shape: Sequence[int]) -> None:
    """Refuse weights that don't fit an input of this shape."""
    if isinstance(spec, ClassLoss):
        allowed, each = {shape[class_axis(shape)]}, "class"
    else:
        allowed, each = {1, shape[-1] if shape else 1}, "entry of the input's last axis"
    for name, weights in spec.arguments().items():
        if isinstance(weights, list) and len(weights) not in allowed:
            raise InvalidInput(
                f"there are {len(weights)} weights; give {max(allowed)}, one for each {each}", f"/{name}"
            )


def _check_probabilities(array: Array, way_out: str, pointer: str) -> None:
    check_values(array, (array >= 0) & (array <= 1), way_out, pointer)


def _class_target(spec: ClassLoss, request: LossRequest) -> torch.Tensor:
    """Class indices or, for a cross-entropy whose target is shaped like its input, probabilities."""
    shape, target = request.input.shape, request.target
    axis, ignore_index = class_axis(shape), getattr(spec, "ignore_index", np.nan)
    if not shape or not shape[axis] or (isinstance(spec, MultiMarginLoss) and len(shape) > 2):
        raise InvalidInput(f"{spec.type} takes a score for each class, as [classes] or [batch, classes]", "/input")
    takes_probabilities = isinstance(spec, CrossEntropyLoss)
    if takes_probabilities and target.shape == shape:
        if ignore_index >= 0:
            detail = "`ignore_index` works on class indices, but this target holds probabilities; leave it out"
            raise InvalidInput(detail, "/loss/ignore_index")
        return to_tensor(target, request.dtype)

    if len(shape) == 1 and target.shape == (1,):  # torch takes one sample's class in a list too
        target = target.reshape(())
    whose = "the input without its class axis" + (", or with it for probabilities" if takes_probabilities else "")
    check_shape(target, shape[:axis] + shape[axis + 1 :], whose, "/target")
    valid = are_indices(target, shape[axis]) | (target == np.float64(ignore_index))
    check_values(target, valid, f"a class index is a whole number from 0 to {shape[axis] - 1}", "/target")
    return to_tensor(target, "int64")


def _target(spec: LossSpec, request: LossRequest) -> torch.Tensor:
    if isinstance(spec, ClassLoss):
        return _class_target(spec, request)
    check_shape(
        request.target, request.input.shape, "the input, since broadcasting would compare the wrong pairs", "/target"
    )
    if isinstance(spec, BceLoss):
        _check_probabilities(
            request.input, "bce takes probabilities from 0 to 1; for logits use bce_with_logits", "/input"
        )
        _check_probabilities(request.target, "a target of bce is from 0 to 1", "/target")
    return to_tensor(request.target, request.dtype)


def _warnings(spec: LossSpec, x: Array, target: Array) -> Iterator[Notice]:
    if not target.size:
        return
    if isinstance(spec, CrossEntropyLoss) and target.shape == x.shape:
        if not np.allclose(target.sum(class_axis(x.shape), dtype=np.float64), 1, atol=1e-2):
            detail = "the target is shaped like the input, so it is read as probabilities, but they don't sum to 1"
            yield Notice(code="target_not_probabilities", detail=detail)
    elif (target == np.float64(getattr(spec, "ignore_index", np.nan))).all():
        detail = "every target is `ignore_index`, so nothing is summed, and a mean is NaN"
        yield Notice(code="all_targets_ignored", detail=detail)
    if spec.follows == "log_softmax" and (x > 0).any():
        detail = f"{spec.type} takes log-probabilities, which are never positive; apply log_softmax first"
        yield Notice(code="input_not_log_probabilities", detail=detail)
    if spec.target_form == "sign" and (np.abs(target) != 1).any():
        yield Notice(code="target_not_signs", detail=f"{spec.type} is meant for targets of 1 and -1")


def _differentiate(spec: LossSpec, request: LossRequest) -> tuple[Array, Array]:
    x, target = to_tensor(request.input, request.dtype).requires_grad_(), _target(spec, request)
    with at("loss"):
        check_weights(spec, x.shape)
    with torch_refusals("/loss"):
        output = build_loss(spec, torch_dtype(request.dtype))(x, target)
        (gradient,) = torch.autograd.grad(output.sum(), x)
    return to_array(output), to_array(gradient)


def unreduced(request: LossRequest) -> tuple[Array, Array]:
    """The loss of each value or, with classes, of each sample; and the gradient of their sum."""
    spec = request.loss
    if isinstance(spec, MultilabelSoftMarginLoss):  # torch always averages its labels
        spec = BceWithLogitsLoss(weight=spec.weight)
    return _differentiate(spec.model_copy(update={"reduction": "none"}), request)


def evaluate(request: LossRequest, limits: Limits) -> LossReply:
    """Compute a loss, and its gradient by the input."""
    spec = request.loss
    outputs = cells(request.target.shape) if spec.reduction == "none" else 1
    limits.check("max_numbers", cells(request.input.shape) + outputs, "/input")
    output, gradient = _differentiate(spec, request)
    warnings = list(_warnings(spec, request.input, request.target))
    warnings += nan_warnings([output, gradient], input=request.input, target=request.target)
    return LossReply(spec=LossEcho(loss=spec), output=output, gradient=gradient, warnings=warnings)
