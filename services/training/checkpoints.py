"""All that a run needs in order to go on as if it had never stopped."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import BaseModel

from schemas.base import Number
from schemas.training import EpochMetrics

Tensors = dict[str, torch.Tensor]


class Position(BaseModel):
    """The part of a checkpoint that isn't tensors. It lies after an update, and before that epoch's validation."""

    format: Literal[1] = 1  # raise it when the tensors change names or shapes: older checkpoints then start over
    epoch: int
    seconds: float
    epoch_seconds: float
    schedule: dict[str, Number]
    best: EpochMetrics | None


@dataclass(frozen=True)
class Checkpoint:
    """Its tensors may be the run's own, so save it before the run goes on."""

    position: Position
    tensors: Tensors

    def part(self, name: str) -> Tensors:
        return part(self.tensors, name)


def joined(parts: Mapping[str, Mapping[str, torch.Tensor]]) -> Tensors:
    """Several dicts of tensors as one.

    >>> list(joined({"network": {"0.bias": torch.zeros(1)}}))
    ['network/0.bias']
    """
    return {f"{prefix}/{name}": tensor for prefix, tensors in parts.items() for name, tensor in tensors.items()}


def part(tensors: Tensors, prefix: str) -> Tensors:
    """One of the dicts that were joined."""
    return {name.removeprefix(f"{prefix}/"): t for name, t in tensors.items() if name.startswith(f"{prefix}/")}


def random_state(device: torch.device) -> Tensors:
    on_gpu = {"cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {}
    return {"cpu": torch.get_rng_state()} | on_gpu


def set_random_state(state: Tensors, device: torch.device) -> None:
    torch.set_rng_state(state["cpu"])
    if device.type == "cuda" and "cuda" in state:
        torch.cuda.set_rng_state(state["cuda"], device)
