"""Activations and their derivatives."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import nn

from schemas.activations import (
    ActivationEcho,
    ActivationReply,
    ActivationRequest,
    ActivationSpec,
    LogSoftmaxActivation,
    PreluActivation,
    SoftmaxFamilySpec,
    SoftminActivation,
)
from schemas.base import Notice
from schemas.errors import InvalidInput, at
from schemas.limits import Limits
from schemas.tensors import Array, cells
from services.formulas.tensors import (
    check_shape,
    gradient_by,
    nan_warnings,
    resolve_axis,
    to_array,
    to_tensor,
    torch_dtype,
    torch_refusals,
)


def check_activation(spec: ActivationSpec, shape: Sequence[int]) -> None:
    """Refuse an activation that doesn't fit an input of this shape."""
    match spec:
        case SoftmaxFamilySpec():
            resolve_axis(spec.dim, len(shape), "/dim")
        case PreluActivation():
            channels = shape[1] if len(shape) > 1 else 1
            if spec.num_parameters not in (1, channels):
                raise InvalidInput(
                    f"{spec.num_parameters} slopes don't fit an input with {channels} channels on axis 1; "
                    f"use 1 or {channels}",
                    "/num_parameters",
                )


@lru_cache(maxsize=128)
def _module(spec: ActivationSpec, dtype: str) -> nn.Module:
    # A slope drawn up in float32 and widened afterwards would be off by 1e-9.
    precision = {"dtype": torch_dtype(dtype)} if isinstance(spec, PreluActivation) else {}
    module: nn.Module = getattr(nn, spec.torch_name)(**spec.arguments(), **precision)
    return module.requires_grad_(False)


def _jacobian_parts(spec: SoftmaxFamilySpec, output: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each of the family has the Jacobian scale[i]·(δ[i, j] − s[j]). Give the scale and s."""
    if isinstance(spec, LogSoftmaxActivation):
        return torch.ones_like(output), output.exp()
    return -output if isinstance(spec, SoftminActivation) else output, output


def _jacobian(scale: torch.Tensor, s: torch.Tensor, dim: int) -> torch.Tensor:
    scale, s = (torch.atleast_1d(part).movedim(dim, -1) for part in (scale, s))  # [..., n]
    return torch.diag_embed(scale).addcmul_(scale.unsqueeze(-1), s.unsqueeze(-2), value=-1)


def count_saturated(spec: ActivationSpec, output: Array, margin: float) -> int | None:
    """How many outputs are within this share of the range from a bound; None if the activation has no bounds."""
    if (bounds := spec.bounds()) is None:
        return None
    low, high = bounds
    return int(
        np.count_nonzero(output <= low + margin * (high - low))
        + np.count_nonzero(output >= high - margin * (high - low))
    )


def evaluate(request: ActivationRequest, limits: Limits) -> ActivationReply:
    """Apply an activation, and differentiate it."""
    spec, shape = request.activation, request.input.shape
    with at("activation"):
        check_activation(spec, shape)
    tensors_in_reply = 2 if request.grad_output is None else 3
    if request.include_jacobian and isinstance(spec, SoftmaxFamilySpec):
        tensors_in_reply += shape[spec.dim] if shape else 1
    limits.check("max_numbers", tensors_in_reply * cells(shape), "/input")

    x = to_tensor(request.input, request.dtype).requires_grad_()
    with torch_refusals("/activation"):
        output = _module(spec, request.dtype)(x)

    jacobian, grad_input, warnings = None, None, []
    if isinstance(spec, SoftmaxFamilySpec):
        scale, s = _jacobian_parts(spec, output.detach())
        derivative = scale * (1 - s)
        if request.include_jacobian:
            jacobian = to_array(_jacobian(scale, s, spec.dim))
    else:
        derivative = gradient_by(output, x, torch.ones_like(output))
        if request.include_jacobian:
            detail = f"{spec.type} acts on each value alone, so its Jacobian is `derivative` on a diagonal"
            warnings.append(Notice(code="diagonal_jacobian", detail=detail))
    if request.grad_output is not None:
        check_shape(request.grad_output, shape, "the output", "/grad_output")
        grad_input = to_array(gradient_by(output, x, to_tensor(request.grad_output, request.dtype)))
    values = to_array(output)
    if saturated := count_saturated(spec, values, margin=1e-4):
        detail = f"{spec.type} is flat at {saturated} of the {values.size} inputs, so next to no gradient passes there"
        warnings.append(Notice(code="saturation", detail=detail))
    warnings += nan_warnings([values], input=request.input)

    return ActivationReply(
        spec=ActivationEcho(activation=spec),
        output=values,
        derivative=to_array(derivative),
        jacobian=jacobian,
        grad_input=grad_input,
        warnings=warnings,
    )
