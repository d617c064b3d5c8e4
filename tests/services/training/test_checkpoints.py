"""A run that is stopped and rebuilt from its file, again and again, ends where an undisturbed one does."""

import time

import pytest
import torch
from torch import nn

from schemas.optimizers import OptimizerSpec
from schemas.training import Scores
from services.jobs.checkpoint_files import UnreadableCheckpoint, load_checkpoint, save_checkpoint
from services.training.loop import train
from services.training.step import Stepper
from services.training.tuning import tune
from tests.services.training.test_loop import Recorder, X, Y, cnn, job, perceptron, training_set

CPU = torch.device("cpu")


class Stopped(Exception):
    pass


class Stopper(Recorder):
    """Stops the run at every `period`-th chance."""

    def __init__(self, path, period):
        super().__init__()
        self.path, self.period, self.chances = path, period, 0

    def last_checkpoint(self):
        return load_checkpoint(self.path) if self.path.exists() else None

    def wants_checkpoint(self):
        self.chances += 1
        return self.chances % self.period == 0

    def on_checkpoint(self, checkpoint):
        save_checkpoint(checkpoint, self.path)
        raise Stopped


@torch.no_grad()
def validate(network):
    return nn.functional.cross_entropy(network(torch.from_numpy(X)), torch.from_numpy(1 - Y)).item(), Scores()


def convolutional(device):
    return cnn(device).insert(5, nn.Dropout(0.3))


def outcome(spec, observer, make_network=convolutional):
    while True:
        network = tune(make_network(CPU))
        try:
            kept = train(network, nn.CrossEntropyLoss(), training_set(CPU), validate, spec, observer)
        except Stopped:
            continue
        return network.state_dict(), [epoch.model_dump(exclude={"seconds"}) for epoch in (kept, *observer.epochs)]


def optimizer_types(parent=OptimizerSpec):
    for spec in parent.__subclasses__():
        if isinstance(name := spec.model_fields["type"].default, str):
            yield name
        yield from optimizer_types(spec)


@pytest.mark.parametrize(
    "options",
    [
        *({"optimizer": name} for name in optimizer_types()),
        {"optimizer": {"type": "sgd", "lr": 0.1, "momentum": 0.9}, "precision": "float16"},
        {"optimizer": {"type": "adam", "amsgrad": True}, "precision": "bfloat16", "clip_grad_norm": 0.1},
        {"average": {"type": "ema", "decay": 0.8}, "schedule": "one_cycle"},
        {"schedule": {"type": "plateau", "patience": 1, "cooldown": 1, "threshold": 0.5}, "epochs": 9},
        {"optimizer": {"type": "adam", "lr": 0.1}, "keep": "best", "patience": 3, "epochs": 30},
    ],
    ids=str,
)
@pytest.mark.parametrize("make_network", [convolutional, perceptron])
def test_a_stopped_run_goes_on_bit_for_bit(tmp_path, options, make_network):
    stopper = Stopper(tmp_path / "checkpoint", period=3)  # an epoch has five chances, so it stops at each in turn

    weights, metrics = outcome(job(**options), stopper, make_network)

    expected_weights, expected_metrics = outcome(job(**options), Recorder(), make_network)
    assert stopper.chances >= 15
    assert metrics == expected_metrics
    torch.testing.assert_close(weights, expected_weights, rtol=0, atol=0)


def test_a_lowered_loss_scale_is_restored():
    first, second = (Stepper(cnn(CPU), nn.CrossEntropyLoss(), job(precision="float16")) for _ in range(2))
    inputs, targets = next(training_set(CPU).epoch(1))
    first(inputs * torch.inf, targets, 0.1)

    second.load_state_dict(first.state_dict())

    assert second.state_dict()["scaler/scale"] == torch.GradScaler("cpu").get_scale() / 2


def test_optimizer_state_of_another_shape_is_refused():
    first, second = (Stepper(cnn(CPU), nn.CrossEntropyLoss(), job(optimizer="adam")) for _ in range(2))
    first(*next(training_set(CPU).epoch(1)), 0.1)

    with pytest.raises(ValueError, match="`exp_avg` doesn't fit"):
        second.load_state_dict(first.state_dict() | {"0/exp_avg": torch.zeros(2)})


def test_progress_is_told_during_a_long_validation():
    recorder, told = Recorder(), []

    def slowly(network):
        for _ in range(2):
            told.append(len(recorder.progress))
            time.sleep(0.55)
            loss = validate(network)
        return loss

    train(cnn(CPU), nn.CrossEntropyLoss(), training_set(CPU), slowly, job(epochs=1), recorder)

    assert [*told, len(recorder.progress)] == [told[0], told[0] + 1, told[0] + 2]


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data.replace(b'format\\":1', b'format\\":9')])
def test_a_damaged_or_foreign_checkpoint_is_not_used(tmp_path, damage):
    stopper = Stopper(tmp_path / "checkpoint", period=1)
    with pytest.raises(Stopped):
        train(cnn(CPU), nn.CrossEntropyLoss(), training_set(CPU), None, job(), stopper)

    stopper.path.write_bytes(damage(stopper.path.read_bytes()))

    with pytest.raises(UnreadableCheckpoint):
        stopper.last_checkpoint()
