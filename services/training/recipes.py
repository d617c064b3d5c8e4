"""The network and recipe that a job gets when it names none. They follow from the data's kind and size alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from schemas.activations import ActivationSpec
from schemas.averages import AverageSpec, EmaAverage
from schemas.initializers import InitializerSpec
from schemas.layers.basic import DropoutLayer, FlattenLayer, LinearLayer, PermuteLayer, ReshapeLayer
from schemas.layers.norms import BatchNormLayer
from schemas.layers.resizing import AdaptiveMaxPool1dLayer
from schemas.layers.sequences import EmbeddingLayer, LstmLayer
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
from services.advice import HIDDEN_ACTIVATION, HIDDEN_INITIALIZER
from services.preprocessing.inputs import Inputs
from services.preprocessing.tokens import PADDING
from services.training.layout import SMALLEST_SIDE, guess_layout

# For a user's own network, which may lack the batch norm that lets ours take a higher rate.
CAUTIOUS_OPTIMIZER = AdamwOptimizer(lr=3e-3)

# At the scale of torch's own `Linear`. Few rows never wash out a larger random start.
_SMALL_START = HIDDEN_INITIALIZER.model_copy(update={"a": math.sqrt(5)})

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
    initializer: InitializerSpec | None = HIDDEN_INITIALIZER
    clip_grad_norm: float | None = None
    averages: bool = False


def _clamp(value: float, low: int, high: int) -> int:
    return min(max(round(value), low), high)


def _batch_size(rows: int, largest: int, updates: int = 32) -> int:
    """A power of two that leaves a small set about so many updates an epoch."""
    return _clamp(2 ** round(math.log2(rows / updates)), 16, largest)


def _perceptron(shape: Sequence[int], rows: int) -> Recipe:
    network: list[Spec] = [FlattenLayer()] if len(shape) > 1 else []
    for width in (256, 128):
        network += [LinearLayer(out_features=width), HIDDEN_ACTIVATION, DropoutLayer(p=0.1)]
    optimizer, epochs = AdamwOptimizer(lr=3e-3, weight_decay=0.3), _clamp(1_000_000 / rows, 5, 100)
    return Recipe(network, optimizer, epochs, _batch_size(rows, 256, updates=12), _SMALL_START, averages=True)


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


def _text_classifier(rows: int) -> Recipe:
    """Detectors of short phrases, each taken where it responds most."""
    network: list[Spec] = [EmbeddingLayer(embedding_dim=64, padding_idx=PADDING), DropoutLayer(p=0.2)]
    network += [PermuteLayer(dims=[0, 2, 1]), Conv1dLayer(out_channels=256, kernel_size=3, padding=1)]
    network += [AdaptiveMaxPool1dLayer(output_size=1), HIDDEN_ACTIVATION, FlattenLayer(), DropoutLayer(p=0.4)]
    optimizer = AdamwOptimizer(lr=0.01, weight_decay=0.5)
    return Recipe(network, optimizer, _clamp(80_000 / rows, 3, 30), _batch_size(rows, 64), initializer=None)


def _language_model(rows: int, context: int) -> Recipe:
    network: list[Spec] = [EmbeddingLayer(embedding_dim=64), LstmLayer(hidden_size=256)]
    optimizer, epochs = AdamwOptimizer(lr=0.01, weight_decay=0.1), _clamp(5_000_000 / (rows * context), 1, 30)
    return Recipe(network, optimizer, epochs, _batch_size(rows, 32), initializer=None, clip_grad_norm=1.0)


def _for_arrays(shape: Sequence[int], rows: int) -> Recipe:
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
    return replace(body, network=[*before, *body.network])


def choose(inputs: Inputs, rows: int, outputs: Sequence[int], last_activation: str | None) -> Recipe:
    if inputs.kind == "corpus":
        body, outputs = _language_model(rows, inputs.shape[0]), outputs[1:]
    else:
        body = _text_classifier(rows) if inputs.kind == "text" else _for_arrays(inputs.shape, rows)
    after: list[Spec] = [LinearLayer(out_features=math.prod(outputs))]
    after += [ReshapeLayer(shape=list(outputs))] * (len(outputs) > 1)
    after += [types_of(ActivationSpec)[last_activation].model_validate({})] if last_activation else []
    return replace(body, network=[*body.network, *after])


def bins(rows: int, columns: int) -> int:
    """Finer bins tell more, but each needs its rows."""
    return _clamp(min(rows / 500, 512 / columns), 1, 32)


def context_length(tokens: int) -> int:
    return _clamp(tokens / 64, 8, 64)


def default_schedule(steps: int) -> ScheduleSpec:
    return CosineSchedule(unit="step", warmup=min(steps // 10, 10_000))


def default_average(steps: int) -> AverageSpec:
    """Over the last twenty-fifth of a run. On a small table, one epoch's weights and its validation are too noisy."""
    return EmaAverage(decay=round(1 - 1 / _clamp(steps / 25, 2, 1000), 4))


def default_patience(epochs: int) -> int:
    """Long enough for the falling rate to have its effect."""
    return max(epochs // 2, 10)
