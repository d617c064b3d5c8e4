import copy

import pytest
import torch
from torch import nn

from schemas.limits import Limits
from services.networks.plan import plan
from services.training.step import Stepper
from services.training.tuning import choose_precision, choose_threads, tune
from tests.helpers import read_network
from tests.services.training.test_loop import job


def perceptron(*widths):
    layers = [{"type": "linear", "out_features": width} for width in widths[1:]]
    return plan(read_network(layers), [128, widths[0]], Limits())


@pytest.mark.parametrize(
    ("widths", "fast_bfloat16", "precision", "threads"),
    [
        ((20, 128, 64, 10), True, "float32", 1),
        ((784, 256, 128, 10), True, "bfloat16", 2),
        ((784, 256, 128, 10), False, "float32", 2),
    ],
)
def test_only_a_large_network_gets_bfloat16_and_several_threads(widths, fast_bfloat16, precision, threads):
    assert choose_precision(perceptron(*widths), fast_bfloat16) == precision
    assert choose_threads(perceptron(*widths), cores=2) == threads


@pytest.mark.parametrize("norm", [nn.BatchNorm2d(4), nn.BatchNorm2d(4, affine=False), nn.GroupNorm(2, 4)], ids=str)
def test_a_bias_before_a_norm_ends_where_it_would_in_plain_torch(norm):
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Conv2d(2, 4, 3), norm, nn.Tanh(), nn.Flatten(), nn.Linear(36, 2))
    ours, x, y = tune(copy.deepcopy(plain)), torch.randn(8, 2, 5, 5), torch.randint(2, [8])
    stepper = Stepper(ours, nn.CrossEntropyLoss(), job(optimizer={"type": "sgd", "weight_decay": 0.5}))
    optimizer = torch.optim.SGD(plain.parameters(), 0.1, weight_decay=0.5)

    for _ in range(3):
        stepper(x, y, 0.1)
        optimizer.zero_grad()
        nn.functional.cross_entropy(plain(x), y).backward()
        optimizer.step()

    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
