"""Layers that slide a window: convolutions, transposed convolutions and pools."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field
from typing_extensions import TypeAliasType

from schemas.base import Count, integer, written_as
from schemas.specs import Guide, Spec, spec_union

MAX_EXTENT = 2**20


Extent = Annotated[int, *integer(1, MAX_EXTENT)]
Margin = Annotated[int, *integer(0, MAX_EXTENT)]
_Sides = Annotated[list[Margin], Field(min_length=2, max_length=2)]

Extents = Annotated[
    Extent | Annotated[list[Extent], Field(max_length=3)],
    written_as(f"a whole number from 1 to {MAX_EXTENT:,}, or a list with one per axis"),
]
Margins = Annotated[
    Margin | Annotated[list[Margin], Field(max_length=3)],
    written_as(f"a whole number from 0 to {MAX_EXTENT:,}, or a list with one per axis"),
]
Padding = Annotated[
    Margin | Annotated[list[Margin | _Sides], Field(max_length=3)] | Literal["valid", "same", "full"],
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
    guide = Guide(
        formula=r"y_{o,i} = b_o + \sum_{c,k} w_{o,c,k}\,x_{c,\ iS + kD - P}",
        derivative=r"\partial_{w_{o,c,k}} = \sum_i g_{o,i}\,x_{c,\ iS + kD - P},"
        r"\quad \partial_x = \operatorname{conv}^\top(g)",
        use="For data where the same local pattern matters anywhere: signals, images, volumes.",
        pitfalls=[
            "The output size is rounded down, so a stride can leave the last cells unread.",
            "Before a batch norm the bias is cancelled; turn it off.",
            "The kernel is not flipped, unlike in a mathematical convolution.",
        ],
        example={"out_channels": 8, "kernel_size": 3, "padding": "same"},
    )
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
    guide = Guide(
        formula=r"y_{o,\ iS + kD - P} \mathrel{+}= \sum_c w_{c,o,k}\,x_{c,i}",
        derivative=r"\partial_{x_{c,i}} = \sum_{o,k} w_{c,o,k}\,g_{o,\ iS + kD - P}",
        use="For learned upsampling, in generators and decoders.",
        pitfalls=[
            "A kernel that isn't a multiple of the stride overlaps unevenly, and leaves a checkerboard.",
            "`padding` crops the output. It restores a convolution's shape, not its values.",
        ],
        example={"out_channels": 8, "kernel_size": 4, "stride": 2, "padding": 1},
    )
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
    guide = Guide(
        formula=r"y_{c,i} = \max_k x_{c,\ iS + kD - P}",
        derivative=r"\partial_{x_j} = \sum_{i :\ j \text{ is the largest in window } i} g_i",
        use="To shrink a feature map and keep the strongest response.",
        pitfalls=[
            "Only the largest cell of each window gets a gradient.",
            "An odd size loses its last cell, unless `ceil_mode` is on.",
        ],
        example={"kernel_size": 2},
    )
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
    guide = Guide(
        formula=r"y_{c,i} = \frac{1}{K} \sum_k x_{c,\ iS + k - P}",
        derivative=r"\partial_{x_j} = \frac{1}{K} \sum_{i :\ j \text{ is in window } i} g_i",
        use="To shrink a feature map smoothly.",
        pitfalls=["By default padding counts as zeros, which darkens the border."],
        example={"kernel_size": 2},
    )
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
