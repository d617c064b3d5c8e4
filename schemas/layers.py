"""Layers and networks. Activations and sliding windows are layers too, and have their own files."""

from typing import Annotated, Literal

from pydantic import Field, PlainSerializer, PlainValidator, TypeAdapter, ValidationInfo
from typing_extensions import TypeAliasType

from schemas.activations import ActivationSpec
from schemas.base import (
    MAX_RANK,
    Axis,
    Count,
    Index,
    Model,
    NonNegative,
    Notice,
    Number,
    Omittable,
    Positive,
    Reply,
    Seed,
    Share,
    example,
)
from schemas.conv import WindowSpec
from schemas.specs import Spec, spec_union
from schemas.tensors import Calculation, ReplyTensor, Tensor


class LayerSpec(Spec):
    """Sizes that follow from the input may be left out."""


class LinearLayer(LayerSpec):
    """x·Wᵀ + b over the last axis."""

    torch_name = "Linear"
    type: Literal["linear"] = "linear"
    in_features: Count | None = None
    out_features: Count | None = None
    """Only the last `linear` of a job's network may leave this out."""
    bias: bool = True


class FlattenLayer(LayerSpec):
    """Merges the axes from `start_dim` to `end_dim`."""

    torch_name = "Flatten"
    type: Literal["flatten"] = "flatten"
    start_dim: Axis = 1
    end_dim: Axis = -1


class ReshapeLayer(LayerSpec):
    """Gives each sample another shape."""

    type: Literal["reshape"] = "reshape"
    shape: Annotated[list[Index], Field(max_length=MAX_RANK - 1)]
    """Without the batch. One size may be −1."""


class PermuteLayer(LayerSpec):
    """Reorders the axes."""

    type: Literal["permute"] = "permute"
    dims: Annotated[list[Axis], Field(max_length=MAX_RANK)]
    """With the batch, as in `torch.permute`."""


class DropoutLayer(LayerSpec):
    """In training, zeroes each value with probability `p` and scales the survivors by 1/(1 − p)."""

    torch_name = "Dropout"
    type: Literal["dropout"] = "dropout"
    p: Share = 0.5


class BatchNormLayer(LayerSpec):
    """Normalizes each channel by its mean and biased variance, and stores the unbiased one. Serves all ranks."""

    torch_name = "BatchNorm2d"
    type: Literal["batch_norm"] = "batch_norm"
    num_features: Count | None = None
    eps: NonNegative = 1e-5
    momentum: Share | None = 0.1
    """Null keeps a plain mean over all batches."""
    affine: bool = True
    track_running_stats: bool = True
    eps_placement: Literal["inside", "outside"] = "inside"
    """`inside` divides by √(var + eps), as torch does; `outside` by √var + eps."""


class EmbeddingLayer(LayerSpec):
    """Looks up a row of `weight` for each index."""

    torch_name = "Embedding"
    type: Literal["embedding"] = "embedding"
    num_embeddings: Count | None = None
    """A job's network may leave this out."""
    embedding_dim: Count
    padding_idx: Index | None = None
    max_norm: Positive | None = None
    norm_type: Number = 2.0
    scale_grad_by_freq: bool = False


class RnnLayer(LayerSpec):
    """h = tanh(x·W_ihᵀ + b_ih + h·W_hhᵀ + b_hh) along [batch, steps, features]."""

    torch_name = "RNN"
    type: Literal["rnn"] = "rnn"
    input_size: Count | None = None
    hidden_size: Count
    num_layers: Count = 1
    nonlinearity: Literal["tanh", "relu"] = "tanh"
    bias: bool = True
    dropout: Share = 0.0
    bidirectional: bool = False
    output: Literal["all", "last"] = "all"
    """`last` gives the top layer's final state, directions joined, skipping an earlier embedding's `padding_idx`."""


class SequentialLayer(LayerSpec):
    """Layers one after another."""

    torch_name = "Sequential"
    type: Literal["sequential"] = "sequential"
    layers: "Annotated[list[Layer], Field(min_length=1)]"
    repeat: Count = 1
    """Each repetition has weights of its own."""


LAYER_BASES = (LayerSpec, WindowSpec, ActivationSpec)
Layer = TypeAliasType("Layer", Annotated[Spec, spec_union("layer", *LAYER_BASES)])
SequentialLayer.model_rebuild()

_Layers = Annotated[list[Layer], Field(min_length=1, fail_fast=True)]
_one: TypeAdapter[Spec] = TypeAdapter(Layer)
_several: TypeAdapter[list[Spec]] = TypeAdapter(_Layers)


def _read_network(value: object, info: ValidationInfo) -> Spec | list[Spec]:
    return (_several if isinstance(value, list) else _one).validate_python(value, context=info.context)


Network = TypeAliasType(
    "Network",
    Annotated[
        Spec | list[Spec],
        PlainValidator(_read_network, json_schema_input_type=Layer | _Layers),
        PlainSerializer(lambda network: network),
    ],
)


class HiddenState(Model):
    h: Tensor
    """[layers·directions, batch, size]."""


class LayerRequest(Calculation):
    model_config = example(
        layer={"type": "linear", "out_features": 1}, input=[[1, 2]], weights={"weight": [[3, 4]], "bias": [5]}
    )

    layer: Network
    input: Tensor
    weights: dict[str, Tensor] = Field({})
    """By torch's `state_dict` names. Those left out get torch's initial values, drawn from `seed`."""
    hidden: HiddenState | None = None
    training: bool = False
    grad_output: Tensor | None = None
    """A gradient by the output. With it, the reply has the gradients by the input and the weights."""
    seed: Seed = 0


class LayerEcho(Reply):
    layer: Network


class FinalState(Reply):
    h: ReplyTensor


class LayerReply(Reply):
    spec: LayerEcho
    output: ReplyTensor
    weights: dict[str, ReplyTensor]
    """After the call."""
    hidden: Omittable[FinalState] = None
    grad_input: Omittable[ReplyTensor] = None
    grad_weights: Omittable[dict[str, ReplyTensor]] = None
    warnings: list[Notice]
