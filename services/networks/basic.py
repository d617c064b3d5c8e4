"""Plans for activations, linear layers, dropout, and the layers that only rearrange."""

import math

from schemas.activations import ActivationSpec, PreluActivation
from schemas.errors import InvalidInput
from schemas.layers.basic import (
    DropoutLayer,
    FlattenLayer,
    LinearLayer,
    PermuteLayer,
    ReshapeLayer,
)
from services.formulas.activations import check_activation
from services.formulas.tensors import resolve_axis
from services.networks.tree import Call, Plan, Shape, infer, torch_call


def plan_activation(spec: ActivationSpec, shape: Shape) -> Plan:
    check_activation(spec, shape)
    slopes = spec.num_parameters if isinstance(spec, PreluActivation) else 0
    return Plan(spec, shape, shape, torch_call(spec), parameter_count=slopes)


def plan_dropout(spec: DropoutLayer, shape: Shape) -> Plan:
    return Plan(spec, shape, shape, torch_call(spec))


def plan_linear(spec: LinearLayer, shape: Shape) -> Plan:
    if not shape:
        raise InvalidInput("linear takes [..., features], but its input is a single number; put it in a list")
    if (outputs := spec.out_features) is None:
        raise InvalidInput("give `out_features`; only the last linear of a job may leave it out", "/out_features")
    spec = infer(spec, "in_features", shape[-1], shape)
    return Plan(
        spec,
        shape,
        (*shape[:-1], outputs),
        torch_call(spec),
        parameter_count=(shape[-1] + spec.bias) * outputs,
        macs=math.prod(shape) * outputs,
    )


def plan_flatten(spec: FlattenLayer, shape: Shape) -> Plan:
    start = resolve_axis(spec.start_dim, len(shape), "/start_dim")
    end = resolve_axis(spec.end_dim, len(shape), "/end_dim")
    if start > end:
        raise InvalidInput(f"`start_dim` is axis {start}, after `end_dim` at {end}; swap them", "/start_dim")
    return Plan(spec, shape, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]), torch_call(spec))


def plan_reshape(spec: ReshapeLayer, shape: Shape) -> Plan:
    if not shape:
        raise InvalidInput("reshape takes [batch, ...], but its input is a single number; put it in a list")
    values, known = math.prod(shape[1:]), math.prod(size for size in spec.shape if size != -1)
    sizes = tuple(values // known if size == -1 and known else size for size in spec.shape)
    if spec.shape.count(-1) > 1 or any(size < 1 for size in sizes) or math.prod(sizes) != values:
        raise InvalidInput(
            f"a sample of shape {list(shape[1:])} has {values} values, which don't make {spec.shape}; "
            "leave the batch out, and use -1 for at most one size",
            "/shape",
        )
    return Plan(spec, shape, (shape[0], *sizes), Call("Reshape", {"shape": sizes}))


def plan_permute(spec: PermuteLayer, shape: Shape) -> Plan:
    axes = [resolve_axis(axis, len(shape), "/dims") for axis in spec.dims]
    if sorted(axes) != list(range(len(shape))):
        raise InvalidInput(f"{spec.dims} must name each axis of {list(shape)} once, the batch included", "/dims")
    return Plan(spec, shape, tuple(shape[axis] for axis in axes), Call("Permute", {"dims": tuple(axes)}))
