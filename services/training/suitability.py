"""Whether a network suits a job's data and loss, and the sizes that it takes from them."""

from collections.abc import Sequence

import psutil

from schemas.activations import SigmoidActivation, SoftmaxActivation
from schemas.datasets import Dataset, Label
from schemas.errors import InvalidInput
from schemas.layers import BatchNormLayer, EmbeddingLayer, LinearLayer, SequentialLayer
from schemas.limits import GIB
from schemas.losses import BceLoss, DistanceLoss, LossSpec
from schemas.specs import Spec
from services.datasets.compatibility import check_indices, check_sample_shape, check_targets
from services.networks.build import vocabulary_size
from services.networks.layers import check_batch_statistics
from services.networks.plan import NetworkSpec
from services.networks.tree import Plan

_BYTES_PER_PARAMETER = 8  # a float32 weight and its gradient, before any optimizer state


def written_layers(network: NetworkSpec) -> list[Spec]:
    """The layers as written, blocks opened but not repeated."""
    if isinstance(network, list):
        return [layer for part in network for layer in written_layers(part)]
    return written_layers(network.layers) if isinstance(network, SequentialLayer) else [network]


def size_for_data(network: NetworkSpec, dataset: Dataset, outputs: int) -> NetworkSpec:
    """Give the last `linear` its `out_features`, and an `embedding` its `num_embeddings`, where they are left out."""
    linears_left = sum(isinstance(layer, LinearLayer) for layer in written_layers(network))

    def fill(layer: Spec) -> Spec:
        nonlocal linears_left
        linears_left -= isinstance(layer, LinearLayer)
        match layer:
            case SequentialLayer():
                return layer.model_copy(update={"layers": [fill(inner) for inner in layer.layers]})
            case LinearLayer(out_features=None) if not linears_left:
                return layer.model_copy(update={"out_features": outputs})
            case EmbeddingLayer(num_embeddings=None):
                return layer.model_copy(update={"num_embeddings": min(max(int(dataset.high), 0) + 1, 2**31 - 1)})
        return layer

    return [fill(layer) for layer in network] if isinstance(network, list) else fill(network)


def check_network(batch: Plan, dataset: Dataset, loss: LossSpec) -> None:
    if not batch.parameter_count:
        raise InvalidInput('the network has no weights to train; end it with "linear"')
    needed, memory = batch.parameter_count * _BYTES_PER_PARAMETER, psutil.virtual_memory().total
    if needed > memory:
        raise InvalidInput(
            f"{batch.parameter_count:,} parameters and their gradients take {needed / GIB:,.0f} GiB, "
            f"but this machine has {memory / GIB:,.0f}; shrink the network"
        )
    if vocabulary := vocabulary_size(batch):
        check_indices(dataset, vocabulary)
    for layer in batch.leaves():
        check_batch_statistics(layer, training=True)
        if isinstance(layer.spec, BatchNormLayer) and not layer.spec.track_running_stats:
            detail = "without running statistics, each prediction would depend on the other rows sent; leave this true"
            raise InvalidInput(detail, f"{layer.path}/track_running_stats")

    last = [layer for layer in batch.leaves() if layer.spec.type not in ("identity", "flatten", "reshape", "dropout")][
        -1
    ]
    if isinstance(loss, BceLoss):
        if not isinstance(last.spec, SigmoidActivation):
            raise InvalidInput(
                'bce takes probabilities; end the network in "sigmoid", or use bce_with_logits', last.path
            )
    elif isinstance(last.spec, SigmoidActivation | SoftmaxActivation):
        if isinstance(loss, DistanceLoss):
            reason = "regression targets are standardized, so half of them are negative and out of its range"
        else:
            reason = f"{loss.type} expects logits, and predictions come with probabilities anyway"
        raise InvalidInput(f"the network ends in {last.spec.type}, but {reason}; remove that layer", last.path)


def check_outputs(batch: Plan, outputs: Sequence[int], dataset: Dataset) -> None:
    expected = (batch.input_shape[0], *outputs)
    if batch.output_shape == expected:
        return
    linears = [layer for layer in batch.leaves() if isinstance(layer.spec, LinearLayer)]
    found = f"a batch of {list(batch.input_shape)} comes out as {list(batch.output_shape)}"
    found += f", but the targets of {dataset.id} and the loss need {list(expected)}"
    if linears and batch.output_shape[:-1] == expected[:-1]:
        raise InvalidInput(f"{found}; use {outputs[-1]} here, or leave it out", f"{linears[-1].path}/out_features")
    raise InvalidInput(f'{found}; put "flatten" before the first "linear", and end with "linear"')


def check_dataset(dataset: Dataset, network: Plan, classes: list[Label] | None, target_shape: list[int] | None) -> None:
    """Refuse a dataset that a network can't read or, given a `target_shape`, can't be scored on."""
    check_sample_shape(dataset.shape, network.input_shape[1:])
    if vocabulary := vocabulary_size(network):
        check_indices(dataset, vocabulary)
    if target_shape is not None:
        check_targets(dataset, classes, target_shape)
