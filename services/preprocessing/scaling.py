"""Standardizing."""

import torch
from pydantic import BaseModel
from torch import nn


class Scaling(BaseModel):
    """(value − mean) / std, with one pair for each entry along `axis` of a sample, or one for all of it."""

    axis: int | None
    mean: list[float]
    std: list[float]


class Scale(nn.Module):
    """Applies a scaling to batches of samples that have `rank` axes."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, scaling: Scaling, rank: int) -> None:
        super().__init__()
        shape = [-1, *[1] * (0 if scaling.axis is None else rank - scaling.axis - 1)]
        self.mean = nn.Buffer(torch.tensor(scaling.mean, dtype=torch.float64).view(shape))
        self.std = nn.Buffer(torch.tensor(scaling.std, dtype=torch.float64).view(shape))

    def forward(self, raw: torch.Tensor) -> torch.Tensor:
        if raw.dtype is torch.bool:  # which torch won't subtract from
            raw = raw.float()
        if raw.element_size() < 4 or raw.dtype is torch.float32:
            return (raw - self.mean.float()).div_(self.std.float())
        return (raw - self.mean).div_(self.std).float()  # float32 can't tell timestamps apart until they are centered

    def restore(self, scaled: torch.Tensor) -> torch.Tensor:
        return scaled * self.std + self.mean
