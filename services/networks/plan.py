"""`plan()`: from a network's spec and an input shape to the tree that every other part reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from schemas.activations import ActivationSpec
from schemas.base import MAX_RANK
from schemas.errors import InvalidInput, at, json_pointer
from schemas.layers.basic import DropoutLayer, FlattenLayer, LinearLayer, PermuteLayer, ReshapeLayer
from schemas.layers.blocks import ConcatLayer, NetworkSpec, ResidualLayer, SequentialLayer
from schemas.layers.norms import BatchNormLayer, GroupNormLayer, TrailingNormSpec
from schemas.layers.presets import PresetSpec
from schemas.layers.resizing import AdaptivePoolSpec, UpsampleLayer
from schemas.layers.sequences import EmbeddingLayer, MultiheadAttentionLayer, PositionalEmbeddingLayer, RecurrentSpec
from schemas.layers.windows import FilterSpec, PoolSpec
from schemas.limits import Limits
from schemas.specs import Spec
from services.formulas.tensors import resolve_axis
from services.networks import basic, conv, norms, resizing, sequences
from services.networks.presets import expand
from services.networks.tree import Call, Plan, Shape
from services.networks.walk import parts, with_parts

_MOST_CELLS_PER_AXIS = 2**40  # keeps window arithmetic within int64

_PLANNERS: dict[type[Spec], Callable[[Any, Shape], Plan]] = {
    ActivationSpec: basic.plan_activation,
    AdaptivePoolSpec: resizing.plan_adaptive_pool,
    BatchNormLayer: norms.plan_batch_norm,
    DropoutLayer: basic.plan_dropout,
    EmbeddingLayer: sequences.plan_embedding,
    FilterSpec: conv.plan_filter,
    FlattenLayer: basic.plan_flatten,
    GroupNormLayer: norms.plan_group_norm,
    LinearLayer: basic.plan_linear,
    MultiheadAttentionLayer: sequences.plan_attention,
    PermuteLayer: basic.plan_permute,
    PoolSpec: conv.plan_pool,
    PositionalEmbeddingLayer: sequences.plan_positional_embedding,
    RecurrentSpec: sequences.plan_recurrent,
    ReshapeLayer: basic.plan_reshape,
    TrailingNormSpec: norms.plan_trailing_norm,
    UpsampleLayer: resizing.plan_upsample,
}


@dataclass(frozen=True)
class _Place:
    """Where a layer is written. A preset's layers aren't written anywhere, so they all keep the preset's place."""

    path: str = ""
    in_preset: bool = False

    def into(self, *steps: str | int) -> "_Place":
        return self if self.in_preset else _Place(self.path + json_pointer(*steps))


def plan(network: NetworkSpec, input_shape: Sequence[int], limits: Limits) -> Plan:
    """Work out a network for an input shape, or refuse it with a pointer to the layer at fault."""
    _count_layers(network, limits, depth=0)
    return _plan(network, tuple(input_shape), _Place())


def resolved(network: NetworkSpec, planned: Plan) -> NetworkSpec:
    """The network with its sizes filled in, in the form that the user wrote it in."""
    return [child.spec for child in planned.children] if isinstance(network, list) else planned.spec


def _count_layers(network: NetworkSpec, limits: Limits, depth: int) -> int:
    """Count the layers after expansion, and stop as soon as there are too many."""
    limits.check("max_nesting", depth)
    count = 0
    for layer in network if isinstance(network, list) else [network]:
        if isinstance(layer, PresetSpec):
            count += _count_layers(expand(layer), limits, depth=0)
        elif inside := parts(layer):
            count += getattr(layer, "repeat", 1) * sum(_count_layers(part, limits, depth + 1) for part in inside)
        else:
            count += getattr(layer, "num_layers", 1)
        limits.check("max_layers", count)
    return count


def _plan(network: NetworkSpec, shape: Shape, place: _Place) -> Plan:
    match network:
        case list():
            layer = _plan_sequence(SequentialLayer.model_construct(layers=network), shape, place, ())
        case SequentialLayer():
            layer = _plan_sequence(network, shape, place, ("layers",))
        case PresetSpec():
            layer = _plan_preset(network, shape, place)
        case ResidualLayer():
            layer = _plan_residual(network, shape, place)
        case ConcatLayer():
            layer = _plan_concat(network, shape, place)
        case _:
            layer = next(_PLANNERS[base] for base in type(network).__mro__ if base in _PLANNERS)(network, shape)
    if len(layer.output_shape) > MAX_RANK or max(layer.output_shape, default=0) > _MOST_CELLS_PER_AXIS:
        raise InvalidInput(f"the output would have shape {list(layer.output_shape)}, which is too large; shrink it")
    return layer if layer.path == place.path else replace(layer, path=place.path)


