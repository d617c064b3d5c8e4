"""Layers that bring the spatial axes to a given size."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from schemas.base import (
    Count,
    invalid,
    written_as,
)
from schemas.layers.basic import LayerSpec
from schemas.specs import Guide

_Scale = Annotated[float, Field(gt=0, le=2**20)]


class AdaptivePoolSpec(LayerSpec):
    axes: ClassVar[int]

    output_size: Annotated[
        Count | Annotated[list[Count | None], Field(max_length=3)],
        written_as("a size from 1, or a list with one per axis, where null keeps the input's"),
    ]


class AdaptiveAvgPoolSpec(AdaptivePoolSpec):
    """The mean of each cell of a grid."""

    guide = Guide(
        formula=r"y_i = \operatorname{mean}\{x_j : \lfloor i W / O \rfloor \le j < \lceil (i + 1) W / O \rceil\}",
        derivative=r"\partial_{x_j} = \sum_{i :\ j \text{ is in cell } i} g_i / n_i",
        use="With an `output_size` of 1, before a classifier: it accepts any input size and needs no weights.",
        pitfalls=["When the sizes don't divide, the cells differ in size and overlap."],
        example={"output_size": 1},
    )


class AdaptiveAvgPool1dLayer(AdaptiveAvgPoolSpec):
    """The mean of each cell of a grid laid over [batch, channels, length]."""

    torch_name, axes = "AdaptiveAvgPool1d", 1
    type: Literal["adaptive_avg_pool1d"] = "adaptive_avg_pool1d"


class AdaptiveAvgPool2dLayer(AdaptiveAvgPoolSpec):
    """The mean of each cell of a grid laid over [batch, channels, height, width]."""

    torch_name, axes = "AdaptiveAvgPool2d", 2
    type: Literal["adaptive_avg_pool2d"] = "adaptive_avg_pool2d"


class AdaptiveAvgPool3dLayer(AdaptiveAvgPoolSpec):
    """The mean of each cell of a grid laid over [batch, channels, depth, height, width]."""

    torch_name, axes = "AdaptiveAvgPool3d", 3
    type: Literal["adaptive_avg_pool3d"] = "adaptive_avg_pool3d"


class AdaptiveMaxPoolSpec(AdaptivePoolSpec):
    """The largest value of each cell of a grid."""

    guide = Guide(
        formula=r"y_i = \max\{x_j : \lfloor i W / O \rfloor \le j < \lceil (i + 1) W / O \rceil\}",
        derivative=r"\partial_{x_j} = \sum_{i :\ j \text{ is the largest in cell } i} g_i",
        use="To ask whether a pattern occurs anywhere, as in classifying text.",
        pitfalls=["It forgets where the pattern was, and how often."],
        example={"output_size": 1},
    )


class AdaptiveMaxPool1dLayer(AdaptiveMaxPoolSpec):
    """The largest value of each cell of a grid laid over [batch, channels, length]."""

    torch_name, axes = "AdaptiveMaxPool1d", 1
    type: Literal["adaptive_max_pool1d"] = "adaptive_max_pool1d"


class AdaptiveMaxPool2dLayer(AdaptiveMaxPoolSpec):
    """The largest value of each cell of a grid laid over [batch, channels, height, width]."""

    torch_name, axes = "AdaptiveMaxPool2d", 2
    type: Literal["adaptive_max_pool2d"] = "adaptive_max_pool2d"


class AdaptiveMaxPool3dLayer(AdaptiveMaxPoolSpec):
    """The largest value of each cell of a grid laid over [batch, channels, depth, height, width]."""

    torch_name, axes = "AdaptiveMaxPool3d", 3
    type: Literal["adaptive_max_pool3d"] = "adaptive_max_pool3d"


class UpsampleLayer(LayerSpec):
    """Resizes the one to three axes after [batch, channels], to a `size` or by a `scale_factor`."""

    guide = Guide(
        formula=r"y_i = x\left(\frac{i + 1/2}{s} - \frac{1}{2}\right) \text{, interpolated}",
        derivative=r"\partial_{x_j} = \sum_i a_{ij}\,g_i \text{, for the interpolation weights } a",
        use="Followed by a convolution, to upsample without a transposed convolution's checkerboard.",
        pitfalls=[
            "`nearest` takes cell ⌊i/s⌋, which shifts the picture when s isn't whole; `nearest-exact` doesn't.",
            "`align_corners` changes every value, not only the border's.",
        ],
        example={"scale_factor": 2},
    )
    torch_name = "Upsample"
    type: Literal["upsample"] = "upsample"
    size: (
        Annotated[
            Count | Annotated[list[Count], Field(max_length=3)],
            written_as("a size from 1, or a list with one per axis"),
        ]
        | None
    ) = None
    scale_factor: (
        Annotated[
            _Scale | Annotated[list[_Scale], Field(max_length=3)],
            written_as("a factor above 0, or a list with one per axis"),
        ]
        | None
    ) = None
    mode: Literal["nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area"] = "nearest"
    align_corners: bool | None = None
    recompute_scale_factor: bool | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.size is None) == (self.scale_factor is None):
            raise invalid("give either `size` or `scale_factor`", "scale_factor")
        if self.align_corners is not None and self.mode in ("nearest", "nearest-exact", "area"):
            raise invalid(
                f"{self.mode} doesn't interpolate, so it has no corners to align; leave it out", "align_corners"
            )
        if self.recompute_scale_factor and self.size is not None:
            raise invalid("with a `size` there is no factor to recompute; leave it out", "recompute_scale_factor")
        return self
