"""What each preset expands to."""

from schemas.activations import ActivationSpec, Relu6Activation, ReluActivation, TanhActivation
from schemas.layers.basic import DropoutLayer, FlattenLayer, LinearLayer
from schemas.layers.blocks import ResidualLayer, SequentialLayer
from schemas.layers.norms import BatchNormLayer
from schemas.layers.presets import (
    AlexnetPreset,
    Lenet5Preset,
    MlpPreset,
    MobilenetV2Preset,
    PresetSpec,
    Resnet18Preset,
    Resnet50Preset,
    Vgg16Preset,
)
from schemas.layers.resizing import AdaptiveAvgPool2dLayer
from schemas.layers.windows import AvgPool2dLayer, Conv2dLayer, MaxPool2dLayer
from schemas.specs import Spec

RELU, RELU6, TANH, FLATTEN = ReluActivation(), Relu6Activation(), TanhActivation(), FlattenLayer()

# Expansion, channels, blocks, and the first block's stride.
_MOBILENET_STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


def _linear(width: int) -> Spec:
    return LinearLayer(out_features=width)


def _conv(channels: int, kernel: int, stride: int = 1, padding: int = 0) -> Spec:
    return Conv2dLayer(out_channels=channels, kernel_size=kernel, stride=stride, padding=padding)


def _normed_conv(
    channels: int, kernel: int, stride: int = 1, then: ActivationSpec | None = None, groups: int = 1
) -> list[Spec]:
    conv = Conv2dLayer(
        out_channels=channels, kernel_size=kernel, stride=stride, padding=kernel // 2, groups=groups, bias=False
    )
    return [conv, BatchNormLayer(), *([then] if then else [])]


def _pooled(size: int) -> list[Spec]:
    return [AdaptiveAvgPool2dLayer(output_size=size), FLATTEN]


def _repeated(layers: list[Spec], times: int) -> list[Spec]:
    return [SequentialLayer(layers=layers, repeat=times)] if times else []


def _mlp(spec: MlpPreset) -> list[Spec]:
    after = [spec.activation, *([DropoutLayer(p=spec.dropout)] if spec.dropout else [])]
    return [FLATTEN, *(layer for width in spec.hidden_sizes for layer in (_linear(width), *after))]


def _lenet5() -> list[Spec]:
    pool = AvgPool2dLayer(kernel_size=2)
    return [_conv(6, 5), TANH, pool, _conv(16, 5), TANH, pool, FLATTEN, _linear(120), TANH, _linear(84), TANH]


def _alexnet(dropout: Spec) -> list[Spec]:
    pool = MaxPool2dLayer(kernel_size=3, stride=2)
    layers = [_conv(64, 11, 4, 2), RELU, pool, _conv(192, 5, padding=2), RELU, pool]
    for channels in (384, 256, 256):
        layers += [_conv(channels, 3, padding=1), RELU]
    return [*layers, pool, *_pooled(6), *[dropout, _linear(4096), RELU] * 2]


def _vgg16(dropout: Spec) -> list[Spec]:
    layers = []
    for channels, count in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
        layers += [*[_conv(channels, 3, padding=1), RELU] * count, MaxPool2dLayer(kernel_size=2)]
    return [*layers, *_pooled(7), *[_linear(4096), RELU, dropout] * 2]


def _resnet(depths: list[int], bottleneck: bool) -> list[Spec]:
    def body(width: int, stride: int) -> list[Spec]:
        if bottleneck:
            return [
                *_normed_conv(width, 1, 1, RELU),
                *_normed_conv(width, 3, stride, RELU),
                *_normed_conv(4 * width, 1),
            ]
        return [*_normed_conv(width, 3, stride, RELU), *_normed_conv(width, 3)]

    layers = [*_normed_conv(64, 7, 2, RELU), MaxPool2dLayer(kernel_size=3, stride=2, padding=1)]
    for stage, depth in enumerate(depths):
        width, stride = 64 * 2**stage, 2 if stage else 1
        shortcut = _normed_conv(width * (4 if bottleneck else 1), 1, stride) if stage or bottleneck else None
        layers += [ResidualLayer(layers=body(width, stride), shortcut=shortcut), RELU]
        layers += _repeated([ResidualLayer(layers=body(width, 1)), RELU], depth - 1)
    return [*layers, *_pooled(1)]


def _mobilenet_v2(dropout: Spec) -> list[Spec]:
    def body(inputs: int, expansion: int, outputs: int, stride: int) -> list[Spec]:
        wide = inputs * expansion
        expand = _normed_conv(wide, 1, 1, RELU6) if expansion > 1 else []
        return [*expand, *_normed_conv(wide, 3, stride, RELU6, groups=wide), *_normed_conv(outputs, 1)]

    layers, inputs = _normed_conv(32, 3, 2, RELU6), 32
    for expansion, channels, blocks, stride in _MOBILENET_STAGES:
        layers += body(inputs, expansion, channels, stride)
        layers += _repeated([ResidualLayer(layers=body(channels, expansion, channels, 1))], blocks - 1)
        inputs = channels
    return [*layers, *_normed_conv(1280, 1, 1, RELU6), *_pooled(1), dropout]


def expand(spec: PresetSpec) -> list[Spec]:
    """The layers of a preset, ending in logits."""
    match spec:
        case MlpPreset():
            body = _mlp(spec)
        case Lenet5Preset():
            body = _lenet5()
        case AlexnetPreset():
            body = _alexnet(DropoutLayer(p=spec.dropout))
        case Vgg16Preset():
            body = _vgg16(DropoutLayer(p=spec.dropout))
        case Resnet18Preset():
            body = _resnet([2, 2, 2, 2], bottleneck=False)
        case Resnet50Preset():
            body = _resnet([3, 4, 6, 3], bottleneck=True)
        case MobilenetV2Preset():
            body = _mobilenet_v2(DropoutLayer(p=spec.dropout))
        case _:
            raise NotImplementedError(spec.type)
    return [*body, _linear(spec.num_classes or spec.usual_classes)]
