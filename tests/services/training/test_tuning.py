import pytest

from schemas.limits import Limits
from services.networks.plan import plan
from services.training.tuning import choose_precision, choose_threads
from tests.helpers import read_network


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
