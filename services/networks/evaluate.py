"""The layer calculators: a window's shape, and a layer's values and gradients."""

from collections.abc import Iterator

import torch
from torch import nn

from schemas.base import Notice, brief, suggest
from schemas.conv import ConvShapeEcho, ConvShapeReply, ConvShapeRequest, WindowSpec
from schemas.errors import InvalidInput, at
from schemas.layers import BatchNormLayer, FinalState, LayerEcho, LayerReply, LayerRequest, RnnLayer
from schemas.limits import Limits
from schemas.tensors import Array, cells
from services.formulas.tensors import (
    are_indices,
    check_shape,
    check_values,
    to_array,
    to_tensor,
    torch_dtype,
    torch_refusals,
)
from services.networks.build import build, vocabulary_size
from services.networks.conv import unused_input_warnings, unused_inputs
from services.networks.layers import check_batch_statistics
from services.networks.modules import Recurrent
from services.networks.plan import plan, resolved
from services.networks.tree import Plan


def conv_shape(request: ConvShapeRequest, limits: Limits) -> ConvShapeReply:
    """Work out a convolution or pool from shapes alone."""
    with at("layer"):
        layer = plan(request.layer, request.input_shape, limits)
    assert isinstance(layer.spec, WindowSpec)
    return ConvShapeReply(
        spec=ConvShapeEcho(layer=layer.spec),
        output_shape=list(layer.output_shape),
        padding=[list(window.padding) for window in layer.windows],
        unused=unused_inputs(layer),
        parameter_count=layer.parameter_count,
        macs=layer.macs,
        warnings=unused_input_warnings(layer),
    )


def _torch_name(name: str) -> str:
    """A weight's name without our wrappers, which all hold torch's module as `layer`."""
    return name.replace("layer.", "")


def _weights(network: nn.Module) -> dict[str, torch.Tensor]:
    return {_torch_name(name): tensor for name, tensor in network.state_dict().items()}


def _load_weights(network: nn.Module, given: dict[str, Array]) -> None:
    weights = _weights(network)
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


def _state_shape(layer: Plan) -> tuple[int, ...] | None:
    if not isinstance(spec := layer.spec, RnnLayer):
        return None
    return spec.num_layers * (1 + spec.bidirectional), layer.input_shape[0], spec.hidden_size


def _initial_state(request: LayerRequest, layer: Plan) -> torch.Tensor | None:
    if request.hidden is None:
        return None
    if (shape := _state_shape(layer)) is None:
        raise InvalidInput(
            f"only a recurrent layer has a state, and this is {layer.spec.type}; leave it out", "/hidden"
        )
    check_shape(request.hidden.h, shape, "[layers·directions, batch, size]", "/hidden/h")
    return to_tensor(request.hidden.h, request.dtype)


def _warnings(layer: Plan, training: bool) -> Iterator[Notice]:
    spec = layer.spec
    yield from unused_input_warnings(layer)
    if isinstance(spec, RnnLayer) and spec.dropout and spec.num_layers == 1:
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
        _torch_name(name): to_array(torch.zeros_like(parameter) if parameter.grad is None else parameter.grad)
        for name, parameter in network.named_parameters()
    }


def evaluate(request: LayerRequest, limits: Limits) -> LayerReply:
    """Run a layer forward and, given `grad_output`, backward. This seeds torch's global generator."""
    with at("layer"):
        planned = plan(request.layer, request.input.shape, limits)
        vocabulary = vocabulary_size(planned)
        for layer in planned.leaves():
            check_batch_statistics(layer, request.training)
    numbers = cells(planned.output_shape) + planned.parameter_count + cells(_state_shape(planned) or ())
    if request.grad_output is not None:
        check_shape(request.grad_output, planned.output_shape, "the output", "/grad_output")
        numbers += cells(planned.input_shape) + planned.parameter_count
    limits.check("max_numbers", numbers, "/layer")
    x, state = _input(request, vocabulary), _initial_state(request, planned)

    torch.manual_seed(request.seed)
    with torch_refusals("/layer"), torch.set_grad_enabled(request.grad_output is not None):
        network = build(planned, torch_dtype(request.dtype)).train(request.training)
        _load_weights(network, request.weights)
        output, state = network.run(x, state) if isinstance(network, Recurrent) else (network(x), None)
        grad_weights = _backward(network, output, request)

    return LayerReply(
        spec=LayerEcho(layer=resolved(request.layer, planned)),
        output=to_array(output),
        weights={name: to_array(weight) for name, weight in _weights(network).items()},
        hidden=None if state is None else FinalState(h=to_array(state)),
        grad_input=None if x.grad is None else to_array(x.grad),
        grad_weights=grad_weights,
        warnings=list(
            dict.fromkeys(notice for layer in planned.leaves() for notice in _warnings(layer, request.training))
        ),
    )
