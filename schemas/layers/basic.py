"""Linear layers, dropout, and layers that only rearrange."""

from typing import Annotated, Literal

from pydantic import Field

from schemas.base import (
    MAX_RANK,
    Axis,
    Count,
    Index,
    Share,
)
from schemas.specs import Guide, Spec


class LayerSpec(Spec):
    """Sizes that follow from the input may be left out."""


class LinearLayer(LayerSpec):
    """x·Wᵀ + b over the last axis."""

    guide = Guide(
        formula=r"y = x W^\top + b",
        derivative=r"\partial_x = g\,W,\quad \partial_W = g^\top x",
        use="To mix all features, and as a network's last layer.",
        pitfalls=[
            "It acts on the last axis only, so flatten an image first.",
            "After a large feature map it can hold most of a network's parameters.",
        ],
        example={"out_features": 4},
    )
    torch_name = "Linear"
    type: Literal["linear"] = "linear"
    in_features: Count | None = None
    out_features: Count | None = None
    """Only the last `linear` of a job's network may leave this out."""
    bias: bool = True


class FlattenLayer(LayerSpec):
    """Merges the axes from `start_dim` to `end_dim`."""

    guide = Guide(
        formula=r"[N, a, b, \dots] \to [N,\ a b \cdots]",
        derivative=r"\partial_x = g \text{, in the shape of } x",
        use="Between convolutions and a linear layer.",
        pitfalls=["It ties the network to one input size; an adaptive pool before it doesn't."],
    )
    torch_name = "Flatten"
    type: Literal["flatten"] = "flatten"
    start_dim: Axis = 1
    end_dim: Axis = -1


class ReshapeLayer(LayerSpec):
    """Gives each sample another shape."""

    guide = Guide(
        formula=r"[N, \dots] \to [N, s_1, s_2, \dots]",
        derivative=r"\partial_x = g \text{, in the shape of } x",
        use="To turn a vector into a feature map, as at a generator's start.",
        pitfalls=["It keeps the values in their order. To swap axes, use `permute`."],
        example={"shape": [2, -1]},
    )
    type: Literal["reshape"] = "reshape"
    shape: Annotated[list[Index], Field(max_length=MAX_RANK - 1)]
    """Without the batch. One size may be −1."""


class PermuteLayer(LayerSpec):
    """Reorders the axes."""

    guide = Guide(
        formula=r"[n_0, n_1, \dots] \to [n_{d_0}, n_{d_1}, \dots]",
        derivative=r"\partial_x = g \text{, permuted back}",
        use="Between sequence layers, which want features last, and convolutions, which want channels first.",
        pitfalls=["`dims` includes the batch, so it normally starts with 0."],
        example={"dims": [0, 2, 1]},
    )
    type: Literal["permute"] = "permute"
    dims: Annotated[list[Axis], Field(max_length=MAX_RANK)]
    """With the batch, as in `torch.permute`."""


class DropoutLayer(LayerSpec):
    """In training, zeroes each value with probability `p` and scales the survivors by 1/(1 − p)."""

    guide = Guide(
        formula=r"y = \frac{m\,x}{1 - p},\quad m \sim \operatorname{Bernoulli}(1 - p)",
        derivative=r"\frac{m}{1 - p}",
        use="Against overfitting, mostly after wide linear layers.",
        pitfalls=[
            "It does nothing outside training, so the training loss may be above the validation loss.",
            "Just before a batch norm, it makes the stored variance wrong.",
        ],
    )
    torch_name = "Dropout"
    type: Literal["dropout"] = "dropout"
    p: Share = 0.5
