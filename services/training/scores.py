"""From a network's outputs to probabilities and scores."""

import torch

from schemas.jobs import Scores
from schemas.losses import BceLoss, BinaryLoss, LossSpec


def loss_targets(loss: LossSpec, encoded: torch.Tensor) -> torch.Tensor:
    """Encoded targets as the loss takes them: a binary loss wants its class as a column of floats."""
    return encoded.float().unsqueeze(1) if isinstance(loss, BinaryLoss) else encoded


def probabilities(loss: LossSpec, outputs: torch.Tensor) -> torch.Tensor:
    """[rows, classes], in float64 so that each row sums to 1."""
    outputs = outputs.double()
    if not isinstance(loss, BinaryLoss):
        return outputs.softmax(1)
    positive = outputs if isinstance(loss, BceLoss) else outputs.sigmoid()
    return torch.cat([1 - positive, positive], dim=1)


def confusion_matrix(actual: torch.Tensor, predicted: torch.Tensor, classes: int) -> torch.Tensor:
    return torch.bincount(actual * classes + predicted, minlength=classes**2).view(classes, classes)


def classification_scores(actual: torch.Tensor, predicted: torch.Tensor, classes: int) -> Scores:
    hits = torch.bincount(actual[actual == predicted], minlength=classes).double()
    mentions = torch.bincount(actual, minlength=classes) + torch.bincount(predicted, minlength=classes)
    return Scores(accuracy=hits.sum().item() / len(actual), f1=(2 * hits / mentions).nanmean().item())


def regression_scores(actual: torch.Tensor, predicted: torch.Tensor) -> Scores:
    """Over all outputs; `r2` is the mean of each output's own, where a constant output scores 1 if exact, else 0."""
    errors = predicted - actual
    squared, variance = errors.square().mean(0), actual.var(0, correction=0)
    r2 = torch.where(variance > 0, 1 - squared / variance, (squared == 0).double())
    return Scores(rmse=squared.mean().sqrt().item(), mae=errors.abs().mean().item(), r2=r2.mean().item())
