"""One forward and backward pass on random input, to see how a network would start to train."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import nn

from schemas.activations import ActivationSpec, SoftmaxFamilySpec
from schemas.base import Notice
from schemas.errors import InvalidInput, at
from schemas.layers.resizing import AdaptiveAvgPoolSpec
from schemas.layers.windows import AvgPoolSpec
from schemas.limits import Limits
from schemas.networks import LayerProbe, NetworkEcho, ProbeReply, ProbeRequest
from schemas.tensors import cells
from services.formulas.activations import count_saturated
from services.formulas.tensors import to_array, torch_refusals
from services.networks.analysis import plan_request, shape_warnings
from services.networks.build import build, takes_initializer, vocabulary_size
from services.networks.norms import check_batch_statistics
from services.networks.plan import resolved
from services.networks.tree import Plan

_VANISHED = 1e-3  # of the gradient's length at the output
_GROWN = 1e4
_EXPLODED = 100  # times the input's scale
_SATURATION_MARGIN = 0.01


@dataclass
class _Reading:
    """What passes through one layer. Hooks fill it in, so that no tensor is kept for it."""

    name: str
    layer: Plan
    module: nn.Module
    unit_axis: int  # features are last after a linear layer, and on axis 1 after a convolution
    mean: float = math.nan
    std: float = math.nan
    dead: float | None = None
    saturated: float | None = None
    gradient_std: float = 0.0
    output_gradient_length: float = math.inf
    input_gradient_length: float = math.inf  # watched only where it can be far smaller
    is_real: bool = True  # not an embedding's indices on their way to it

    @property
    def units(self) -> int:
        return self.layer.output_shape[self.unit_axis] if self.layer.output_shape else 1

    def forward(self, _module: nn.Module, _inputs: object, output: torch.Tensor) -> None:
        values, spec = output.detach(), self.layer.spec
        self.std, self.mean = _spread(values)
        if spec.type in ("relu", "relu6"):
            by_unit = torch.atleast_1d(values).movedim(self.unit_axis, 0).reshape(self.units, -1)
            self.dead = (by_unit == 0).all(1).double().mean().item()
        if isinstance(spec, ActivationSpec) and spec.bounds():
            self.saturated = (count_saturated(spec, to_array(values), _SATURATION_MARGIN) or 0) / values.numel()
        self.is_real = output.is_floating_point()
        if self.is_real:
            output.requires_grad_().register_hook(self.backward)  # the weights need no gradient

    def backward(self, gradient: torch.Tensor) -> None:
        self.gradient_std, self.output_gradient_length = _std_and_length(gradient)

    def backward_to_input(self, gradient: torch.Tensor) -> None:
        _, self.input_gradient_length = _std_and_length(gradient)

    def watch_input(self, _module: nn.Module, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        """A stacked recurrent layer can lose its gradient inside itself."""
        x = inputs[0].clone().requires_grad_()
        x.register_hook(self.backward_to_input)
        return x, *inputs[1:]


def _spread(tensor: torch.Tensor) -> tuple[float, float]:
    std, mean = torch.std_mean(tensor if tensor.is_floating_point() else tensor.float(), correction=0)
    return std.item(), mean.item()


def _std_and_length(tensor: torch.Tensor) -> tuple[float, float]:
    std, mean = _spread(tensor)
    return std, math.hypot(std, mean) * math.sqrt(tensor.numel())


def _attach(network: nn.Module, planned: Plan) -> list[_Reading]:
    readings, features_last = [], False
    for name, layer in planned.named_leaves():
        if layer.macs or layer.windows:
            features_last = not layer.windows
        axis = -1 if features_last or len(layer.output_shape) < 2 else 1
        readings.append(reading := _Reading(name, layer, network.get_submodule(name), axis))
        reading.module.register_forward_hook(reading.forward)
        if getattr(layer.spec, "num_layers", 1) > 1:
            reading.module.register_forward_pre_hook(reading.watch_input)
    return readings


def _has_identical_units(module: nn.Module) -> bool:
    weight = next(module.parameters())
    units = weight.transpose(0, 1) if getattr(module, "transposed", False) else weight
    return len(units) > 1 and bool((units == units[0]).all())


def _is_dying(reading: _Reading) -> bool:
    # Random weights silence each unit with a chance of up to a half; this is four standard deviations above that.
    return reading.dead is not None and reading.dead >= min(max(0.5 + 2 / math.sqrt(reading.units), 0.75), 1)


def _gradient_shares(readings: list[_Reading]) -> list[tuple[_Reading, float]]:
    """The gradient's length at each weighted layer, over its length at the output. A std would depend on the widths."""
    ends_in_softmax = len(readings) > 1 and isinstance(readings[-1].layer.spec, SoftmaxFamilySpec)
    end = readings[-1 - ends_in_softmax]
    reference, shares = end.output_gradient_length, []
    for reading in reversed(readings):
        layer = reading.layer
        if takes_initializer(reading.module) and reference:
            shares.append((reading, min(reading.output_gradient_length, reading.input_gradient_length) / reference))
        # An average pool spreads the gradient out, and the weights before it sum it again.
        if isinstance(layer.spec, AvgPoolSpec | AdaptiveAvgPoolSpec):
            reference *= math.sqrt(math.prod(layer.output_shape) / math.prod(layer.input_shape))
    return shares[::-1]


