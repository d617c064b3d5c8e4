"""What a job gets by default, and what is refused before it is queued."""

import numpy as np
import pytest
import torch

from schemas.losses import LossSpec
from schemas.optimizers import OptimizerSpec
from schemas.specs import types_of

RNG = np.random.default_rng(0)
HIDDEN = ["flatten", {"type": "linear", "out_features": 16}, "relu"]


def resolved(service, **body):
    job = service.ask("jobs", **body)
    service.post(f"/v1/jobs/{job['id']}/cancel")
    return job["spec"]


@pytest.mark.parametrize(
    ("dataset", "loss", "score", "at_least"),
    [
        ("digits", "cross_entropy", "accuracy", 0.97),
        ("iris", "cross_entropy", "accuracy", 0.9),
        ("wine", "cross_entropy", "accuracy", 0.9),
        ("breast_cancer", "bce_with_logits", "accuracy", 0.94),
        ("moons", "bce_with_logits", "accuracy", 0.97),
        ("circles", "bce_with_logits", "accuracy", 0.97),
        ("diabetes", "mse", "r2", 0.35),
    ],
)
def test_a_dataset_alone_gives_a_good_model(service, dataset, loss, score, at_least):
    job = service.train(dataset=dataset)

    assert job["spec"]["loss"]["type"] == loss
    assert job["metrics"][score] >= at_least


@pytest.mark.parametrize(
    ("shape", "first_layer"),
    [
        ((), "linear"),
        ((2, 3), "flatten"),
        ((2, 40), "conv1d"),
        ((12, 12), "reshape"),
        ((3, 9, 20), "conv2d"),
        ((1, 1, 16), "conv2d"),
        ((10, 10, 3), "permute"),
        ((1, 8, 8, 8), "conv3d"),
    ],
)
def test_every_shape_of_sample_gets_a_network_that_learns(service, shape, first_layer):
    y = np.arange(120) % 3
    x = RNG.normal(size=(120, *shape)) + 8 * y.reshape(-1, *[1] * len(shape))

    job = service.train(dataset=service.upload_arrays(x=x, y=y))

    assert job["spec"]["network"][0]["type"] == first_layer
    assert job["metrics"]["accuracy"] > 0.9


@pytest.mark.parametrize("loss", [name for name, spec in types_of(LossSpec).items() if spec.goal])
def test_every_loss_trains(service, loss):
    goal = types_of(LossSpec)[loss].goal
    dataset, score, at_least = {
        "binary": ("moons", "accuracy", 0.9),
        "multiclass": ("wine", "accuracy", 0.9),
        "regression": ("diabetes", "r2", 0.25),
    }[goal]

    assert service.train(dataset=dataset, loss=loss, epochs=15)["metrics"][score] > at_least


@pytest.mark.parametrize("optimizer", types_of(OptimizerSpec))
def test_every_optimizer_trains(service, optimizer):
    job = service.train(dataset="wine", network="linear", optimizer=optimizer, batch_size=1000, epochs=8)
    first, *_, last = service.epochs(job["id"])

    assert last["train_loss"] < first["train_loss"]


def test_a_preset_and_a_transformer_take_their_outputs_from_the_data(service):
    attention = {"type": "residual", "layers": ["layer_norm", {"type": "multihead_attention", "num_heads": 2}]}
    transformer = [{"type": "reshape", "shape": [8, 8]}, {"type": "positional_embedding", "max_length": 8}, attention]

    job = service.train(dataset="digits", network=[*transformer, {"type": "mlp", "hidden_sizes": [64]}], epochs=10)

    assert job["spec"]["network"][-1]["num_classes"] == 10
    assert service.ask(f"jobs/{job['id']}/evaluate", dataset="digits")["accuracy"] > 0.95


@pytest.mark.parametrize("loss", [{"ignore_index": 0}, {"weight": [0, 1, 1]}])
def test_a_batch_of_rows_that_do_not_count_is_no_divergence(service, loss):
    job = service.train(dataset="iris", loss={"type": "cross_entropy", **loss}, batch_size=2, epochs=2)

    assert 0 < job["metrics"]["train_loss"] < 2


def test_an_average_that_would_stay_at_its_start_is_explained(service):
    job = service.train(dataset="iris", average={"type": "ema", "start": "zero"}, epochs=1)

    assert [warning["code"] for warning in job["warnings"]] == ["average_barely_moves"]


def test_a_resolved_spec_resolves_to_itself(service, digits_job):
    assert resolved(service, **digits_job["spec"]) == digits_job["spec"]


