"""A layer's values and gradients."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from schemas.base import Notice, brief, suggest
from schemas.errors import InvalidInput, at
from schemas.layers.norms import BatchNormLayer
from schemas.layers.sequences import RecurrentSpec
from schemas.limits import Limits
from schemas.networks import FinalState, LayerEcho, LayerReply, LayerRequest
from schemas.tensors import Array, cells
from services.formulas.tensors import (
    are_indices,
    check_shape,
    check_values,
    nan_warnings,
    to_array,
    to_tensor,
    torch_dtype,
    torch_refusals,
)
from services.networks.analysis import shape_warnings
from services.networks.build import build, vocabulary_size
from services.networks.modules import Recurrent
from services.networks.norms import check_batch_statistics
from services.networks.plan import plan, resolved
from services.networks.sequences import state_shapes
from services.networks.tree import Plan, Shape


def _load_weights(network: nn.Module, given: dict[str, Array]) -> None:
    weights = network.state_dict()
    for name, array in given.items():
        with at("weights", name[:100]):
            if name not in weights:
                way_out = suggest(name, list(weights)[:50]) if weights else "It has no weights; leave `weights` out"
                raise InvalidInput(f"the layer has no {brief(name)}. {way_out}")
            check_shape(array, weights[name].shape, f"the layer's {name}")
            weights[name].copy_(torch.from_numpy(array))


def _input(request: LayerRequest, vocabulary: int | None) -> torch.Tensor:
    if vocabulary is None:
        return to_tensor(request.input, request.dtype).requires_grad_(request.grad_output is not None)
    way_out = f"an index is a whole number from 0 to {vocabulary - 1}, below `num_embeddings`"
    check_values(request.input, are_indices(request.input, vocabulary), way_out, "/input")
    return to_tensor(request.input, "int64")


def _state_shapes(layer: Plan) -> dict[str, Shape]:
    return state_shapes(layer.spec, layer.input_shape[0]) if isinstance(layer.spec, RecurrentSpec) else {}


def _initial_state(request: LayerRequest, layer: Plan) -> list[torch.Tensor]:
    shapes, given = _state_shapes(layer), {name: array for name, array in request.hidden or () if array is not None}
    for name, array in given.items():
        if name not in shapes:
            whose = "an LSTM" if shapes else "a recurrent layer, given by itself,"
            raise InvalidInput(
                f"only {whose} has `{name}`, and this is {layer.spec.type}; leave it out", f"/hidden/{name}"
            )
        check_shape(array, shapes[name], "[layers·directions, batch, size]", f"/hidden/{name}")
    return [
        to_tensor(given[name] if name in given else np.zeros(shape), request.dtype) for name, shape in shapes.items()
    ]


def _forward(network: nn.Module, x: torch.Tensor, state: list[torch.Tensor]) -> tuple[torch.Tensor, FinalState | None]:
    if not isinstance(network, Recurrent):
        return network(x), None
    output, final = network.run(x, tuple(state) if len(state) > 1 else state[0])
    h, c = final if len(state) > 1 else (final, None)
    return output, FinalState(h=to_array(h), c=None if c is None else to_array(c))


def _warnings(layer: Plan, training: bool) -> Iterator[Notice]:
    spec = layer.spec
    if isinstance(spec, RecurrentSpec) and spec.dropout and spec.num_layers == 1:
        yield Notice(code="dropout_inactive", detail="a recurrent `dropout` acts between layers, and there is only one")
    elif not training and any(getattr(spec, rate, None) for rate in ("p", "dropout")):
        yield Notice(code="dropout_inactive", detail="dropout did nothing because `training` is false")
    if isinstance(spec, BatchNormLayer) and spec.track_running_stats and not training:
        detail = "batch_norm used its running statistics, not the batch's, because `training` is false"
        yield Notice(code="running_statistics", detail=detail)


def _backward(network: nn.Module, output: torch.Tensor, request: LayerRequest) -> dict[str, Array] | None:
    """Send `grad_output` back, and give the gradients of the weights."""
    if request.grad_output is None:
        return None
    output.backward(to_tensor(request.grad_output, request.dtype))
    return {
        name: to_array(torch.zeros_like(parameter) if parameter.grad is None else parameter.grad)
        for name, parameter in network.named_parameters()
    }


def evaluate(request: LayerRequest, limits: Limits) -> LayerReply:
    """Run a layer forward and, given `grad_output`, backward. This seeds torch's global generator."""
    with at("layer"):
        planned = plan(request.layer, request.input.shape, limits)
        vocabulary = vocabulary_size(planned)
        check_batch_statistics(planned, request.training)
    numbers = cells(planned.output_shape) + planned.parameter_count + sum(map(cells, _state_shapes(planned).values()))
    if request.grad_output is not None:
        check_shape(request.grad_output, planned.output_shape, "the output", "/grad_output")
        numbers += cells(planned.input_shape) + planned.parameter_count
    limits.check("max_numbers", numbers, "/layer")
    x, state = _input(request, vocabulary), _initial_state(request, planned)

    torch.manual_seed(request.seed)
    with torch_refusals("/layer"), torch.set_grad_enabled(request.grad_output is not None):
        network = build(planned, torch_dtype(request.dtype)).train(request.training)
        _load_weights(network, request.weights)
        output, hidden = _forward(network, x, state)
        grad_weights = _backward(network, output, request)

    return LayerReply(
        spec=LayerEcho(layer=resolved(request.layer, planned)),
        output=to_array(output),
        weights={name: to_array(weight) for name, weight in network.state_dict().items()},
        hidden=hidden,
        grad_input=None if x.grad is None else to_array(x.grad),
        grad_weights=grad_weights,
        warnings=shape_warnings(planned)
        + nan_warnings([to_array(output)], input=request.input)
        + list(dict.fromkeys(notice for layer in planned.leaves() for notice in _warnings(layer, request.training))),
    )
