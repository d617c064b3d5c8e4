"""A trained model: network, weights and preprocessing, in one safetensors file that needs no dataset."""

import json
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

import safetensors.torch
import torch
from torch import nn

from schemas.layers.blocks import Network
from schemas.limits import Limits
from schemas.losses import Loss
from schemas.tensors import Array
from services.datasets import format_1
from services.formulas.losses import Criterion
from services.networks.build import build
from services.networks.plan import plan
from services.networks.tree import Plan
from services.preprocessing.inputs import CorpusInputs
from services.preprocessing.standalone import Preprocessing
from services.training.batches import Feed, batch_sizes
from services.training.scores import build_criterion
from services.training.tuning import inference_batch_size, tune

CPU = torch.device("cpu")
_LARGEST_KEPT_BYTES = 2**26

# A model was within the limits when its job was accepted; lowering them later must not lock it away.
ACCEPTED = Limits(max_layers=2**31, max_nesting=2**31)


class ModelCard(Preprocessing):
    """All of a model but its weights; the file's metadata holds it as JSON."""

    format: Literal[2] = 2
    network: Network
    loss: Loss

    @cached_property
    def plan(self) -> Plan:
        """For one row."""
        return plan(self.network, [1, *self.inputs.shape], ACCEPTED)

    @cached_property
    def host_transform(self) -> nn.Module:
        return self.inputs.transform()

    def criterion(self, device: torch.device = CPU) -> Criterion:
        if not isinstance(self.inputs, CorpusInputs):
            return build_criterion(self.loss, len(self.outputs.classes or []), device)
        by_token = build_criterion(self.loss, self.inputs.vocabulary.size, device)
        return lambda outputs, targets: by_token(outputs.flatten(0, -2), targets.flatten())

    def feed(self, codes: Array, device: torch.device = CPU, resident: bool = False) -> Feed:
        """Codes as the network takes them."""
        transform = self.host_transform if device == CPU else self.inputs.transform().to(device)
        return Feed(codes, transform, device, resident, math.prod(self.inputs.shape))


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
    def load(cls, path: Path) -> "TrainedModel":
        """A model's file never changes, so the last few are kept."""
        return _load(path) if path.stat().st_size > _LARGEST_KEPT_BYTES else _kept(path)

    def outputs(self, codes: Array) -> torch.Tensor:
        return run_network(self.network, self.card.plan, self.card.feed(codes), torch.arange(len(codes)))


def _load(path: Path) -> TrainedModel:
    with safetensors.safe_open(path, "pt") as file:
        written = file.metadata()["modelmath"]
        if (fields := json.loads(written))["format"] == 1:
            written = json.dumps(format_1.upgrade_card(fields))
        card = ModelCard.model_validate_json(written)
        weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    with torch.device("meta"):  # no time or memory goes to initial values
        network = build(card.plan)
    network.load_state_dict(weights, assign=True)
    return TrainedModel(card, tune(network).eval())


_kept = lru_cache(maxsize=4)(_load)
