"""A trained model: network, weights and preprocessing, in one safetensors file that needs no dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import safetensors.torch
import torch
from pydantic import BaseModel
from torch import nn

from schemas.layers.blocks import Network
from schemas.limits import Limits
from schemas.losses import Loss
from schemas.tensors import Array
from schemas.training import Scores
from services.datasets.preprocessing import Preprocessing, as_columns
from services.formulas.losses import Criterion
from services.networks.build import build
from services.networks.plan import plan
from services.networks.tree import Plan
from services.training.batches import Feed, batch_sizes
from services.training.scores import (
    build_criterion,
    classification_scores,
    probabilities,
    quantities,
    regression_scores,
)
from services.training.tuning import inference_batch_size, tune

CPU = torch.device("cpu")

# A model was within the limits when its job was accepted; lowering them later must not lock it away.
ACCEPTED = Limits(max_layers=2**31, max_nesting=2**31)


class ModelCard(BaseModel):
    """All of a model but its weights; the file's metadata holds it as JSON."""

    format: Literal[1] = 1
    network: Network
    loss: Loss
    preprocessing: Preprocessing

    def plan(self, batch_size: int = 1) -> Plan:
        return plan(self.network, [batch_size, *self.preprocessing.input_shape], ACCEPTED)

    def criterion(self, device: torch.device = CPU) -> Criterion:
        return build_criterion(self.loss, len(self.preprocessing.classes or []), device)

    def feed(self, x: Array, device: torch.device = CPU, resident: bool = False) -> Feed:
        """Raw samples as the network takes them."""
        samples = x.reshape(len(x), *self.preprocessing.input_shape)
        return Feed(samples, self.preprocessing.input_transform(device), device, resident)


class Scorer:
    """Scores a network's outputs against the raw targets of the same rows."""

    def __init__(self, card: ModelCard, y: Array) -> None:
        self._card, self._y, self._criterion = card, y, card.criterion()
        self.encoded = card.preprocessing.encode_targets(y)

    def __call__(self, outputs: torch.Tensor) -> tuple[float, Scores]:
        card, scaling = self._card, self._card.preprocessing.target_scaling
        if outputs.isnan().any():
            return float("nan"), Scores()
        loss = self._criterion(outputs, self.encoded).item()
        if scaling is not None:
            return loss, regression_scores(
                torch.from_numpy(as_columns(self._y).astype(np.float64)), quantities(card.loss, scaling, outputs)
            )
        chances = probabilities(card.loss, outputs)
        return loss, classification_scores(self.encoded, chances.argmax(1), chances.shape[1])


@torch.no_grad()
def run_network(network: nn.Module, planned: Plan, feed: Feed, rows: torch.Tensor) -> torch.Tensor:
    """The float32 outputs for these rows, on the host."""
    outputs = torch.empty(len(rows), *planned.output_shape[1:])
    sizes = batch_sizes(len(rows), inference_batch_size(planned))
    for part, inputs in zip(outputs.split(sizes), feed.batches(rows, sizes), strict=True):
        part.copy_(network(inputs))
    return outputs


@dataclass(frozen=True)
class TrainedModel:
    card: ModelCard
    network: nn.Module

    def to_bytes(self) -> bytes:
        # Cloned, since cuDNN keeps a recurrent layer's weights in one buffer and safetensors refuses to share.
        weights = {
            name: tensor.cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in self.network.state_dict().items()
        }
        return safetensors.torch.save(weights, {"modelmath": self.card.model_dump_json()})

    @classmethod
    def load(cls, path: Path) -> Self:
        with safetensors.safe_open(path, "pt") as file:
            card = ModelCard.model_validate_json(file.metadata()["modelmath"])
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        with torch.device("meta"):  # no time or memory goes to initial values
            network = build(card.plan())
        network.load_state_dict(weights, assign=True)
        return cls(card, tune(network).eval())

    def outputs(self, x: Array) -> torch.Tensor:
        return run_network(self.network, self.card.plan(), self.card.feed(x), torch.arange(len(x)))
