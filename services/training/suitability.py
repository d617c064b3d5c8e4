"""Whether a network suits a job's data and loss, and the sizes that it takes from them."""

from collections.abc import Sequence

import psutil

from schemas.activations import ActivationSpec
from schemas.base import MAX_SIZE
from schemas.datasets import Dataset
from schemas.errors import InvalidInput
from schemas.layers.basic import LinearLayer
from schemas.layers.blocks import NetworkSpec
from schemas.layers.norms import BatchNormLayer
from schemas.layers.presets import PresetSpec
from schemas.layers.sequences import EmbeddingLayer, RecurrentSpec
from schemas.limits import GIB
from schemas.losses import LossSpec, PoissonNllLoss
from schemas.specs import Spec
from services.networks.build import vocabulary_size
from services.networks.norms import check_batch_statistics
from services.networks.tree import ONLY_REARRANGING, Plan
from services.networks.walk import map_layers, written_layers
from services.preprocessing.tokens import PADDING

_LEAVE_VALUES = (*ONLY_REARRANGING, "dropout")
_BYTES_PER_PARAMETER = 8  # a float32 weight and its gradient, before any optimizer state


def last_sized_layer(network: NetworkSpec) -> LinearLayer | PresetSpec | None:
    """The layer that decides how many outputs a network has."""
    return next(
        (layer for layer in reversed(list(written_layers(network))) if isinstance(layer, LinearLayer | PresetSpec)),
        None,
    )


def size_for_data(network: NetworkSpec, indices: int, outputs: int) -> NetworkSpec:
    """Size the last `linear` or preset, and each `embedding`, where the user left that out."""
    sized_left = sum(isinstance(layer, LinearLayer | PresetSpec) for layer in written_layers(network))

    def fill(layer: Spec) -> Spec:
        nonlocal sized_left
        sized_left -= isinstance(layer, LinearLayer | PresetSpec)
        match layer:
            case LinearLayer(out_features=None) if not sized_left:
                return layer.model_copy(update={"out_features": outputs})
            case PresetSpec(num_classes=None) if not sized_left:
                return layer.model_copy(update={"num_classes": outputs})
            case EmbeddingLayer(num_embeddings=None):
                return layer.model_copy(update={"num_embeddings": min(indices, MAX_SIZE)})
        return layer

    return map_layers(network, fill)


def check_tokens(batch: Plan, tokens: int) -> None:
    """Refuse a network that can't read a text of this many different tokens."""
    if vocabulary_size(batch) is None:
        raise InvalidInput('text comes as the numbers of its tokens; start the network with an "embedding"')
    for layer in batch.leaves():
        if isinstance(spec := layer.spec, EmbeddingLayer):
            if (spec.num_embeddings or 0) < tokens:
                detail = f"the text has {tokens:,} tokens, padding and unknown included; use that, or leave it out"
                raise InvalidInput(detail, f"{layer.path}/num_embeddings")
            if spec.padding_idx not in (None, PADDING):
                raise InvalidInput(f"a text is padded with {PADDING}; use that", f"{layer.path}/padding_idx")


def check_network(batch: Plan, loss: LossSpec) -> None:
    if not batch.parameter_count:
        raise InvalidInput('the network has no weights to train; end it with "linear"')
    needed, memory = batch.parameter_count * _BYTES_PER_PARAMETER, psutil.virtual_memory().total
    if needed > memory:
        raise InvalidInput(
            f"{batch.parameter_count:,} parameters and their gradients take {needed / GIB:,.0f} GiB, "
            f"but this machine has {memory / GIB:,.0f}; shrink the network"
        )
    check_batch_statistics(batch, training=True)
    for layer in batch.leaves():
        if isinstance(layer.spec, BatchNormLayer) and not layer.spec.track_running_stats:
            detail = "without running statistics, each prediction would depend on the other rows sent; leave this true"
            raise InvalidInput(detail, f"{layer.path}/track_running_stats")

    _check_ending(batch, loss)


def _check_ending(network: Plan, loss: LossSpec) -> None:
    last = network
    while last.children and not last.branches:
        last = next(
            (layer for layer in reversed(last.children) if layer.spec.type not in _LEAVE_VALUES), last.children[0]
        )
    ending = last.spec.type
    if loss.follows:
        if ending != loss.follows:
            detail = f"{loss.type} doesn't take logits; end the network in {loss.follows}, or leave `loss` out"
            raise InvalidInput(detail, last.path)
        return
    if isinstance(loss, PoissonNllLoss) and not loss.log_input:
        if ending not in ("softplus", "relu", "relu6", "sigmoid"):
            raise InvalidInput(
                "a rate must be positive; end the network in softplus, or leave `log_input` on", last.path
            )
        return
    if loss.goal == "regression" and isinstance(last.spec, ActivationSpec):
        reason = "targets are standardized, so the output must be free to take any value"
    elif ending in ("sigmoid", "hardsigmoid", "softmax", "softmin"):
        reason = f"{loss.type} expects logits, and predictions come with probabilities anyway"
    else:
        return
    raise InvalidInput(f"the network ends in {ending}, but {reason}; remove that layer", last.path)


def check_outputs(network: NetworkSpec, batch: Plan, outputs: Sequence[int], dataset: Dataset) -> None:
    expected = (batch.input_shape[0], *outputs)
    if batch.output_shape == expected:
        return
    linears = [layer for layer in batch.leaves() if isinstance(layer.spec, LinearLayer)]
    found = f"a batch of {list(batch.input_shape)} comes out as {list(batch.output_shape)}"
    found += f", but the targets of {dataset.id} and the loss need {list(expected)}"
    if linears and batch.output_shape[:-1] == expected[:-1]:
        field = "num_classes" if isinstance(last_sized_layer(network), PresetSpec) else "out_features"
        raise InvalidInput(f"{found}; use {outputs[-1]} here, or leave it out", f"{linears[-1].path}/{field}")
    if dataset.kind == "text":
        raise InvalidInput(f'{found}; keep an output for every step, and end with "linear"')
    if any(isinstance(layer.spec, RecurrentSpec) for layer in batch.leaves()):
        raise InvalidInput(f'{found}; give the last recurrent layer "output": "last", and end with "linear"')
    raise InvalidInput(f'{found}; put "flatten" before the last "linear" layers, and end with "linear"')
