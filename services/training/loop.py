"""The one training loop, for CPU and CUDA. It takes tensors and callbacks, and needs only torch, numpy and pydantic."""

import math
import time
from collections.abc import Callable
from itertools import islice
from typing import Protocol

import numpy as np
import torch
from torch import nn

from schemas.training import EpochMetrics, JobSpec, Progress, Scores
from services.formulas.averages import shares
from services.formulas.losses import Criterion
from services.formulas.schedules import Rates, fit_schedule
from services.training.batches import TrainingSet
from services.training.checkpoints import Checkpoint, Position, Tensors, joined, random_state, set_random_state
from services.training.step import Stepper, WeightAverage

REPORT_SECONDS = 0.5

Validate = Callable[[nn.Module], tuple[float, Scores]]


class Observer(Protocol):
    """The loop's view of the world. An observer that inherits from this ignores whatever it doesn't override."""

    def on_progress(self, progress: Progress) -> None:
        return None

    def on_epoch(self, metrics: EpochMetrics) -> None:
        return None

    def last_checkpoint(self) -> Checkpoint | None:
        """Where to go on from. Asked once, before the first update."""
        return None

    def wants_checkpoint(self) -> bool:
        """Asked after every update, and before every batch of a validation."""
        return False

    def on_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Save it. Raising an error stops the run."""
        return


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


def _rank(metrics: EpochMetrics | None) -> float:
    """Lower is better. Without a validation loss, no epoch is the best."""
    return math.inf if metrics is None or metrics.validation_loss is None else metrics.validation_loss


def _is_finite(network: nn.Module) -> bool:
    return bool(torch.stack([tensor.isfinite().all() for tensor in network.state_dict().values()]).all())


class _Run:
    """A network in training, with all that changes along the way."""

    def __init__(
        self, network: nn.Module, criterion: Criterion, data: TrainingSet, spec: JobSpec, observer: Observer
    ) -> None:
        self._network, self._data, self._spec, self._observer = network, data, spec, observer
        self._device, self._steps, lr = next(network.parameters()).device, len(data.sizes), spec.optimizer.lr
        self._schedule = Rates(fit_schedule(spec.schedule, spec.epochs * self._steps, self._steps, lr), lr)
        self._stepper = Stepper(network, criterion, spec)
        self._average = WeightAverage(network) if spec.average else None
        self._judged = self._average.network if self._average else network

        self._epoch = 1
        self._rates: list[float] = []  # of this epoch's updates
        self._losses: list[float] = []  # of this epoch so far; their count is the position in the data
        self._pending_losses: list[torch.Tensor] = []  # they stay on the device until the next report
        self._best: EpochMetrics | None = None
        self._best_weights: Tensors = {}
        self._started = self._epoch_started = self._reported = time.monotonic()
        if checkpoint := observer.last_checkpoint():
            self._restore(checkpoint)

    def finish(self, validate: Validate | None) -> EpochMetrics:
        spec = self._spec
        while True:
            self._update_to_end_of_epoch()
            latest = self._judge(validate)
            self._observer.on_epoch(latest)
            self._schedule.observe(_watched(latest, spec))

            if _rank(latest) < _rank(self._best):
                self._best = latest
                if spec.keep == "best":
                    self._best_weights = {name: tensor.clone() for name, tensor in self._judged.state_dict().items()}
            out_of_patience = self._best and spec.patience and self._epoch - self._best.epoch >= spec.patience
            if out_of_patience or self._epoch == spec.epochs:
                break
            self._epoch, self._losses, self._epoch_started = self._epoch + 1, [], time.monotonic()

        self._network.load_state_dict(self._best_weights or self._judged.state_dict())
        return self._best if self._best and self._best_weights else latest

    def _update_to_end_of_epoch(self) -> None:
        first, done = (self._epoch - 1) * self._steps, len(self._losses)
        self._rates = self._schedule.between(first, first + self._steps).tolist()
        average_shares = shares(self._spec.average, first, first + self._steps).tolist() if self._spec.average else []
        self._network.train()

        for index, (inputs, targets) in islice(enumerate(self._data.epoch(self._epoch)), done, None):
            self._pending_losses.append(self._stepper(inputs, targets, self._rates[index]))
            if self._average:
                self._average.update(average_shares[index])
            self._attend()
        self._report()

    def _judge(self, validate: Validate | None) -> EpochMetrics:
        with self._judged.register_forward_pre_hook(lambda *_: self._attend()):  # validation can take minutes
            validation_loss, scores = validate(self._judged.eval()) if validate else (None, Scores())
        if not _is_finite(self._judged) or math.isnan(validation_loss or 0):
            raise self._diverged("the weights or the validation loss became NaN or infinite")
        is_sum = self._spec.loss.reduction == "sum"
        return EpochMetrics(
            epoch=self._epoch,
            train_loss=sum(self._losses) if is_sum else np.average(self._losses, weights=self._data.sizes),
            validation_loss=validation_loss,
            lr=self._rates[0],
            seconds=round(time.monotonic() - self._epoch_started, 4),
            **scores.model_dump(),
        )

    def _attend(self) -> None:
        """Give the observer whatever is due."""
        if self._observer.wants_checkpoint():
            self._report()
            self._observer.on_checkpoint(self._checkpoint())
        elif time.monotonic() - self._reported > REPORT_SECONDS:
            self._report()

    def _report(self) -> None:
        """Fetch the pending losses, which is the only wait for the device, and tell the progress."""
        for loss in torch.stack(self._pending_losses).tolist() if self._pending_losses else []:
            self._losses.append(loss)
            if not math.isfinite(loss):
                raise self._diverged(f"the loss became {'NaN' if math.isnan(loss) else 'infinite'}")
        self._pending_losses.clear()
        self._reported = time.monotonic()
        seconds = self._reported - self._started
        self._observer.on_progress(_progress(self._epoch, self._step(), self._data, self._spec, seconds))

    def _step(self) -> int:
        return (self._epoch - 1) * self._steps + len(self._losses)

    def _diverged(self, what: str) -> Diverged:
        return Diverged(what, self._step(), self._epoch, self._rates[len(self._losses) - 1], self._spec)

    def _checkpoint(self) -> Checkpoint:
        position = Position(
            epoch=self._epoch,
            seconds=time.monotonic() - self._started,
            epoch_seconds=time.monotonic() - self._epoch_started,
            schedule=self._schedule.state_dict(),
            best=self._best,
        )
        parts = {
            "network": self._network.state_dict(),
            "average": self._judged.state_dict() if self._average else {},
            "best": self._best_weights,
            "stepper": self._stepper.state_dict(),
            "random": random_state(self._device),
            "epoch": {"losses": torch.tensor(self._losses, dtype=torch.float64)},
        }
        return Checkpoint(position, joined(parts))

    def _restore(self, checkpoint: Checkpoint) -> None:
        position, now = checkpoint.position, time.monotonic()
        self._epoch, self._best = position.epoch, position.best
        self._started, self._epoch_started = now - position.seconds, now - position.epoch_seconds
        self._schedule.load_state_dict(position.schedule)
        self._network.load_state_dict(checkpoint.part("network"))
        if self._average:
            self._judged.load_state_dict(checkpoint.part("average"))
        self._best_weights = {name: tensor.clone() for name, tensor in checkpoint.part("best").items()}
        self._stepper.load_state_dict(checkpoint.part("stepper"))
        set_random_state(checkpoint.part("random"), self._device)
        self._losses = checkpoint.part("epoch")["losses"].tolist()


def train(
    network: nn.Module,
    criterion: Criterion,
    data: TrainingSet,
    validate: Validate | None,
    spec: JobSpec,
    observer: Observer,
) -> EpochMetrics:
    """Train a network in place, from the last checkpoint if any. Leave the kept weights in it; give their metrics."""
    return _Run(network, criterion, data, spec, observer).finish(validate)
