"""Scoring a network, alike in validation and in evaluation."""

import math

import numpy as np
import torch
from torch import nn

from schemas.tensors import Array
from schemas.training import Scores
from services.datasets.targets import as_columns
from services.preprocessing.tokens import PADDING
from services.training.batches import Feed, batch_sizes
from services.training.model import ModelCard, run_network
from services.training.scores import classification_scores, regression_scores
from services.training.tuning import inference_batch_size


def encode_targets(card: ModelCard, y: Array) -> torch.Tensor:
    """What the criterion takes: class indices, [rows], or scaled quantities, [rows, outputs...]."""
    return torch.tensor(y) if card.outputs.scaling is None else card.outputs.scale()(torch.tensor(as_columns(y)))


class RowJudge:
    """Scores some rows of a feed against their targets. `y` has one for each row of the feed."""

    def __init__(self, card: ModelCard, feed: Feed, y: Array, rows: Array) -> None:
        self._card, self._feed, self._y, self._criterion = card, feed, y[rows], card.criterion()
        self._rows, self.targets = torch.from_numpy(rows), encode_targets(card, self._y)

    def __call__(self, network: nn.Module) -> tuple[float, Scores]:
        return self.score(self.outputs(network))

    def outputs(self, network: nn.Module) -> torch.Tensor:
        return run_network(network, self._card.plan, self._feed, self._rows)

    def score(self, outputs: torch.Tensor) -> tuple[float, Scores]:
        if outputs.isnan().any():
            return math.nan, Scores()
        loss, values = self._criterion(outputs, self.targets).item(), self._card.outputs.decode(outputs)
        if self._card.outputs.classes:
            return loss, classification_scores(self.targets, values.argmax(1), values.shape[1])
        actual = torch.from_numpy(as_columns(self._y).astype(np.float64))
        return loss, regression_scores(actual, values.view_as(actual))


class TextJudge:
    """Scores how well each token of a text follows from those before it, in stretches of the model's context."""

    def __init__(self, card: ModelCard, tokens: Array, device: torch.device) -> None:
        self._card, self._criterion, self._count = card, card.criterion(device), len(tokens) - 1
        (length,) = card.inputs.shape
        inputs, targets = (
            np.pad(part, (0, -len(part) % length), constant_values=PADDING).reshape(-1, length)
            for part in (tokens[:-1], tokens[1:])
        )
        self._feeds, self._rows = (card.feed(inputs, device), card.feed(targets, device)), torch.arange(len(inputs))

    @torch.no_grad()
    def __call__(self, network: nn.Module) -> tuple[float, Scores]:
        sizes, sums = batch_sizes(len(self._rows), inference_batch_size(self._card.plan)), []
        is_sum = self._card.loss.reduction == "sum"
        for inputs, targets in zip(*(feed.batches(self._rows, sizes) for feed in self._feeds), strict=True):
            real = targets != PADDING
            logits, targets = network(inputs)[real], targets[real]
            loss = self._criterion(logits, targets) * (1 if is_sum else len(targets) / self._count)
            surprise = nn.functional.cross_entropy(logits, targets, reduction="sum")
            sums.append(torch.stack([loss, surprise, (logits.argmax(1) == targets).sum()]).double())
        loss, surprise, hits = torch.stack(sums).sum(0)
        return loss.item(), Scores(accuracy=hits.item() / self._count, perplexity=(surprise / self._count).exp().item())
