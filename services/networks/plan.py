"""`plan()`: from a network's spec and an input shape to the tree that every other part reads."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from schemas.activations import ActivationSpec
from schemas.base import MAX_RANK
from schemas.conv import FilterSpec, PoolSpec
from schemas.errors import InvalidInput, at, json_pointer
from schemas.layers import (
    BatchNormLayer,
    DropoutLayer,
    EmbeddingLayer,
    FlattenLayer,
    LinearLayer,
    PermuteLayer,
    ReshapeLayer,
    RnnLayer,
    SequentialLayer,
)
from schemas.limits import Limits
from schemas.specs import Spec
from services.networks import conv, layers
from services.networks.tree import Call, Plan, Shape

NetworkSpec = Spec | list[Spec]

_MOST_CELLS_PER_AXIS = 2**40  # keeps window arithmetic within int64

_PLANNERS: dict[type[Spec], Callable[[Any, Shape], Plan]] = {
    ActivationSpec: layers.plan_activation,
    BatchNormLayer: layers.plan_batch_norm,
    DropoutLayer: layers.plan_dropout,
    EmbeddingLayer: layers.plan_embedding,
    FilterSpec: conv.plan_filter,
    FlattenLayer: layers.plan_flatten,
    LinearLayer: layers.plan_linear,
    PermuteLayer: layers.plan_permute,
    PoolSpec: conv.plan_pool,
    ReshapeLayer: layers.plan_reshape,
    RnnLayer: layers.plan_rnn,
}


def plan(network: NetworkSpec, input_shape: Sequence[int], limits: Limits) -> Plan:
    """Work out a network for an input shape, or refuse it with a pointer to the layer at fault."""
    limits.check("max_layers", _count_layers(network, limits, depth=0))
    if isinstance(network, list):
        return _plan_sequence(SequentialLayer(layers=network), tuple(input_shape), "", ())
    return _plan_layer(network, tuple(input_shape), "")


def resolved(network: NetworkSpec, planned: Plan) -> NetworkSpec:
    """The network with its sizes filled in, in the form that the user wrote it in."""
    return [child.spec for child in planned.children] if isinstance(network, list) else planned.spec


def _count_layers(network: NetworkSpec, limits: Limits, depth: int) -> int:
    """Count the layers after expansion, without expanding anything."""
    limits.check("max_nesting", depth)
    if isinstance(network, list):
        return sum(_count_layers(layer, limits, depth) for layer in network)
    if isinstance(network, SequentialLayer):
        return network.repeat * _count_layers(network.layers, limits, depth + 1)
    return getattr(network, "num_layers", 1)


def _plan_layer(spec: Spec, shape: Shape, path: str) -> Plan:
    if isinstance(spec, SequentialLayer):
        return _plan_sequence(spec, shape, path, ("layers",))
    planner = next(_PLANNERS[base] for base in type(spec).__mro__ if base in _PLANNERS)
    layer = planner(spec, shape)
    if len(layer.output_shape) > MAX_RANK or max(layer.output_shape, default=0) > _MOST_CELLS_PER_AXIS:
        raise InvalidInput(f"the output would have shape {list(layer.output_shape)}, which is too large; shrink it")
    return replace(layer, path=path)


def _plan_sequence(spec: SequentialLayer, input_shape: Shape, path: str, field: tuple[str, ...]) -> Plan:
    children, shape = [], input_shape
    for _ in range(spec.repeat):
        for index, layer in enumerate(spec.layers):
            with at(*field, index):
                children.append(_plan_layer(layer, shape, path + json_pointer(*field, index)))
            shape = children[-1].output_shape
    if spec.repeat == 1:  # repetitions may infer different sizes, so theirs stay unsaid
        spec = spec.model_copy(update={"layers": [child.spec for child in children]})

    pads = any(getattr(leaf.spec, "padding_idx", None) is not None for child in children for leaf in child.leaves())
    return Plan(
        spec,
        input_shape,
        shape,
        Call("SkipPadding" if pads else "Sequential", inside=tuple(child.call for child in children)),
        parameter_count=sum(child.parameter_count for child in children),
        macs=sum(child.macs for child in children),
        children=tuple(children),
        path=path,
    )
