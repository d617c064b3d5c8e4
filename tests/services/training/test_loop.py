"""The loop by itself, with no database or server. Tests that take `device` also run on a GPU."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import swa_utils

from schemas.training import JobSpec, Scores
from services.training.batches import Feed, TrainingSet, batch_sizes
from services.training.loop import Diverged, Observer, train
from services.training.step import Stepper
from services.training.tuning import tune

ROWS = 50
X = np.random.default_rng(0).normal(size=(ROWS, 2, 6, 6)).astype(np.float32)
Y = (X[:, 0].mean((1, 2)) > 0).astype(np.int64)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    return torch.device(request.param)


class Recorder(Observer):
    def __init__(self):
        self.progress, self.epochs = [], []
        self.on_progress, self.on_epoch = self.progress.append, self.epochs.append


def job(**options):
    defaults = {"dataset": "-", "task": "classification", "network": "identity", "loss": "cross_entropy"}
    defaults |= {"optimizer": "adam", "schedule": "constant", "epochs": 3, "batch_size": 16, "keep": "last"}
    return JobSpec.model_validate(defaults | {"precision": "float32"} | options)


def cnn(device):
    torch.manual_seed(0)
    block = [nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*block, nn.Flatten(), nn.Linear(16, 2)).to(device)


def perceptron(device):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(72, 9), nn.ReLU(), nn.Dropout(0.3), nn.Linear(9, 2)).to(device)


def training_set(device, resident=True):
    inputs, targets = (Feed(array, lambda block: block, device, resident) for array in (X, Y))
    return TrainingSet(inputs, targets, np.arange(ROWS), batch_sizes(ROWS, 16), seed=0)


def run(network, device, spec, validate=None, resident=True):
    recorder = Recorder()
    kept = train(network, nn.CrossEntropyLoss(), training_set(device, resident), validate, spec, recorder)
    return kept, recorder


def floating(network):
    return {name: tensor for name, tensor in network.state_dict().items() if tensor.is_floating_point()}


@pytest.mark.parametrize(
    ("spec", "make_optimizer"),
    [
        ({"type": "adamw", "lr": 0.01}, lambda weights: torch.optim.AdamW(weights, 0.01)),
        ({"type": "sgd", "lr": 0.1, "momentum": 0.9}, lambda weights: torch.optim.SGD(weights, 0.1, 0.9)),
        ({"type": "adagrad"}, torch.optim.Adagrad),
        ({"type": "rmsprop"}, torch.optim.RMSprop),
    ],
)
def test_the_tuned_loop_ends_where_a_plain_one_does(device, spec, make_optimizer):
    ours, plain = tune(cnn(device)), cnn(device)
    options = {"schedule": {"type": "step", "step_size": 1, "gamma": 0.5}, "clip_grad_norm": 0.5}

    _, recorder = run(
        ours, device, job(optimizer=spec, average={"type": "ema", "decay": 0.8, "start": "first"}, **options)
    )

    optimizer = make_optimizer(plain.parameters())
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    average = swa_utils.AveragedModel(plain, avg_fn=swa_utils.get_ema_avg_fn(0.8), use_buffers=True)
    for epoch, metrics in enumerate(recorder.epochs, start=1):
        total = 0
        for x, y in training_set(device).epoch(epoch):
            optimizer.zero_grad()
            (loss := nn.functional.cross_entropy(plain(x), y)).backward()
            nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
            optimizer.step()
            average.update_parameters(plain)
            total += loss.item() * len(x)
        assert (metrics.train_loss, metrics.lr) == pytest.approx((total / ROWS, scheduler.get_last_lr()[0]), rel=1e-4)
        scheduler.step()
    torch.testing.assert_close(floating(ours), floating(average.module), rtol=1e-3, atol=1e-4)


def test_each_epoch_has_every_row_once_in_a_new_order(device):
    first, second = (torch.cat([x for x, _ in training_set(device).epoch(n)]).cpu()[:, 0, 0, 0] for n in (1, 2))

    assert sorted(first.tolist()) == sorted(second.tolist()) == sorted(X[:, 0, 0, 0].tolist())
    assert first.tolist() != second.tolist()


def test_streamed_data_trains_exactly_like_resident_data(device, monkeypatch):
    resident, streamed = cnn(device), cnn(device)

    run(resident, device, job())
    monkeypatch.setattr("services.readers.samples.BLOCK_VALUES", 1)
    run(streamed, device, job(), resident=False)

    torch.testing.assert_close(resident.state_dict(), streamed.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("optimizer", [{"type": "adam", "lr": 0.02}, {"type": "sgd", "lr": 0.1, "momentum": 0.9}])
def test_mixed_precision_learns_and_keeps_float32_weights(device, precision, optimizer):
    network, seen = tune(cnn(device)), set()
    network.register_forward_hook(lambda _module, _input, output: seen.add(output.dtype))

    _, recorder = run(network, device, job(precision=precision, optimizer=optimizer, epochs=12, clip_grad_norm=1))

    assert seen == {getattr(torch, precision)}
    assert {parameter.dtype for parameter in network.parameters()} == {torch.float32}
    assert recorder.epochs[-1].train_loss < recorder.epochs[0].train_loss / 2


@pytest.mark.parametrize(("keep", "kept_epoch"), [("best", 2), ("last", 4)])
def test_patience_stops_early_and_the_right_weights_are_kept(device, keep, kept_epoch):
    network, snapshots, losses = cnn(device), [], iter([0.5, 0.3, 0.3, 0.4, 0.1])

    def validate(judged):
        assert not judged.training
        snapshots.append(copy.deepcopy(judged.state_dict()))
        return next(losses), Scores()

    kept, recorder = run(network, device, job(epochs=9, patience=2, keep=keep), validate)

    assert (len(recorder.epochs), kept.epoch) == (4, kept_epoch)
    torch.testing.assert_close(network.state_dict(), snapshots[kept_epoch - 1], rtol=0, atol=0)


def test_the_exact_step_of_a_nan_is_found_without_watching_each_step(device):
    network, calls = cnn(device), iter(range(1, 99))
    network.register_forward_hook(lambda _module, _input, output: output * (torch.nan if next(calls) == 6 else 1))

    with pytest.raises(Diverged, match=r"NaN at step 6, in epoch 2; lower the optimizer's `lr`"):
        run(network, device, job())


@pytest.mark.parametrize("make_network", [cnn, perceptron])
def test_a_step_never_reads_a_value_back(make_network):
    """The meta device holds no values, so any wait for one would raise, and so would a stray CPU tensor."""
    meta = torch.device("meta")
    stepper = Stepper(tune(make_network(meta)), nn.CrossEntropyLoss(), job(clip_grad_norm=1))

    losses = [stepper(x, y, 0.01) for x, y in training_set(meta).epoch(1)]

    assert [loss.device for loss in losses] == [meta] * 4


@pytest.mark.gpu
@pytest.mark.parametrize("resident", [True, False])
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_a_step_never_waits_for_the_gpu(resident, precision):
    cuda = torch.device("cuda")
    stepper = Stepper(tune(cnn(cuda)), nn.CrossEntropyLoss(), job(precision=precision, clip_grad_norm=1))
    data = training_set(cuda, resident)
    stepper(*next(data.epoch(1)), 0.01)

    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [stepper(x, y, 0.01) for x, y in data.epoch(2)]
    finally:
        torch.cuda.set_sync_debug_mode("default")

    assert torch.stack(losses).isfinite().all()