def _plan_inside(network: NetworkSpec, shape: Shape, place: _Place, *steps: str | int) -> Plan:
    with at(*steps):
        return _plan(network, shape, place.into(*steps))


def _block(spec: Spec, call: Call, children: Sequence[Plan], output_shape: Shape, branches: bool) -> Plan:
    return Plan(
        spec,
        children[0].input_shape,
        output_shape,
        replace(call, inside=tuple(child.call for child in children)),
        parameter_count=sum(child.parameter_count for child in children),
        macs=sum(child.macs for child in children),
        children=tuple(children),
        branches=branches,
    )


def _plan_sequence(spec: SequentialLayer, shape: Shape, place: _Place, field: tuple[str, ...]) -> Plan:
    children: list[Plan] = []
    for _ in range(spec.repeat):
        if (previous := children[-len(spec.layers) :]) and previous[0].input_shape == shape:
            children += previous
            continue
        for index, layer in enumerate(spec.layers):
            children.append(_plan_inside(layer, shape, place, *field, index))
            shape = children[-1].output_shape
    filled = [child.spec for child in children[: len(spec.layers)]]
    # Repetitions may infer different sizes; then theirs stay unsaid.
    if [child.spec for child in children] == filled * spec.repeat:
        spec = spec.model_copy(update={"layers": filled})
    written = [leaf.spec for child in children[: len(spec.layers)] for leaf in child.leaves()]
    skips = any(map(sequences.marks_padding, written)) and any(map(sequences.gives_last_state, written))
    return _block(spec, Call("SkipPadding" if skips else "Sequential"), children, shape, branches=False)


def _plan_preset(spec: PresetSpec, shape: Shape, place: _Place) -> Plan:
    spec = spec.model_copy(update={"num_classes": spec.num_classes or spec.usual_classes})
    try:
        return replace(_plan(expand(spec), shape, _Place(place.path, in_preset=True)), spec=spec)
    except InvalidInput as error:
        detail = f"{spec.type} can't take an input of shape {list(shape)}: in its layer {error.pointer}, {error.detail}"
        raise InvalidInput(detail) from None


def _branching(spec: Spec, call: Call, branches: list[Plan], output_shape: Shape) -> Plan:
    filled = with_parts(spec, list(map(resolved, parts(spec), branches)))
    return _block(filled, call, branches, output_shape, branches=True)


def _plan_residual(spec: ResidualLayer, shape: Shape, place: _Place) -> Plan:
    branches = [
        _plan_inside(part, shape, place, field)
        for field, part in zip(("layers", "shortcut"), parts(spec), strict=False)
    ]
    output, added = branches[0].output_shape, branches[1].output_shape if spec.shortcut else shape
    if output != added:
        found = (
            f"the layers give {list(output)}, but the {'shortcut gives' if spec.shortcut else 'input is'} {list(added)}"
        )
        way_out = "make the two agree" if spec.shortcut else "keep the shape, or add a `shortcut` that changes it too"
        raise InvalidInput(f"{found}, so they can't be added; {way_out}", "/shortcut" if spec.shortcut else "")
    return _branching(spec, Call("Residual"), branches, output)


def _plan_concat(spec: ConcatLayer, shape: Shape, place: _Place) -> Plan:
    branches = [_plan_inside(part, shape, place, "branches", index) for index, part in enumerate(spec.branches)]
    first = branches[0].output_shape
    if not first:
        raise InvalidInput("single numbers have no axis to be joined along; give the input a batch axis")
    axis = resolve_axis(spec.dim, len(first), "/dim")
    for index, other in enumerate(branch.output_shape for branch in branches):
        if len(other) != len(first) or (other[:axis], other[axis + 1 :]) != (first[:axis], first[axis + 1 :]):
            detail = f"this branch gives {list(other)} and the first {list(first)}; make all but axis {axis} agree"
            raise InvalidInput(detail, json_pointer("branches", index))
    joined = sum(branch.output_shape[axis] for branch in branches)
    return _branching(spec, Call("Concat", {"dim": spec.dim}), branches, (*first[:axis], joined, *first[axis + 1 :]))
