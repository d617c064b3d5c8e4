"""Plans for adaptive pools and upsampling."""

import math

from schemas.errors import InvalidInput
from schemas.layers.resizing import AdaptivePoolSpec, UpsampleLayer
from services.networks.tree import Call, Plan, Shape, check_spatial, per_axis

_AXES_BY_MODE = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


def plan_adaptive_pool(spec: AdaptivePoolSpec, shape: Shape) -> Plan:
    check_spatial(spec, shape, spec.axes)
    wanted = per_axis(spec, "output_size", spec.axes)
    sizes = tuple(size or kept for size, kept in zip(wanted, shape[2:], strict=True))
    if spec.axes == 1:  # torch's 1d pools take no None
        return Plan(spec, shape, (*shape[:2], *sizes), Call(spec.torch_name, {"output_size": sizes[0]}))
    return Plan(spec, shape, (*shape[:2], *sizes), Call(spec.torch_name, {"output_size": tuple(wanted)}))


def plan_upsample(spec: UpsampleLayer, shape: Shape) -> Plan:
    axes = min(max(len(shape) - 2, 1), 3)
    check_spatial(spec, shape, axes)
    if _AXES_BY_MODE.get(spec.mode, axes) != axes:
        fitting = next(mode for mode, count in _AXES_BY_MODE.items() if count == axes)
        raise InvalidInput(f"{spec.mode} doesn't suit an input with {axes} spatial axes; use {fitting}", "/mode")
    name = "scale_factor" if spec.size is None else "size"
    values = per_axis(spec, name, axes)
    sizes = (
        values
        if name == "size"
        else [math.floor(size * factor) for size, factor in zip(shape[2:], values, strict=True)]
    )
    if 0 in sizes:
        raise InvalidInput(f"this shrinks {list(shape[2:])} to {sizes}; use a larger factor", "/scale_factor")
    return Plan(spec, shape, (*shape[:2], *sizes), Call(spec.torch_name, spec.arguments() | {name: tuple(values)}))
