"""Shapes, costs and memory, from the plan alone: no weights are allocated."""

from schemas.base import Notice
from schemas.conv import ConvShapeEcho, ConvShapeReply, ConvShapeRequest
from schemas.errors import at
from schemas.layers.windows import WindowSpec
from schemas.limits import Limits
from schemas.networks import AnalysisReply, AnalysisRequest, LayerAnalysis, Memory, NetworkEcho, NetworkRequest
from services.formulas.optimizers import count_buffers
from services.formulas.tensors import torch_dtype
from services.networks.build import vocabulary_size
from services.networks.conv import unused_input_warnings, unused_inputs
from services.networks.memory import activation_bytes
from services.networks.plan import plan, resolved
from services.networks.receptive import ReceptiveFields
from services.networks.sequences import padding_warnings
from services.networks.tree import Plan

_MOST_WARNINGS = 10


def plan_request(request: NetworkRequest, limits: Limits) -> Plan:
    with at("network"):
        network = plan(request.network, request.input_shape, limits)
        vocabulary_size(network)  # refuses an embedding that wouldn't get indices
    return network


def shape_warnings(network: Plan) -> list[Notice]:
    # Within a network, a strided 1 × 1 convolution is a shortcut that skips cells on purpose.
    layers = (layer for layer in network.leaves() if layer is network or any(w.kernel > 1 for w in layer.windows))
    unread = dict.fromkeys(notice for layer in layers for notice in unused_input_warnings(layer))
    return list(unread)[:_MOST_WARNINGS] + padding_warnings(network)


def conv_shape(request: ConvShapeRequest, limits: Limits) -> ConvShapeReply:
    """Work out one convolution or pool."""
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
        warnings=shape_warnings(layer),
    )


def analyze(request: AnalysisRequest, limits: Limits) -> AnalysisReply:
    """Work out a whole network."""
    network, value_bytes = plan_request(request, limits), torch_dtype(request.dtype).itemsize
    fields = ReceptiveFields(network)
    weights = network.parameter_count * value_bytes
    return AnalysisReply(
        spec=NetworkEcho(network=resolved(request.network, network), optimizer=request.optimizer),
        output_shape=list(network.output_shape),
        parameter_count=network.parameter_count,
        macs=network.macs,
        flops=2 * network.macs,
        receptive_field=fields.last,
        memory=Memory(
            weights=weights,
            gradients=weights,
            optimizer=weights * count_buffers(request.optimizer) if request.optimizer else 0,
            activations=activation_bytes(network, value_bytes),
        ),
        layers=[
            LayerAnalysis(
                path=f"/network{layer.path}",
                name=name,
                type=layer.spec.type,
                input_shape=list(layer.input_shape),
                output_shape=list(layer.output_shape),
                parameter_count=layer.parameter_count,
                macs=layer.macs,
                receptive_field=field,
            )
            for (name, layer), field in zip(network.named_leaves(), fields.by_leaf, strict=True)
        ],
        warnings=shape_warnings(network) + fields.warnings,
    )
