"""Losses and their gradients."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from schemas.base import Notice
from schemas.errors import InvalidInput, at
from schemas.limits import Limits
from schemas.losses import BceLoss, CrossEntropyLoss, LossEcho, LossReply, LossRequest, LossSpec
from schemas.tensors import Array, cells
from services.formulas.tensors import (
    are_indices,
    check_shape,
    check_values,
    to_array,
    to_tensor,
    torch_dtype,
    torch_refusals,
)


def build_loss(spec: LossSpec, dtype: torch.dtype = torch.float32) -> nn.Module:
    arguments = {
        name: torch.tensor(value, dtype=dtype) if isinstance(value, list) else value
        for name, value in spec.arguments().items()
    }
    loss: nn.Module = getattr(nn, spec.torch_name)(**arguments)
    return loss


def _class_axis(shape: Sequence[int]) -> int:
    return 1 if len(shape) > 1 else 0


def check_weights(spec: LossSpec, shape: Sequence[int]) -> None:
    """Refuse weights that don't fit an input of this shape."""
    if isinstance(spec, CrossEntropyLoss):
        allowed, each = {shape[_class_axis(shape)]}, "class"
    else:
        allowed, each = {1, shape[-1] if shape else 1}, "entry of the input's last axis"
    for name, weights in spec.arguments().items():
        if isinstance(weights, list) and len(weights) not in allowed:
            raise InvalidInput(
                f"there are {len(weights)} weights; give {max(allowed)}, one for each {each}", f"/{name}"
            )


def _check_probabilities(array: Array, way_out: str, pointer: str) -> None:
    check_values(array, (array >= 0) & (array <= 1), way_out, pointer)


def _class_target(spec: CrossEntropyLoss, request: LossRequest, warnings: list[Notice]) -> torch.Tensor:
    """Read the target of a cross-entropy: probabilities when shaped like the input, class indices otherwise."""
    shape, target = request.input.shape, request.target
    axis = _class_axis(shape)
    if not shape or not shape[axis]:
        raise InvalidInput(
            "cross_entropy needs a logit for each class, as [classes] or [batch, classes, ...]", "/input"
        )
    if target.shape == shape:
        if spec.ignore_index >= 0:
            raise InvalidInput(
                "`ignore_index` works on class indices, but this target holds probabilities; leave it out",
                "/loss/ignore_index",
            )
        if not np.allclose(target.sum(axis, dtype=np.float64), 1, atol=1e-2):
            detail = "the target is shaped like the input, so it is read as probabilities, but they don't sum to 1"
            warnings.append(Notice(code="target_not_probabilities", detail=detail))
        return to_tensor(target, request.dtype)

    index_shape = shape[:axis] + shape[axis + 1 :]
    if len(shape) == 1 and target.shape == (1,):  # torch takes one sample's class in a list too
        target = target.reshape(())
    check_shape(target, index_shape, f"the input {list(shape)} for probabilities or, for class indices", "/target")
    ignored = target == np.float64(spec.ignore_index)
    way_out = f"a class index is a whole number from 0 to {shape[axis] - 1}, or `ignore_index`"
    check_values(target, are_indices(target, shape[axis]) | ignored, way_out, "/target")
    if target.size and ignored.all():
        detail = "every target is `ignore_index`, so nothing is summed, and a mean is NaN"
        warnings.append(Notice(code="all_targets_ignored", detail=detail))
    return to_tensor(target, "int64")


def evaluate(request: LossRequest, limits: Limits) -> LossReply:
    """Compute a loss, and its gradient by the input."""
    spec, shape = request.loss, request.input.shape
    limits.check(
        "max_numbers", cells(shape) + (cells(request.target.shape) if spec.reduction == "none" else 1), "/input"
    )
    warnings: list[Notice] = []
    if isinstance(spec, CrossEntropyLoss):
        target = _class_target(spec, request, warnings)
    else:
        check_shape(request.target, shape, "the input, since broadcasting would compare the wrong pairs", "/target")
        target = to_tensor(request.target, request.dtype)
    if isinstance(spec, BceLoss):
        _check_probabilities(
            request.input, "bce takes probabilities from 0 to 1; for logits use bce_with_logits", "/input"
        )
        _check_probabilities(request.target, "a target of bce is from 0 to 1", "/target")
    with at("loss"):
        check_weights(spec, shape)

    x = to_tensor(request.input, request.dtype).requires_grad_()
    with torch_refusals("/loss"):
        output = build_loss(spec, torch_dtype(request.dtype))(x, target)
        (gradient,) = torch.autograd.grad(output.sum(), x)
    return LossReply(spec=LossEcho(loss=spec), output=to_array(output), gradient=to_array(gradient), warnings=warnings)