def _place(reading: _Reading) -> str:
    return f"{reading.layer.spec.type} {reading.name or 0} (/network{reading.layer.path})"


def _warnings(readings: list[_Reading]) -> Iterator[Notice]:
    if grown := [(reading, share) for reading, share in _gradient_shares(readings) if share > _GROWN]:
        detail = f"the gradient reaches {_place(grown[0][0])} at {grown[0][1]:.1e} times its length at the output"
        yield Notice(code="exploding_gradient", detail=f"{detail}; use residual blocks or smaller weights")


def _findings(readings: list[_Reading]) -> Iterator[Notice]:
    weighted = [reading for reading in readings if takes_initializer(reading.module)]
    if faded := [(reading, share) for reading, share in _gradient_shares(readings) if share < _VANISHED]:
        first, share = faded[0]
        yield Notice(
            code="vanishing_gradient",
            detail=f"the gradient reaches {_place(first)} at {share:.1e} of its length at the output, so that layer "
            "will barely learn; use relu with kaiming_normal, normalization or residual blocks",
        )
    if blown := [
        reading for reading in readings if reading.is_real and not math.hypot(reading.mean, reading.std) < _EXPLODED
    ]:
        yield Notice(
            code="exploding_activations",
            detail=f"the outputs of {_place(blown[0])} have mean {blown[0].mean:.3g} and std {blown[0].std:.3g}; "
            "use an initializer that scales with the width, such as kaiming_normal, or add normalization",
        )
    if copies := [reading for reading in weighted if _has_identical_units(reading.module)]:
        yield Notice(
            code="symmetric_weights",
            detail=f"all units of {_place(copies[0])} have the same weights, so they compute and learn the same thing; "
            "use a random initializer",
        )
    if dying := list(filter(_is_dying, readings)):
        yield Notice(
            code="dead_units",
            detail=f"{dying[0].dead:.0%} of the units of {_place(dying[0])} give 0 for every input, and get no "
            "gradient; use weights centered on 0, a wider layer, or leaky_relu",
        )
    if flat := [reading for reading in readings if (reading.saturated or 0) > 0.5]:
        yield Notice(
            code="saturated_units",
            detail=f"{flat[0].saturated:.0%} of the outputs of {_place(flat[0])} sit at its bounds, where it is flat; "
            "use smaller weights, such as xavier_normal's, or add normalization",
        )


def probe(request: ProbeRequest, limits: Limits) -> ProbeReply:
    """Run a new network in training mode and float32. This seeds torch's global generator."""
    planned = plan_request(request, limits)
    if 0 in request.input_shape:
        raise InvalidInput("an empty input has no statistics; give every axis a size of at least 1", "/input_shape")
    limits.check("max_numbers", cells(request.input_shape), "/input_shape")
    with at("network"):
        check_batch_statistics(planned, training=True)

    torch.manual_seed(request.seed)
    with torch_refusals("/network"):
        network = build(planned, initializer=request.initializer).requires_grad_(False)
        readings, vocabulary = _attach(network, planned), vocabulary_size(planned)
        x = torch.randint(vocabulary, request.input_shape) if vocabulary else torch.randn(request.input_shape)
        output = network(x)
        output.backward(torch.randn_like(output))

    layers = [
        LayerProbe(
            path=f"/network{reading.layer.path}",
            type=reading.layer.spec.type,
            output_shape=list(reading.layer.output_shape),
            **{name: getattr(reading, name) for name in ("name", "mean", "std", "dead", "saturated", "gradient_std")},
        )
        for reading in readings
    ]
    echo = NetworkEcho(network=resolved(request.network, planned), initializer=request.initializer)
    findings = list(_findings(readings))
    return ProbeReply(
        spec=echo, layers=layers, findings=findings, warnings=[*shape_warnings(planned), *_warnings(readings)]
    )
