"""An estimate of the activations that autograd keeps, by a rule per layer. The rules follow torch's CPU kernels."""

import math
from dataclasses import dataclass

from schemas.activations import ActivationSpec
from schemas.layers.basic import DropoutLayer
from schemas.layers.resizing import AdaptiveAvgPoolSpec, AdaptiveMaxPoolSpec, UpsampleLayer
from schemas.layers.sequences import EmbeddingLayer, MultiheadAttentionLayer, PositionalEmbeddingLayer, RecurrentSpec
from schemas.layers.windows import MaxPoolSpec
from services.networks.tree import ONLY_REARRANGING, Plan

_INDEX_BYTES = 8
_DIFFERENTIATED_BY_OUTPUT = ("sigmoid", "tanh", "relu", "softmax", "log_softmax", "softmin")
_STATES_KEPT_PER_STEP = {"rnn": 2, "gru": 7, "lstm": 18}  # oneDNN's LSTM keeps a large workspace


@dataclass(frozen=True)
class _Keeps:
    input: bool = False
    output: bool = False
    values: int = 0  # of its own, beside those two
    indices: int = 0


@dataclass
class _Tensor:
    """One block of memory, which counts once however many layers keep it."""

    values: int
    kept: bool = False


def _keeps(layer: Plan) -> _Keeps:
    spec, inputs, outputs = layer.spec, math.prod(layer.input_shape), math.prod(layer.output_shape)
    match spec:
        case ActivationSpec() if spec.type in _DIFFERENTIATED_BY_OUTPUT:
            return _Keeps(output=True)
        case DropoutLayer():
            return _Keeps(values=outputs if spec.p else 0)  # its mask
        case MaxPoolSpec() | AdaptiveMaxPoolSpec():
            return _Keeps(input=True, indices=outputs)
        case AdaptiveAvgPoolSpec():
            return _Keeps(input=math.prod(layer.output_shape[2:]) > 1)  # to one cell, it is a plain mean
        case EmbeddingLayer():
            return _Keeps(indices=inputs)
        case UpsampleLayer() | PositionalEmbeddingLayer():
            return _Keeps()
        case RecurrentSpec():
            states = math.prod(layer.input_shape[:2]) * spec.hidden_size * spec.num_layers * (1 + spec.bidirectional)
            return _Keeps(input=True, values=_STATES_KEPT_PER_STEP[spec.type] * states)
        case MultiheadAttentionLayer():
            # Its input, queries, keys, values and their mix; under dropout the weights too, three times.
            batch, steps, _ = layer.input_shape
            return _Keeps(values=5 * inputs + (3 * batch * spec.num_heads * steps**2 if spec.dropout else 0))
    return _Keeps(input=True)


def activation_bytes(network: Plan, value_bytes: int) -> int:
    total = 0

    def keep(tensor: _Tensor) -> int:
        new, tensor.kept = not tensor.kept, True
        return tensor.values * value_bytes * new

    def follow(x: _Tensor, layer: Plan) -> _Tensor:
        nonlocal total
        output = _Tensor(math.prod(layer.output_shape))
        if layer.branches:
            for child in layer.children:
                follow(x, child)
            return output
        for child in layer.children:
            x = follow(x, child)
        if layer.children or layer.spec.type in ONLY_REARRANGING:
            return x
        keeps = _keeps(layer)
        total += keeps.values * value_bytes + keeps.indices * _INDEX_BYTES
        total += (keep(x) if keeps.input else 0) + (keep(output) if keeps.output else 0)
        return output

    follow(_Tensor(math.prod(network.input_shape)), network)
    return total
