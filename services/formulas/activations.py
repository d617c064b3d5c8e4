"""Activations and their derivatives."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, cast

import torch
from torch import nn

from schemas.activations import (
    ActivationEcho,
    ActivationReply,
    ActivationRequest,
    ActivationSpec,
    PreluActivation,
    SoftmaxActivation,
)
from schemas.base import Notice
from schemas.errors import InvalidInput, at
from schemas.limits import Limits
from schemas.tensors import cells
from services.formulas.tensors import (
    check_shape,
    resolve_axis,
    to_array,
    to_tensor,
    torch_dtype,
    torch_refusals,
)


def check_activation(spec: ActivationSpec, shape: Sequence[int]) -> None:
    """Refuse an activation that doesn't fit an input of this shape."""
    match spec:
        case SoftmaxActivation():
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


def _backward(output: torch.Tensor, x: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
    # Most activations are a single node of the graph, and starting autograd's engine costs more than running it.
    node: Any = output.grad_fn
    if node and len(sources := node.next_functions) == 1 and getattr(sources[0][0], "variable", None) is x:
        with torch.no_grad():
            return cast(torch.Tensor, node(gradient))
    return torch.autograd.grad(output, x, gradient, retain_graph=True)[0]


def _softmax_jacobian(output: torch.Tensor, dim: int) -> torch.Tensor:
    s = torch.atleast_1d(output).movedim(dim, -1)  # [..., n]
    return torch.diag_embed(s).sub_(s.unsqueeze(-1) * s.unsqueeze(-2))


def evaluate(request: ActivationRequest, limits: Limits) -> ActivationReply:
    """Apply an activation, and differentiate it."""
    spec, shape = request.activation, request.input.shape
    with at("activation"):
        check_activation(spec, shape)
    tensors_in_reply = 2 if request.grad_output is None else 3
    if request.include_jacobian and isinstance(spec, SoftmaxActivation):
        tensors_in_reply += shape[spec.dim] if shape else 1
    limits.check("max_numbers", tensors_in_reply * cells(shape), "/input")

    x = to_tensor(request.input, request.dtype).requires_grad_()
    with torch_refusals("/activation"):
        output = _module(spec, request.dtype)(x)

    jacobian, grad_input, warnings = None, None, []
    if isinstance(spec, SoftmaxActivation):
        derivative = output * (1 - output)
        if request.include_jacobian:
            jacobian = to_array(_softmax_jacobian(output.detach(), spec.dim))
    else:
        derivative = _backward(output, x, torch.ones_like(output))
        if request.include_jacobian:
            detail = f"{spec.type} acts on each value alone, so its Jacobian is `derivative` on a diagonal"
            warnings.append(Notice(code="diagonal_jacobian", detail=detail))
    if request.grad_output is not None:
        check_shape(request.grad_output, shape, "the output", "/grad_output")
        grad_input = to_array(_backward(output, x, to_tensor(request.grad_output, request.dtype)))

    return ActivationReply(
        spec=ActivationEcho(activation=spec),
        output=to_array(output),
        derivative=to_array(derivative),
        jacobian=jacobian,
        grad_input=grad_input,
        warnings=warnings,
    )
