"""Presets: well-known networks that expand to ordinary layers."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from schemas.activations import Activation, ReluActivation
from schemas.base import (
    Count,
    Share,
)
from schemas.layers.basic import LayerSpec
from schemas.specs import Guide


class PresetSpec(LayerSpec):
    usual_classes: ClassVar[int] = 1000

    num_classes: Count | None = None
    """In a job, as many as the data needs; elsewhere 1,000, or 10 for `mlp` and `lenet5`."""


class MlpPreset(PresetSpec):
    """A multilayer perceptron on the flattened input."""

    guide = Guide(
        formula=r"y = W_n\,\phi(\cdots \phi(W_1 x + b_1)) + b_n",
        use="For tables, and as a baseline for anything else.",
        pitfalls=["It knows nothing of which inputs are neighbours, so on images a convolution does better."],
        example={"hidden_sizes": [64, 32], "num_classes": 3},
    )
    usual_classes = 10
    type: Literal["mlp"] = "mlp"
    hidden_sizes: Annotated[list[Count], Field(max_length=10_000)]
    activation: Activation = ReluActivation()
    dropout: Share = 0.0


class Lenet5Preset(PresetSpec):
    """LeNet-5, for 32 × 32 images: two convolutions and three linear layers, with tanh and average pools."""

    guide = Guide(
        formula=r"(\text{conv} \to \tanh \to \text{pool})^2 \to 120 \to 84 \to C",
        use="For learning, and for small grey images.",
        pitfalls=["It was made for 32 × 32. On 28 × 28 it works, but has fewer than the usual 61,706 parameters."],
        request={"input_shape": [1, 1, 32, 32]},
    )
    usual_classes = 10
    type: Literal["lenet5"] = "lenet5"


class AlexnetPreset(PresetSpec):
    """AlexNet, as torchvision lays it out."""

    guide = Guide(
        formula=r"\text{conv}^5 \to 4096 \to 4096 \to C",
        use="As a historical reference.",
        pitfalls=["96% of its parameters are in the linear layers, and it needs images of at least 63 × 63."],
        request={"input_shape": [1, 3, 224, 224]},
    )
    type: Literal["alexnet"] = "alexnet"
    dropout: Share = 0.5


class Vgg16Preset(PresetSpec):
    """VGG-16, as torchvision lays it out."""

    guide = Guide(
        formula=r"(\text{conv}_{3 \times 3})^{13} \to 4096 \to 4096 \to C",
        use="As a plain, regular network to study, and for perceptual losses.",
        pitfalls=["It is heavy, and having no normalization it barely trains unless the `initializer` is Kaiming."],
        request={"input_shape": [1, 3, 224, 224]},
    )
    type: Literal["vgg16"] = "vgg16"
    dropout: Share = 0.5


class Resnet18Preset(PresetSpec):
    """ResNet-18, as torchvision lays it out."""

    guide = Guide(
        formula=r"\text{stem} \to (\text{residual}_{3 \times 3,\ 3 \times 3})^8 \to \text{pool} \to C",
        use="A dependable first choice for photographs.",
        pitfalls=["Its stem shrinks each side fourfold at once, which is too much for 32 × 32 images."],
        request={"input_shape": [1, 3, 224, 224]},
    )
    type: Literal["resnet18"] = "resnet18"


class Resnet50Preset(PresetSpec):
    """ResNet-50, as torchvision lays it out."""

    guide = Guide(
        formula=r"\text{stem} \to (\text{residual}_{1 \times 1,\ 3 \times 3,\ 1 \times 1})^{16} \to \text{pool} "
        r"\to C",
        use="For large image sets, and as the yardstick that others are compared with.",
        pitfalls=[
            (
                "torchvision puts the stride on the 3 × 3 convolution, so it costs more than the paper's 3.8 "
                "billion MACs."
            )
        ],
        request={"input_shape": [1, 3, 224, 224]},
    )
    type: Literal["resnet50"] = "resnet50"


class MobilenetV2Preset(PresetSpec):
    """MobileNetV2, as torchvision lays it out."""

    guide = Guide(
        formula=r"\text{stem} \to (\text{expand} \to \text{depthwise} \to \text{project})^{17} \to \text{pool} \to"
        " C",
        use="For inference on phones and small devices.",
        pitfalls=["Few MACs don't make it quick to train: it keeps about as many activations as ResNet-50."],
        request={"input_shape": [1, 3, 224, 224]},
    )
    type: Literal["mobilenet_v2"] = "mobilenet_v2"
    dropout: Share = 0.2
