"""What a network's outputs mean."""

import math
from typing import Literal

import torch
from pydantic import BaseModel

from services.preprocessing.scaling import Scale, Scaling

Link = Literal["softmax", "sigmoid", "exp", "identity"]


class Outputs(BaseModel):
    """Classes, or with a `scaling` quantities. A language model has neither: its classes are its tokens."""

    target: str | None = None  # a table's column
    link: Link
    classes: list[bool | int | float | str] | None = None
    shape: list[int] = []  # of one row's target
    scaling: Scaling | None = None
    never_negative: list[bool] = []  # in training; for each column, or one for all

    def scale(self) -> Scale:
        assert self.scaling is not None
        return Scale(self.scaling, max(len(self.shape), 1))

    def decode(self, outputs: torch.Tensor, scale: Scale | None = None) -> torch.Tensor:
        """Probabilities, [rows, classes], or quantities in the targets' own units; in float64."""
        values = outputs.double()
        if self.link == "softmax":
            return values.softmax(-1)
        values = values if self.link == "identity" else getattr(values, self.link)()
        if self.scaling is None:
            return torch.cat([1 - values, values], dim=1)
        values = (scale or self.scale()).restore(values)
        if any(self.never_negative):
            values = values.maximum(values.new_tensor([0 if never else -math.inf for never in self.never_negative]))
        return values.reshape(values.shape[0], *self.shape)
