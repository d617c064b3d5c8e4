import pytest
import torch
from torch import nn

from tests.helpers import calculate, warning_codes
from tests.services.networks.examples import DOCUMENTED, PRESETS


def stack(activation, depth, width=64):
    return {"type": "sequential", "repeat": depth, "layers": [{"type": "linear", "out_features": width}, activation]}


def findings(network, input_shape=(32, 64), **options):
    reply = calculate("networks/probe", network=network, input_shape=input_shape, **options)
    return {finding["code"] for finding in reply["findings"]}


@pytest.mark.parametrize("initializer", [None, "xavier_normal", "kaiming_normal"])
def test_gradients_vanish_in_a_deep_sigmoid_stack(initializer):
    assert findings(stack("sigmoid", 10), initializer=initializer) == {"vanishing_gradient"}


@pytest.mark.parametrize("depth", [4, 40])
def test_activations_explode_under_ones(depth):
    assert {"exploding_activations", "symmetric_weights"} <= findings(stack("relu", depth), initializer="ones")


def test_a_constant_never_breaks_symmetry():
    assert "symmetric_weights" in findings(stack("tanh", 2), initializer={"type": "constant", "val": 0.01})


def test_negative_weights_kill_relus_and_large_ones_saturate_tanh():
    assert "dead_units" in findings(stack("relu", 2), initializer={"type": "uniform", "a": -0.1, "b": 0})
    assert findings(stack("tanh", 2), initializer="normal") == {"saturated_units"}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("depth", "width", "batch"), [(3, 16, 1), (10, 64, 1), (20, 64, 32), (50, 256, 8)])
def test_a_relu_stack_under_kaiming_is_healthy(seed, depth, width, batch):
    network = [stack("relu", depth, width), {"type": "linear", "out_features": 10}]

    assert findings(network, [batch, 100], initializer="kaiming_normal", seed=seed) == set()


@pytest.mark.parametrize("body", [*DOCUMENTED.values(), PRESETS["resnet18"], PRESETS["lenet5"]])
def test_ordinary_networks_are_healthy(body):
    assert findings(**body) == set()


def test_a_final_softmax_or_a_global_pool_is_no_vanishing():
    conv = {"type": "conv2d", "out_channels": 8, "kernel_size": 3}
    pooled = [conv, "relu", conv, "relu", {"type": "adaptive_avg_pool2d", "output_size": 1}, "flatten"]

    assert findings([stack("relu", 1), {"type": "linear", "out_features": 10_000}, "softmax"]) == set()
    assert findings([*pooled, {"type": "linear", "out_features": 10}], [2, 3, 224, 224]) == set()


def test_gradients_vanish_inside_a_stacked_recurrence():
    network = {"type": "rnn", "hidden_size": 32, "num_layers": 30, "output": "last"}

    assert findings(network, [8, 5, 8], initializer={"type": "normal", "std": 0.01}) == {"vanishing_gradient"}


def test_an_exploding_gradient_is_explained():
    network = {
        "type": "sequential",
        "repeat": 100,
        "layers": [{"type": "linear", "out_features": 64}, "batch_norm", "relu"],
    }

    assert warning_codes(calculate("networks/probe", network=network, input_shape=[32, 64])) == ["exploding_gradient"]


def test_the_statistics_are_those_of_a_real_pass():
    reply = calculate("networks/probe", network=stack("relu", 1, 6), input_shape=[2, 4], seed=3)

    torch.manual_seed(3)
    linear = nn.Linear(4, 6)
    (hidden := linear(torch.randn(2, 4))).retain_grad()
    (output := hidden.relu()).backward(torch.randn(2, 6))
    first, second = reply["layers"]
    measured = [first["mean"], first["std"], first["gradient_std"], second["dead"]]
    expected = [
        hidden.mean(),
        hidden.std(correction=0),
        hidden.grad.std(correction=0),
        (output == 0).all(0).float().mean(),
    ]
    assert measured == pytest.approx([value.item() for value in expected], rel=1e-5)
