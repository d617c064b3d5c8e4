"""The one training loop, for CPU and CUDA. It takes tensors and callbacks, and needs only torch, numpy and pydantic."""

import math
import time
from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from torch import nn

from schemas.training import EpochMetrics, JobSpec, Progress, Scores
from services.formulas.averages import shares
from services.formulas.losses import Criterion
from services.formulas.schedules import Rates, fit_schedule
from services.training.batches import TrainingSet
from services.training.step import Stepper, WeightAverage

REPORT_SECONDS = 0.5

Validate = Callable[[nn.Module], tuple[float, Scores]]


class Observer(Protocol):
    def on_progress(self, progress: Progress) -> None: ...

    def on_epoch(self, metrics: EpochMetrics) -> None: ...


class Diverged(Exception):
    """Training left the finite numbers."""

    def __init__(self, what: str, step: int, epoch: int, lr: float, spec: JobSpec) -> None:
        hints = [f"lower the optimizer's `lr` (it was {lr:.3g})"]
        if spec.clip_grad_norm is None:
            hints.append("set `clip_grad_norm` to 1")
        if spec.precision == "float16":
            hints.append("use `precision` bfloat16 or float32")
        if spec.initializer is not None and step == 1:
            hints = ["pick an `initializer` with smaller values"]
        super().__init__(f"{what} at step {step}, in epoch {epoch}; {', or '.join(hints)}")


class _Losses:
    """An epoch's losses. They stay on the device until `collect`, which is the only wait for it."""

    def __init__(self) -> None:
        self.pending: list[torch.Tensor] = []
        self.values: list[float] = []

    def collect(self) -> int | None:
        """Fetch the pending losses, and give the position of the first that isn't finite."""
        start = len(self.values)
        self.values += torch.stack(self.pending).tolist()
        self.pending.clear()
        return next((i for i in range(start, len(self.values)) if not math.isfinite(self.values[i])), None)


def _progress(epoch: int, step: int, data: TrainingSet, spec: JobSpec, seconds: float) -> Progress:
    epochs_done = step / len(data.sizes)
    return Progress(
        epoch=epoch,
        step=step,
        samples_per_second=round(epochs_done * sum(data.sizes) / seconds, 1),
        seconds_left=round(seconds * (spec.epochs / epochs_done - 1), 1),
    )


def _watched(metrics: EpochMetrics, spec: JobSpec) -> float:
    """What a `plateau` schedule goes by."""
    if getattr(spec.schedule, "mode", None) == "max":
        return metrics.accuracy or metrics.r2 or 0
    return metrics.train_loss if metrics.validation_loss is None else metrics.validation_loss


def _is_finite(network: nn.Module) -> bool:
    return bool(torch.stack([tensor.isfinite().all() for tensor in network.state_dict().values()]).all())


def train(
    network: nn.Module,
    criterion: Criterion,
    data: TrainingSet,
    validate: Validate | None,
    spec: JobSpec,
    observer: Observer,
) -> EpochMetrics:
    """Train a network in place, leave the kept weights in it, and give their metrics."""
    steps = len(data.sizes)
    schedule = Rates(fit_schedule(spec.schedule, spec.epochs * steps, steps, spec.optimizer.lr), spec.optimizer.lr)
    stepper = Stepper(network, criterion, spec)
    average = WeightAverage(network) if spec.average else None
    judged = average.network if average else network
    best: EpochMetrics | None = None
    best_loss, best_weights = math.inf, {}
    started = reported = time.monotonic()

    for epoch in range(1, spec.epochs + 1):
        epoch_started, first = time.monotonic(), (epoch - 1) * steps
        rates = schedule.between(first, first + steps).tolist()
        average_shares = shares(spec.average, first, first + steps).tolist() if spec.average else []
        losses = _Losses()
        network.train()

        for index, (inputs, targets) in enumerate(data.epoch(epoch)):
            losses.pending.append(stepper(inputs, targets, rates[index]))
            if average:
                average.update(average_shares[index])
            if index == steps - 1 or time.monotonic() - reported > REPORT_SECONDS:
                if (bad := losses.collect()) is not None:
                    what = f"the loss became {'NaN' if math.isnan(losses.values[bad]) else 'infinite'}"
                    raise Diverged(what, first + bad + 1, epoch, rates[bad], spec)
                reported = time.monotonic()
                observer.on_progress(_progress(epoch, first + index + 1, data, spec, reported - started))

        validation_loss, scores = validate(judged.eval()) if validate else (None, Scores())
        if not _is_finite(judged) or math.isnan(validation_loss or 0):
            raise Diverged(
                "the weights or the validation loss became NaN or infinite", first + steps, epoch, rates[-1], spec
            )
        latest = EpochMetrics(
            epoch=epoch,
            train_loss=sum(losses.values)
            if spec.loss.reduction == "sum"
            else np.average(losses.values, weights=data.sizes),
            validation_loss=validation_loss,
            lr=rates[0],
            seconds=round(time.monotonic() - epoch_started, 4),
            **scores.model_dump(),
        )
        observer.on_epoch(latest)
        schedule.observe(_watched(latest, spec))

        if validation_loss is not None and validation_loss < best_loss:
            best, best_loss = latest, validation_loss
            if spec.keep == "best":
                best_weights = {name: tensor.clone() for name, tensor in judged.state_dict().items()}
        if best and spec.patience and epoch - best.epoch >= spec.patience:
            break

    network.load_state_dict(best_weights or judged.state_dict())
    return best if best and best_weights else latest
