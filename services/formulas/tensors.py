"""Between the wire's arrays and torch's tensors."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from schemas.base import Notice
from schemas.errors import InvalidInput
from schemas.tensors import Array


def torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, name)
    return dtype


def to_tensor(array: Array, dtype: str) -> torch.Tensor:
    tensor, wanted = torch.from_numpy(array), torch_dtype(dtype)
    return tensor if tensor.dtype is wanted else tensor.to(wanted)  # even an idle `to` shows in a small request


def to_array(tensor: torch.Tensor) -> Array:
    """numpy has no bfloat16, so that comes back as the float32 that holds it exactly."""
    tensor = tensor.detach()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def rounded(array: Array, dtype: str) -> Array:
    """The values as that dtype holds them."""
    return to_array(to_tensor(array, dtype))


def gradient_by(output: torch.Tensor, x: torch.Tensor, grad_output: torch.Tensor) -> torch.Tensor:
    """`torch.autograd.grad` for one leaf.

    Most activations and losses are one or two nodes in a row, and starting the engine costs more than running them.
    """
    node: Any = output.grad_fn
    nodes: list[Any] = []
    while len(nodes) < 2 and node and len(sources := node.next_functions) == 1:
        nodes.append(node)
        node = sources[0][0]
    if getattr(node, "variable", None) is not x:
        return torch.autograd.grad(output, x, grad_output, retain_graph=True)[0]
    with torch.no_grad():
        for node in nodes:
            grad_output = node(grad_output)
    return grad_output


def check_shape(array: Array, shape: Sequence[int], whose: str, pointer: str = "") -> None:
    if list(array.shape) != list(shape):
        raise InvalidInput(f"this has shape {list(array.shape)}, but it must match {whose}: {list(shape)}", pointer)


def check_values(array: Array, valid: Array, way_out: str, pointer: str = "") -> None:
    """Refuse the first value that isn't valid, naming it and its place."""
    if not valid.all():
        index = np.unravel_index(np.argmin(valid), valid.shape)
        place = "".join(f"[{i}]" for i in index) or "the value"
        raise InvalidInput(f"{place} is {float(array[index]):.15g}, but {way_out}", pointer)


def nan_warnings(results: Iterable[Array], **given: Array) -> list[Notice]:
    """Explain a NaN among the results that follows from a non-finite value among the inputs."""
    if not any(result.size and math.isnan(result.min()) for result in results):
        return []
    names = [f"`{name}`" for name, array in given.items() if not np.isfinite(array).all()]
    detail = f"NaN comes from the NaN or infinite values in {' and '.join(names)}, as in torch: ∞ − ∞ and 0 × ∞ are NaN"
    return [Notice(code="non_finite_input", detail=detail)] if names else []


def are_indices(array: Array, count: int) -> Array:
    """Which values are whole numbers from 0 to `count` − 1."""
    valid: Array = (array >= 0) & (array < np.float64(count)) & (array == np.floor(array))
    return valid


def resolve_axis(axis: int, rank: int, pointer: str) -> int:
    """Count an axis from the front. As in torch, a scalar has one."""
    rank = max(rank, 1)
    if not -rank <= axis < rank:
        raise InvalidInput(f"the input has no axis {axis}; use one from {-rank} to {rank - 1}", pointer)
    return axis % rank


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)


@contextmanager
def torch_refusals(pointer: str) -> Iterator[None]:
    """Pass on what torch itself refuses, such as a kernel that it lacks for a dtype, as the spec's fault."""
    try:
        yield
    except (RuntimeError, ValueError, IndexError, ArithmeticError) as error:
        if is_out_of_memory(error):
            raise MemoryError from error
        reason = str(error).partition("\n")[0][:200].rstrip(".")
        raise InvalidInput(f"torch refuses this: {reason}. Change the parameters or the `dtype`", pointer) from error
