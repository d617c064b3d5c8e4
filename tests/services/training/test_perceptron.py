"""Backpropagation by hand gives what autograd gives."""

import copy

import pytest
import torch
from pydantic import TypeAdapter
from torch import nn

from schemas.losses import Loss, LossSpec
from schemas.specs import types_of
from services.training.dropout import QuickDropout, dropout_mask
from services.training.perceptron import Perceptron, is_perceptron
from services.training.scores import build_criterion
from services.training.tuning import tune

ACTIVATIONS = [nn.ReLU(), nn.LeakyReLU(0.2), nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Sigmoid(), nn.Tanh()]


def assert_like_autograd(layers, shape, dtype=torch.float32, tolerance=1e-5):
    ours = tune(nn.Sequential(*layers))
    plain, x = copy.deepcopy(ours), torch.randn(shape)
    targets = torch.randn_like(plain(x))
    assert is_perceptron(ours)

    backpropagate = Perceptron(ours, nn.MSELoss(), dtype)
    backpropagate(torch.randn(shape), targets)  # leaves nothing that the next batch sees
    torch.manual_seed(1)
    loss = backpropagate(x, targets)

    torch.manual_seed(1)
    with torch.autocast("cpu", dtype, enabled=dtype is not torch.float32):
        outputs = plain(x)
    (expected := nn.functional.mse_loss(outputs.float(), targets)).backward()
    gradient = torch.cat([parameter.grad.flatten() for parameter in plain.parameters()])
    torch.testing.assert_close(loss, expected, rtol=tolerance, atol=0)
    assert (backpropagate.parameters[0].grad - gradient).norm() <= tolerance * gradient.norm()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_every_activation_within_and_at_the_end(activation):
    assert_like_autograd(
        [nn.Linear(5, 7), activation, nn.Dropout(0.3), nn.Linear(7, 3, bias=False), activation], [9, 5]
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
def test_large_nested_layers_on_flattened_samples(dtype, tolerance):
    inner = nn.Sequential(nn.Linear(300, 129, bias=False), nn.Identity(), nn.Tanh(), nn.Dropout(0))
    assert_like_autograd([nn.Flatten(), nn.Linear(100, 300), inner, nn.Linear(129, 2)], [99, 4, 25], dtype, tolerance)


def test_layers_applied_to_each_step_of_a_sequence():
    assert_like_autograd([nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 2)], [3, 5, 4])


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize(
    "spec",
    [
        *({"type": name} for name, kind in types_of(LossSpec).items() if kind.goal),
        {"type": "cross_entropy", "weight": [0, 1, 2], "label_smoothing": 0.1},
        {"type": "nll", "ignore_index": 1},
        {"type": "bce_with_logits", "pos_weight": [3]},
        {"type": "poisson_nll", "full": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("reduction", [{}, {"reduction": "sum"}], ids=str)
def test_every_loss_that_can_train(spec, reduction, rows):
    loss = TypeAdapter(Loss).validate_python(spec | reduction)
    classes = {"regression": 0, "binary": 2, "multiclass": 3}[loss.goal]
    targets = torch.randint(classes, [rows]) if classes else 3 * torch.rand(rows, 1)
    ending = nn.Sigmoid() if loss.follows == "sigmoid" else nn.Dropout(0.1)
    ours = tune(nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 3 if classes == 3 else 1), ending))
    plain, x, criterion = copy.deepcopy(ours), torch.randn(rows, 5), build_criterion(loss, classes, torch.device("cpu"))
    backpropagate = Perceptron(ours, criterion, torch.float32)

    for seed in (1, 2):
        torch.manual_seed(seed)
        found = backpropagate(x, targets)
        torch.manual_seed(seed)
        gradients = torch.autograd.grad(expected := criterion(plain(x), targets), list(plain.parameters()))

        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(backpropagate.parameters[0].grad, nn.utils.parameters_to_vector(gradients))


def test_an_update_of_the_one_buffer_reaches_the_network():
    network = nn.Sequential(nn.Linear(2, 1))

    Perceptron(network, nn.MSELoss(), torch.float32).parameters[0].copy_(torch.tensor([1, 2, 3]))

    assert network(torch.tensor([[10.0, 100]])).item() == 213


@pytest.mark.parametrize("layer", [nn.BatchNorm1d(4), nn.Flatten(), nn.PReLU(), nn.Dropout(1), nn.Softmax(1)], ids=str)
def test_any_other_layer_is_left_to_autograd(layer):
    assert not is_perceptron(tune(nn.Sequential(nn.Linear(4, 4), layer)))


@pytest.mark.parametrize("p", [0.001, 0.1, 0.5, 0.999])
def test_dropout_keeps_its_share_of_values_independently(p):
    mask = dropout_mask(torch.empty(1001, 3, 333).permute(2, 0, 1), p)
    dropped = (mask == 0).permute(1, 2, 0).flatten().double()  # in the order of the bits

    assert mask.unique().tolist() == pytest.approx([0, 1 / (1 - p)])
    assert dropped.mean() == pytest.approx(p, abs=4 * (p * (1 - p) / len(dropped)) ** 0.5)
    assert torch.corrcoef(torch.stack([dropped[1:], dropped[:-1]]))[0, 1].abs() < 0.01


def test_dropout_rests_outside_training():
    x = torch.randn(50)

    assert torch.equal(QuickDropout(0.5).eval()(x), x)
