"""Preprocessing: fitted on the training rows, stored as JSON, and applied alike in training and prediction."""

from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel

from schemas.datasets import Label
from schemas.tensors import Array
from services.datasets.samples import blocks

Transform = Callable[[torch.Tensor], torch.Tensor]


class Scaling(BaseModel):
    """(value − mean) / std, with one pair for each entry along `axis` of a sample, or one for all of it."""

    axis: int | None
    mean: list[float]
    std: list[float]

    @classmethod
    def fit(cls, array: Array, rows: Array, axis: int | None) -> Self:
        def channels(block: Array) -> torch.Tensor:
            values = torch.from_numpy(block.astype(np.float64))
            return values.reshape(1, -1) if axis is None else values.movedim(axis + 1, 0).flatten(1)

        origin = channels(array[rows[:1]])[:, :1]  # sums around a real value lose nothing to a large mean
        total, squares, count = torch.zeros(len(origin), dtype=torch.float64), torch.zeros_like(origin[:, 0]), 0
        for block in blocks(array, rows):
            values = channels(block).sub_(origin)
            total += values.sum(1)
            squares += values.square_().sum(1)
            count += values.shape[1]
        offset = total / count
        std = (squares / count - offset**2).clamp(min=0).sqrt()
        mean = origin[:, 0] + offset
        is_constant = (std <= 1e-12 * mean.abs()) | (std < 1e-30)
        return cls(axis=axis, mean=mean.tolist(), std=std.masked_fill(is_constant, 1).tolist())

    def _statistics(self, rank: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        shape = [-1, *[1] * (0 if self.axis is None else rank - self.axis - 2)]
        mean, std = torch.tensor([self.mean, self.std], dtype=torch.float64, device=device)
        return mean.view(shape), std.view(shape)

    def transform(self, rank: int, device: torch.device) -> Transform:
        """A function from raw batches of this rank to scaled float32 ones."""
        mean, std = self._statistics(rank, device)
        narrow_mean, narrow_std = mean.float(), std.float()

        def scale(raw: torch.Tensor) -> torch.Tensor:
            if raw.element_size() < 4 or raw.dtype is torch.float32:
                return (raw - narrow_mean).div_(narrow_std)
            return (raw - mean).div_(std).float()  # float32 can't tell timestamps apart until they are centered

        return scale

    def restore(self, scaled: torch.Tensor) -> torch.Tensor:
        mean, std = self._statistics(scaled.ndim, scaled.device)
        return scaled * std + mean


class Preprocessing(BaseModel):
    """What stands between the user's data and the network."""

    input_shape: list[int]
    features: list[str]  # a table's columns, in the network's order
    input_scaling: Scaling | None  # None when the inputs are an embedding's indices
    classes: list[Label] | None
    target_shape: list[int]
    target_scaling: Scaling | None  # None for classification

    def input_transform(self, device: torch.device) -> Transform:
        if self.input_scaling is None:
            return torch.Tensor.long
        return self.input_scaling.transform(len(self.input_shape) + 1, device)

    def encode_targets(self, y: Array) -> torch.Tensor:
        """Class indices, [rows], or scaled quantities, [rows, outputs...]."""
        if self.target_scaling is None:
            return torch.from_numpy(class_indices(y, self.classes or []))
        quantities = torch.tensor(as_columns(y))
        return self.target_scaling.transform(quantities.ndim, quantities.device)(quantities)


def as_columns(y: Array) -> Array:
    """Quantities as a network puts them out: [rows, 1], never [rows]."""
    return y[:, np.newaxis] if y.ndim == 1 else y


def class_indices(y: Array, classes: list[Label]) -> Array:
    distinct, positions = np.unique(y, return_inverse=True)
    index = {label: number for number, label in enumerate(classes)}
    return np.array([index[label] for label in distinct.tolist()], dtype=np.int64)[positions]
