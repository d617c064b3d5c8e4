"""The network and recipe that a job gets when it names none. They follow from the data's shape and size alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from schemas.activations import ActivationSpec
from schemas.layers.basic import DropoutLayer, FlattenLayer, LinearLayer, PermuteLayer, ReshapeLayer
from schemas.layers.norms import BatchNormLayer
from schemas.layers.windows import (
    Conv1dLayer,
    Conv2dLayer,
    Conv3dLayer,
    MaxPool1dLayer,
    MaxPool2dLayer,
    MaxPool3dLayer,
)
from schemas.optimizers import AdamwOptimizer, OptimizerSpec
from schemas.schedules import CosineSchedule, ScheduleSpec
from schemas.specs import Spec, types_of
from services.advice import HIDDEN_ACTIVATION
from services.training.layout import SMALLEST_SIDE, guess_layout

# For a user's own network, which may lack the batch norm that lets ours take a higher rate.
CAUTIOUS_OPTIMIZER = AdamwOptimizer(lr=3e-3)

_WINDOWS = {
    1: (Conv1dLayer, MaxPool1dLayer),
    2: (Conv2dLayer, MaxPool2dLayer),
    3: (Conv3dLayer, MaxPool3dLayer),
}


@dataclass(frozen=True)
class Recipe:
    network: list[Spec]
    optimizer: OptimizerSpec
    epochs: int
    batch_size: int


def _clamp(value: float, low: int, high: int) -> int:
    return min(max(round(value), low), high)


def _batch_size(rows: int, largest: int) -> int:
    """A power of two that leaves a small set some 30 updates an epoch."""
    return _clamp(2 ** round(math.log2(rows / 32)), 16, largest)


def _perceptron(shape: Sequence[int], rows: int) -> Recipe:
    network: list[Spec] = [FlattenLayer()] if len(shape) > 1 else []
    for width in (256, 128):
        network += [LinearLayer(out_features=width), HIDDEN_ACTIVATION, DropoutLayer(p=0.1)]
    return Recipe(network, AdamwOptimizer(lr=3e-3), _clamp(1_000_000 / rows, 5, 40), _batch_size(rows, 256))


def _convolutional(sizes: list[int], rows: int) -> Recipe:
    """Blocks that halve every side until all are short. They widen, but the last narrows to keep the head small."""
    conv, pool = _WINDOWS[len(sizes)]
    shrink = 4 if len(sizes) == 1 else 2
    kernels: list[list[int]] = []
    while len(kernels) < 2 or max(sizes) >= SMALLEST_SIDE:
        kernels.append([min(shrink, size) for size in sizes])
        sizes = [size // kernel for size, kernel in zip(sizes, kernels[-1], strict=True)]
    widths = [min(32 * 2**block, 256) for block in range(len(kernels) - 1)]
    widths.append(widths[-1] // 2)

    network: list[Spec] = []
    for width, kernel in zip(widths, kernels, strict=True):
        network += [
            conv(out_channels=width, kernel_size=2 * shrink - 1, padding=shrink - 1, bias=False),
            BatchNormLayer(),
            HIDDEN_ACTIVATION,
            pool(kernel_size=kernel if len(set(kernel)) > 1 else kernel[0]),
        ]
    network += [FlattenLayer(), LinearLayer(out_features=256, bias=False), BatchNormLayer(), HIDDEN_ACTIVATION]
    network += [DropoutLayer(p=0.3)]
    optimizer = AdamwOptimizer(lr=0.01, weight_decay=0.1)
    return Recipe(network, optimizer, _clamp(540_000 / rows, 5, 20), _batch_size(rows, 128))


def choose(shape: Sequence[int], rows: int, outputs: Sequence[int], last_activation: str | None) -> Recipe:
    """A convolutional network for samples with spatial axes, and a perceptron for the rest."""
    before: list[Spec]
    match guess_layout(shape):
        case "grey_image":
            before, sizes = [ReshapeLayer(shape=[1, *shape])], shape
        case "channels_last_image":
            before, sizes = [PermuteLayer(dims=[0, 3, 1, 2])], shape[:2]
        case _:
            before, sizes = [], shape[1:]
    is_spatial = len(sizes) in _WINDOWS and max(sizes) >= SMALLEST_SIDE
    body = _convolutional(list(sizes), rows) if is_spatial else _perceptron(shape, rows)

    after: list[Spec] = [LinearLayer(out_features=math.prod(outputs))]
    after += [ReshapeLayer(shape=list(outputs))] * (len(outputs) > 1)
    after += [types_of(ActivationSpec)[last_activation].model_validate({})] if last_activation else []
    return Recipe([*before, *body.network, *after], body.optimizer, body.epochs, body.batch_size)


def default_schedule(steps: int) -> ScheduleSpec:
    return CosineSchedule(unit="step", warmup=min(steps // 10, 10_000))


def default_patience(epochs: int) -> int:
    """Long enough for the falling rate to have its effect."""
    return max(epochs // 2, 10)
