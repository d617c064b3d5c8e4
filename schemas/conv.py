"""Convolution arithmetic: requests and replies."""

from typing import Annotated, Literal

from pydantic import Field

from schemas.base import Count, Model, Notice, Reply, Shape, Tally, example, integer
from schemas.layers.windows import Extent, Margin, WindowLayer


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
    parameter_count: Tally
    macs: Tally
    """Multiply-accumulates for the whole batch, without biases. A transposed convolution counts by its input."""
    warnings: list[Notice]


Unknown = Literal["input_size", "output_size", "kernel_size", "stride", "padding", "dilation", "output_padding"]


class ConvSolveRequest(Model):
    """One axis. Give every size but those in `solve_for`; paddings default to 0, and stride and dilation to 1."""

    model_config = example(
        operation="conv", solve_for=["kernel_size", "padding"], input_size=32, output_size=16, stride=2
    )

    operation: Literal["conv", "conv_transpose", "pool"]
    solve_for: Annotated[list[Unknown], Field(min_length=1, max_length=7)]
    input_size: Count | None = None
    output_size: Count | None = None
    kernel_size: Extent | None = None
    stride: Extent | None = None
    padding: Margin | None = None
    """On each side."""
    dilation: Extent | None = None
    output_padding: Margin | None = None
    limit: Annotated[int, *integer(1, 10_000)] = 100


class ConvSolution(Reply):
    input_size: int
    output_size: int
    kernel_size: int
    stride: int
    padding: int
    dilation: int
    output_padding: int


class ConvSolveReply(Reply):
    solutions: list[ConvSolution]
    """Simplest first: by the sum of the unknowns, then in the order of `solve_for`."""
    total: int
    """Within the bounds."""
    bounds: dict[str, list[int]]
    """The lowest and highest value of each unknown that `total` covers."""
    warnings: list[Notice]
