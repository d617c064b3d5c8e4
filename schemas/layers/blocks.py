"""Blocks of layers, and the `Layer` and `Network` that accept every type."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, TypeAdapter, ValidationInfo
from typing_extensions import TypeAliasType

from schemas.activations import ActivationSpec
from schemas.base import (
    Axis,
    Count,
)
from schemas.layers import norms, presets, resizing, sequences  # noqa: F401 (defining a type registers it)
from schemas.layers.basic import LayerSpec
from schemas.layers.windows import WindowSpec
from schemas.specs import Guide, Spec, spec_union

NetworkSpec = Spec | list[Spec]


class SequentialLayer(LayerSpec):
    """Layers one after another."""

    guide = Guide(
        formula=r"y = f_n(\cdots f_2(f_1(x)))",
        derivative=r"f_n' \cdots f_2'\,f_1'",
        use="To repeat a group of layers.",
        pitfalls=["Repetitions don't share weights. Leave input sizes out, since the first may differ from the rest."],
        example={"layers": [{"type": "linear", "out_features": 32}, "relu"], "repeat": 3},
    )
    torch_name = "Sequential"
    type: Literal["sequential"] = "sequential"
    layers: "Layers"
    repeat: Count = 1
    """Each repetition has weights of its own."""


class ResidualLayer(LayerSpec):
    """Adds the block's input to the output of its `layers`."""

    guide = Guide(
        formula="y = x + f(x)",
        derivative="I + f'(x)",
        use="To make a deep network trainable: the gradient always has a direct way back.",
        pitfalls=[
            "When the layers change the shape, it needs a `shortcut` that does too.",
            "Without normalization, each block adds to the variance.",
        ],
        example={"layers": ["layer_norm", {"type": "linear", "out_features": 16}]},
    )
    type: Literal["residual"] = "residual"
    layers: "Layers"
    shortcut: "Network | None" = None
    """What the input passes through before it is added, when the shape changes."""


class ConcatLayer(LayerSpec):
    """Gives the same input to each branch, and joins their outputs along `dim`."""

    guide = Guide(
        formula=r"y = [f_1(x),\ f_2(x),\ \dots]",
        derivative=r"\partial_x = \sum_k g_k\,f_k'(x)",
        use="For a U-Net's skip connections, with `identity` as one branch, and for kernels of several sizes side by "
        "side.",
        pitfalls=["All other axes must match, and an odd size doesn't survive halving and doubling."],
        example={"branches": ["identity", {"type": "conv1d", "out_channels": 4, "kernel_size": 3, "padding": 1}]},
    )
    type: Literal["concat"] = "concat"
    branches: "Annotated[list[Network], Field(min_length=1, fail_fast=True)]"
    dim: Axis = 1


def _counted(layer: Spec, info: ValidationInfo) -> Spec:
    """Stop reading a list of millions at the limit. The plan makes the full count, with repeats and presets."""
    if info.context and not isinstance(layer, SequentialLayer | ResidualLayer | ConcatLayer):
        info.context.add_layer()
    return layer


LAYER_BASES = (LayerSpec, WindowSpec, ActivationSpec)
Layer = TypeAliasType("Layer", Annotated[Spec, spec_union("layer", *LAYER_BASES), AfterValidator(_counted)])
Layers = Annotated[list[Layer], Field(min_length=1, fail_fast=True)]


def _read_network(value: object, info: ValidationInfo) -> NetworkSpec:
    return (_several if isinstance(value, list) else _one).validate_python(value, context=info.context)


Network = TypeAliasType(
    "Network",
    Annotated[
        NetworkSpec,
        PlainValidator(_read_network, json_schema_input_type=Layer | Layers),
        PlainSerializer(lambda network: network),
    ],
)

for _block in (SequentialLayer, ResidualLayer, ConcatLayer):
    _block.model_rebuild()
_one: TypeAdapter[Spec] = TypeAdapter(Layer)
_several: TypeAdapter[list[Spec]] = TypeAdapter(Layers)