def test_naming_an_optimizer_or_epochs_turns_off_their_companions(service):
    default, named = resolved(service, dataset="iris"), resolved(service, dataset="iris", optimizer="sgd", epochs=3)

    assert (default["schedule"]["type"], named["schedule"]["type"]) == ("cosine", "constant")
    assert default["patience"] > 0
    assert named["patience"] is None


def test_the_loss_and_the_task_follow_from_each_other_and_the_network(service):
    two_logits = resolved(service, dataset="moons", network=[{"type": "linear", "out_features": 2}])

    assert two_logits["loss"]["type"] == "cross_entropy"
    assert resolved(service, dataset="digits", loss="mae")["task"] == "regression"
    assert resolved(service, dataset="moons", loss="bce")["network"][-1] == {"type": "sigmoid"}


@pytest.mark.parametrize(
    ("body", "pointer", "words"),
    [
        ({"dataset": "mnist"}, "/dataset", "digits"),
        ({"target": "label"}, "/target", "no named columns"),
        ({"network": [*HIDDEN, "linear", "softmax"]}, "/network/4", "expects logits"),
        ({"network": [*HIDDEN, {"type": "linear", "out_features": 3}]}, "/network/3/out_features", "use 10"),
        ({"network": [*HIDDEN, "linear", "linear"]}, "/network/3/out_features", "only the last"),
        ({"network": "linear"}, "/network", "flatten"),
        ({"network": ["flatten"]}, "/network", "no weights"),
        ({"network": ["flatten", {"type": "linear", "out_features": 2 * 10**9}, "linear"]}, "/network", "GiB"),
        ({"network": [{"type": "conv2d", "out_channels": 1, "kernel_size": 9}]}, "/network/0/kernel_size", "spans 9"),
        ({"network": [*HIDDEN, "batch_norm", "linear"], "batch_size": 1}, "/network/3", "larger batch"),
        ({"network": [*HIDDEN, {"type": "group_norm", "num_groups": 16}, "linear"]}, "/network/3/num_groups", "fewer"),
        ({"batch_size": 1}, "/batch_size", "at least 2"),
        ({"network": {"type": "mlp", "hidden_sizes": [], "num_classes": 3}}, "/network/num_classes", "use 10"),
        ({"dataset": "diabetes", "network": ["linear", "relu"]}, "/network/1", "standardized"),
        ({"loss": "nll", "network": [*HIDDEN, "linear"]}, "/network/3", "log_softmax"),
        ({"loss": "hinge_embedding"}, "/loss", "no dataset holds"),
        ({"schedule": {"type": "plateau", "unit": "step"}}, "/schedule/unit", "epoch"),
        ({"loss": "bce_with_logits"}, "/loss", "two classes"),
        ({"loss": {"type": "cross_entropy", "reduction": "none"}}, "/loss/reduction", '"mean"'),
        ({"loss": {"type": "cross_entropy", "weight": [1, 2]}}, "/loss/weight", "give 10"),
        ({"loss": "mse", "task": "classification"}, "/loss", "for regression"),
        ({"dataset": "iris", "task": "regression"}, "/task", "text"),
        ({"dataset": "diabetes", "loss": "cross_entropy"}, "/task", "quantities"),
        ({"dataset": "diabetes", "loss": {"type": "poisson_nll", "log_input": False}}, "/network/6", "softplus"),
        ({"dataset": "moons", "loss": "bce", "network": ["linear"]}, "/network/0", "sigmoid"),
        ({"schedule": {"type": "cosine", "warmup": 100}}, "/schedule/unit", "step"),
        ({"validation": 0, "patience": 3}, "/patience", "validation"),
        ({"validation": 0.9999}, "/validation", "fewer"),
        ({"validation": 1}, "/validation", "share"),
        ({"validation": "iris"}, "/validation", "holds a table"),
        ({"device": "gpu"}, "/device", "cuda:N"),
        ({"device": f"cuda:{torch.cuda.device_count()}"}, "/device", "has no cuda"),
    ],
)
def test_what_can_be_known_wrong_is_refused_at_once(service, body, pointer, words):
    found, detail = service.refusal("jobs", **{"dataset": "digits"} | body)

    assert found == pointer
    assert words in detail


@pytest.mark.parametrize(
    ("y", "pointer", "words"),
    [
        (None, "/dataset", "no targets"),
        (np.zeros(100, int), "/dataset", "two classes"),
        (np.arange(100) * 1000, "/task", "may be quantities"),
    ],
)
def test_targets_that_cannot_be_learned_are_refused(service, y, pointer, words):
    dataset = service.upload_arrays(x=np.ones(100), **({} if y is None else {"y": y}))

    found, detail = service.refusal("jobs", dataset=dataset)

    assert found == pointer
    assert words in detail
