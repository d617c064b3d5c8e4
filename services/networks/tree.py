"""The plan of a network: what every layer does to a shape, what it costs, and how to construct it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from schemas.errors import InvalidInput
from schemas.specs import Spec
from services.formulas.conv import Window

S = TypeVar("S", bound=Spec)
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Call:
    """A constructor call as data: a class in `torch.nn` or in our `modules`, given the modules `inside` it first."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    inside: tuple["Call", ...] = ()


@dataclass(frozen=True)
class Plan:
    """One layer or block, worked out for one input shape. No weights are allocated."""

    spec: Spec  # with what follows from the input filled in
    input_shape: Shape
    output_shape: Shape
    call: Call
    parameter_count: int = 0
    macs: int = 0
    windows: tuple[Window, ...] = ()
    children: tuple["Plan", ...] = ()
    path: str = ""  # a JSON pointer from the network to this layer

    def leaves(self) -> Iterator["Plan"]:
        """The layers that aren't blocks, in the order that they run."""
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()


def infer(spec: S, name: str, size: int, shape: Shape) -> S:
    """Fill in a size that follows from the input, or check the one that was given."""
    given = getattr(spec, name)
    if size == 0:
        raise InvalidInput(f"an input of shape {list(shape)} makes `{name}` 0; only the batch may be empty")
    if given not in (None, size):
        raise InvalidInput(
            f"`{name}` is {given}, but the input {list(shape)} makes it {size}; use {size} or leave it out", f"/{name}"
        )
    return spec.model_copy(update={name: size})


def check_axes(spec: Spec, shape: Shape, *axes: str) -> None:
    """Refuse an input that doesn't have these axes."""
    if len(shape) != len(axes):
        hint = "add a batch or channel axis of 1" if len(shape) < len(axes) else "reshape it, or pick another layer"
        raise InvalidInput(f"{spec.type} takes [{', '.join(axes)}], but its input has shape {list(shape)}; {hint}")
