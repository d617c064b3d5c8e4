"""Plans for normalization layers."""

import math

from schemas.errors import InvalidInput
from schemas.layers.norms import BatchNormLayer, GroupNormLayer, TrailingNormSpec
from services.networks.tree import Call, Plan, Shape, infer, torch_call

_BATCH_NORM_BY_RANK = {2: "BatchNorm1d", 3: "BatchNorm1d", 4: "BatchNorm2d", 5: "BatchNorm3d"}


def plan_batch_norm(spec: BatchNormLayer, shape: Shape) -> Plan:
    if len(shape) not in _BATCH_NORM_BY_RANK:
        raise InvalidInput(
            f"batch_norm takes [batch, channels] and up to three more axes, not {list(shape)}; reshape it"
        )
    spec = infer(spec, "num_features", shape[1], shape)
    name = _BATCH_NORM_BY_RANK[len(shape)] if spec.eps_placement == "inside" else "TextbookBatchNorm"
    return Plan(
        spec,
        shape,
        shape,
        Call(name, spec.arguments("eps_placement")),
        parameter_count=shape[1] * spec.affine * (1 + spec.bias),
    )


def check_batch_statistics(network: Plan, training: bool) -> None:
    """Refuse a network with a batch norm that can't take the statistics of its batch."""
    for layer in network.leaves():
        _check_batch_norm(layer, training)


def _check_batch_norm(layer: Plan, training: bool) -> None:
    spec, shape = layer.spec, layer.input_shape
    if not isinstance(spec, BatchNormLayer) or (spec.track_running_stats and not training):
        return
    if math.prod(shape) == shape[1]:
        detail = f"batch_norm needs more than one value per channel for a variance, but gets {list(shape)}"
        raise InvalidInput(f"{detail}; use a larger batch", layer.path)
    if spec.eps == 0 and spec.eps_placement == "inside":
        raise InvalidInput("torch needs an `eps` above 0 to normalize a batch; try 1e-30", f"{layer.path}/eps")


def plan_trailing_norm(spec: TrailingNormSpec, shape: Shape) -> Plan:
    """Plan a layer norm or an RMS norm."""
    given = spec.normalized_shape
    sizes = list(shape[-len(given) if isinstance(given, list) else -1 :])
    if not sizes or 0 in sizes:
        raise InvalidInput(f"{spec.type} needs values along the last axes of its input, and {list(shape)} has none")
    if given not in (None, sizes, sizes[0]):
        detail = f"`normalized_shape` is {given}, but the input {list(shape)} ends in {sizes}; use that or leave it out"
        raise InvalidInput(detail, "/normalized_shape")
    spec = spec.model_copy(update={"normalized_shape": given or sizes[0]})
    vectors = spec.elementwise_affine * (1 + getattr(spec, "bias", False))
    return Plan(spec, shape, shape, torch_call(spec), parameter_count=vectors * math.prod(sizes))


def plan_group_norm(spec: GroupNormLayer, shape: Shape) -> Plan:
    if len(shape) < 2:
        raise InvalidInput(f"group_norm takes [batch, channels, ...], not {list(shape)}; add a batch axis")
    spec = infer(spec, "num_channels", shape[1], shape)
    if shape[1] % spec.num_groups:
        raise InvalidInput(f"{spec.num_groups} groups don't divide {shape[1]} channels; use a divisor", "/num_groups")
    if math.prod(shape) == spec.num_groups:
        raise InvalidInput(f"each group of {list(shape)} would hold one value; use fewer groups", "/num_groups")
    return Plan(spec, shape, shape, torch_call(spec), parameter_count=shape[1] * spec.affine * (1 + spec.bias))
