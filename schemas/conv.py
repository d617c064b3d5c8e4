"""Layers that slide a window: convolutions, transposed convolutions and pools."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field
from typing_extensions import TypeAliasType

from schemas.base import Count, Model, Notice, Reply, Shape, example, integer, written_as
from schemas.specs import Spec, spec_union

MAX_EXTENT = 2**20


_Extent = Annotated[int, *integer(1, MAX_EXTENT)]
_Margin = Annotated[int, *integer(0, MAX_EXTENT)]
_Sides = Annotated[list[_Margin], Field(min_length=2, max_length=2)]

Extents = Annotated[
    _Extent | Annotated[list[_Extent], Field(max_length=3)],
    written_as(f"a whole number from 1 to {MAX_EXTENT:,}, or a list with one per axis"),
]
Margins = Annotated[
    _Margin | Annotated[list[_Margin], Field(max_length=3)],
    written_as(f"a whole number from 0 to {MAX_EXTENT:,}, or a list with one per axis"),
]
Padding = Annotated[
    _Margin | Annotated[list[_Margin | _Sides], Field(max_length=3)] | Literal["valid", "same", "full"],
    written_as(
        f"a whole number from 0 to {MAX_EXTENT:,}, a list with a number or [before, after] per axis, "
        '"valid", "same" or "full"'
    ),
]


class WindowSpec(Spec):
    """Input is [batch, channels] followed by `axes` spatial axes."""

    axes: ClassVar[int]

    kernel_size: Extents
    padding: Padding = 0
    """`same` gives ⌈size/stride⌉ outputs, the odd cell after; on a transposed convolution, size·stride."""


class FilterSpec(WindowSpec):
    in_channels: Count | None = None
    """Follows from the input."""
    out_channels: Count
    stride: Extents = 1
    dilation: Extents = 1
    groups: Count = 1
    bias: bool = True


class ConvSpec(FilterSpec):
    padding_mode: Literal["zeros", "reflect", "replicate", "circular"] = "zeros"


class Conv1dLayer(ConvSpec):
    """Cross-correlation over [batch, channels, length]."""

    torch_name, axes = "Conv1d", 1
    type: Literal["conv1d"] = "conv1d"


class Conv2dLayer(ConvSpec):
    """Cross-correlation over [batch, channels, height, width]."""

    torch_name, axes = "Conv2d", 2
    type: Literal["conv2d"] = "conv2d"


class Conv3dLayer(ConvSpec):
    """Cross-correlation over [batch, channels, depth, height, width]."""

    torch_name, axes = "Conv3d", 3
    type: Literal["conv3d"] = "conv3d"


class ConvTransposeSpec(FilterSpec):
    output_padding: Margins = 0
    """Extra outputs at the end of each axis; picks among the sizes that a strided convolution maps to one."""


class ConvTranspose1dLayer(ConvTransposeSpec):
    """The gradient of `conv1d` by its input."""

    torch_name, axes = "ConvTranspose1d", 1
    type: Literal["conv_transpose1d"] = "conv_transpose1d"


class ConvTranspose2dLayer(ConvTransposeSpec):
    """The gradient of `conv2d` by its input."""

    torch_name, axes = "ConvTranspose2d", 2
    type: Literal["conv_transpose2d"] = "conv_transpose2d"


class ConvTranspose3dLayer(ConvTransposeSpec):
    """The gradient of `conv3d` by its input."""

    torch_name, axes = "ConvTranspose3d", 3
    type: Literal["conv_transpose3d"] = "conv_transpose3d"


class PoolSpec(WindowSpec):
    stride: Extents | None = None
    """By default, the kernel's size."""
    ceil_mode: bool = False


class MaxPoolSpec(PoolSpec):
    dilation: Extents = 1


class MaxPool1dLayer(MaxPoolSpec):
    """The largest value in each window of [batch, channels, length]."""

    torch_name, axes = "MaxPool1d", 1
    type: Literal["max_pool1d"] = "max_pool1d"


class MaxPool2dLayer(MaxPoolSpec):
    """The largest value in each window of [batch, channels, height, width]."""

    torch_name, axes = "MaxPool2d", 2
    type: Literal["max_pool2d"] = "max_pool2d"


class MaxPool3dLayer(MaxPoolSpec):
    """The largest value in each window of [batch, channels, depth, height, width]."""

    torch_name, axes = "MaxPool3d", 3
    type: Literal["max_pool3d"] = "max_pool3d"


class AvgPoolSpec(PoolSpec):
    count_include_pad: bool = True


class AvgPool1dLayer(AvgPoolSpec):
    """The mean of each window of [batch, channels, length]."""

    torch_name, axes = "AvgPool1d", 1
    type: Literal["avg_pool1d"] = "avg_pool1d"


class AvgPool2dLayer(AvgPoolSpec):
    """The mean of each window of [batch, channels, height, width]."""

    torch_name, axes = "AvgPool2d", 2
    type: Literal["avg_pool2d"] = "avg_pool2d"
    divisor_override: Count | None = None


class AvgPool3dLayer(AvgPoolSpec):
    """The mean of each window of [batch, channels, depth, height, width]."""

    torch_name, axes = "AvgPool3d", 3
    type: Literal["avg_pool3d"] = "avg_pool3d"
    divisor_override: Count | None = None


WindowLayer = TypeAliasType("WindowLayer", Annotated[WindowSpec, spec_union("convolution or pool", WindowSpec)])


class ConvShapeRequest(Model):
    model_config = example(
        layer={"type": "conv2d", "out_channels": 64, "kernel_size": 7, "stride": 2, "padding": 3},
        input_shape=[1, 3, 224, 224],
    )

    layer: WindowLayer
    input_shape: Shape


class ConvShapeEcho(Reply):
    layer: WindowLayer


class ConvShapeReply(Reply):
    spec: ConvShapeEcho
    output_shape: list[int]
    padding: list[list[int]]
    """[before, after] per axis."""
    unused: list[int]
    """Trailing inputs that no window reads, per axis."""
    parameter_count: int
    macs: int
    """Multiply-accumulates for the whole batch, without biases. A transposed convolution counts by its input."""
    warnings: list[Notice]
