"""The plan of a network: what every layer does to a shape, what it costs, and how to construct it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from schemas.errors import InvalidInput
from schemas.specs import Spec
from services.formulas.conv import Window

S = TypeVar("S", bound=Spec)
Shape = tuple[int, ...]

ONLY_REARRANGING = ("flatten", "reshape", "permute", "identity")  # their output is a view of their input
_SPATIAL_AXES = {1: ["length"], 2: ["height", "width"], 3: ["depth", "height", "width"]}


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
    branches: bool = False  # the children all take this block's input, rather than running one after another
    path: str = ""  # a JSON pointer from the network to this layer, or to the preset that it comes from

    def leaves(self) -> Sequence["Plan"]:
        """The layers that aren't blocks, in the order that they run."""
        return self._leaves if self.children else (self,)

    @cached_property
    def _leaves(self) -> Sequence["Plan"]:
        return tuple(leaf for child in self.children for leaf in child.leaves())

    def named_leaves(self, name: str = "") -> Iterator[tuple[str, "Plan"]]:
        """Those layers, each with the name of its module in the built network."""
        if not self.children:
            yield name, self
        for index, child in enumerate(self.children):
            yield from child.named_leaves(f"{name}.{index}" if name else str(index))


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


def check_spatial(spec: Spec, shape: Shape, axes: int) -> None:
    """Refuse an input that isn't [batch, channels] and this many spatial axes, or that is empty but for its batch."""
    check_axes(spec, shape, "batch", "channels", *_SPATIAL_AXES[axes])
    if 0 in shape[1:]:
        raise InvalidInput(f"the input has shape {list(shape)}, but only its batch may be empty")


def per_axis(spec: Spec, name: str, axes: int, default: int = 0) -> list[Any]:
    """A parameter that may be one value or a list, as a list."""
    value = getattr(spec, name, default)
    if not isinstance(value, list):
        return [value] * axes
    if len(value) != axes:
        pairs = "; [before, after] goes inside the list, as [[1, 2]]" if name == "padding" else ""
        detail = f"{spec.type} takes one number or a list of {axes}, one per axis, but this has {len(value)}{pairs}"
        raise InvalidInput(detail, f"/{name}")
    return value


def torch_call(spec: Spec) -> Call:
    """The call for a layer whose parameters are exactly torch's."""
    return Call(spec.torch_name, spec.arguments())
