"""From a network's outputs to a loss and scores."""

import torch

from schemas.losses import BceLoss, ClassLoss, LossSpec, PoissonNllLoss
from schemas.training import Scores
from services.formulas.losses import Criterion, build_loss
from services.preprocessing.outputs import Link


def _weighted_mean(spec: ClassLoss, classes: int, device: torch.device) -> Criterion:
    """torch's mean is 0/0 for a batch whose rows all have no weight; this one is 0."""
    total = build_loss(spec.model_copy(update={"reduction": "sum"})).to(device)
    counts = torch.arange(classes) != getattr(spec, "ignore_index", -1)
    weights = (torch.tensor(spec.weight or [1.0] * classes) * counts).to(device)

    def mean(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        weight = weights[targets].sum()
        return torch.where(weight > 0, total(outputs, targets) / weight.where(weight > 0, 1), 0)

    return mean


def build_criterion(spec: LossSpec, classes: int, device: torch.device) -> Criterion:
    """A job's loss, from outputs and encoded targets: class indices, or scaled quantities."""
    loss = build_loss(spec).to(device)
    if isinstance(spec, ClassLoss):
        drops_rows = hasattr(spec, "ignore_index") and (spec.ignore_index >= 0 or 0 in (spec.weight or []))
        return _weighted_mean(spec, classes, device) if drops_rows and spec.reduction == "mean" else loss
    if spec.goal == "regression":
        return loss

    no_and_yes = [[-1.0 if spec.target_form == "sign" else 0.0], [1.0]]
    by_class = (torch.eye(classes) if spec.goal == "multiclass" else torch.tensor(no_and_yes)).to(device)
    if isinstance(spec, BceLoss):  # it raises on NaN, where the loop needs a NaN loss to report
        return lambda outputs, targets: loss(outputs.nan_to_num(), by_class[targets]) + 0 * outputs.sum()
    return lambda outputs, targets: loss(outputs, by_class[targets])


def link_of(loss: LossSpec) -> Link:
    """What turns the outputs that this loss trains into predictions."""
    if loss.goal == "regression":
        return "exp" if isinstance(loss, PoissonNllLoss) and loss.log_input else "identity"
    return "softmax" if loss.goal == "multiclass" else "identity" if loss.follows == "sigmoid" else "sigmoid"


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
