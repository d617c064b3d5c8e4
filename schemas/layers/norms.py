"""Normalization layers."""

from typing import Annotated, Literal

from pydantic import Field

from schemas.base import (
    MAX_RANK,
    Count,
    NonNegative,
    Share,
    written_as,
)
from schemas.layers.basic import LayerSpec
from schemas.specs import Guide

_DERIVATIVE = (
    r"\partial_x = \frac{u - \overline{u} - \hat x\,\overline{u \hat x}}{\sqrt{\sigma^2 + \epsilon}},\quad u = \gamma g"
)


class BatchNormLayer(LayerSpec):
    """Normalizes each channel by its mean and biased variance, and stores the unbiased one. Serves all ranks."""

    guide = Guide(
        formula=r"y = \gamma\,\frac{x - \mu}{\sqrt{\sigma^2 + \epsilon}} + \beta \text{, per channel over the "
        "batch}",
        derivative=_DERIVATIVE,
        use="After convolutions: it allows higher rates and makes initialization matter less.",
        pitfalls=[
            "Outside training it uses stored statistics, so the two modes give different outputs.",
            "Small batches make it noisy, and it can't normalize a single value.",
            "`momentum` is the share of the new batch, the opposite of its usual meaning.",
        ],
    )
    torch_name = "BatchNorm2d"
    type: Literal["batch_norm"] = "batch_norm"
    num_features: Count | None = None
    eps: NonNegative = 1e-5
    momentum: Share | None = 0.1
    """Null keeps a plain mean over all batches."""
    affine: bool = True
    bias: bool = True
    track_running_stats: bool = True
    eps_placement: Literal["inside", "outside"] = "inside"
    """`inside` divides by √(var + eps), as torch does; `outside` by √var + eps."""


class TrailingNormSpec(LayerSpec):
    normalized_shape: (
        Annotated[
            Count | Annotated[list[Count], Field(min_length=1, max_length=MAX_RANK)],
            written_as("a size, or a list of the last axes' sizes"),
        ]
        | None
    ) = None
    """The last axes; by default, the last one."""
    elementwise_affine: bool = True


class LayerNormLayer(TrailingNormSpec):
    """Normalizes each position by the mean and variance of its own features."""

    guide = Guide(
        formula=r"y = \gamma\,\frac{x - \mu}{\sqrt{\sigma^2 + \epsilon}} + \beta \text{, per position over its "
        "features}",
        derivative=_DERIVATIVE,
        use="In transformers and recurrent networks. It works alike at any batch size and in both modes.",
        pitfalls=["By default it covers the last axis, which in an image is the width, not the channels."],
    )
    torch_name = "LayerNorm"
    type: Literal["layer_norm"] = "layer_norm"
    eps: NonNegative = 1e-5
    bias: bool = True


class RmsNormLayer(TrailingNormSpec):
    """Divides each position by the root mean square of its own features."""

    guide = Guide(
        formula=r"y = \gamma\,\frac{x}{\sqrt{\overline{x^2} + \epsilon}}",
        derivative=r"\partial_x = \frac{u - \hat x\,\overline{u \hat x}}{\sqrt{\overline{x^2} + \epsilon}},"
        r"\quad u = \gamma g",
        use="As a cheaper layer norm, in large language models.",
        pitfalls=["It doesn't remove the mean, and its default `eps` is far smaller than a layer norm's."],
    )
    torch_name = "RMSNorm"
    type: Literal["rms_norm"] = "rms_norm"
    eps: NonNegative | None = None
    """By default, the machine epsilon of float64 in that dtype, and of float32 in the others."""


class GroupNormLayer(LayerSpec):
    """Normalizes each sample by the mean and variance of each group of its channels."""

    guide = Guide(
        formula=r"y = \gamma\,\frac{x - \mu}{\sqrt{\sigma^2 + \epsilon}} + \beta \text{, per sample over each "
        "group of channels}",
        derivative=_DERIVATIVE,
        use="In place of batch norm when batches are small.",
        pitfalls=[
            "`num_groups` must divide the channels.",
            "Its statistics span the whole image, so every output depends on every position.",
        ],
        example={"num_groups": 4},
    )
    torch_name = "GroupNorm"
    type: Literal["group_norm"] = "group_norm"
    num_groups: Count
    num_channels: Count | None = None
    eps: NonNegative = 1e-5
    affine: bool = True
    bias: bool = True
