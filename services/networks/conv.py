"""Plans for convolutions, transposed convolutions and pools."""

import math

from schemas.base import Notice
from schemas.errors import InvalidInput
from schemas.layers.windows import (
    AvgPoolSpec,
    ConvSpec,
    ConvTransposeSpec,
    FilterSpec,
    MaxPoolSpec,
    PoolSpec,
    WindowSpec,
)
from services.formulas.conv import Window, has_window_of_padding, output_size, pad, reach, unused
from services.networks.tree import Call, Plan, Shape, check_spatial, infer, per_axis


def _windows(spec: WindowSpec, shape: Shape) -> tuple[Window, ...]:
    check_spatial(spec, shape, spec.axes)
    ceil_mode, transposed = getattr(spec, "ceil_mode", False), isinstance(spec, ConvTransposeSpec)
    return tuple(
        pad(Window(kernel, stride, dilation, (0, 0), ceil_mode, transposed, output_padding), padding, size)
        for size, kernel, stride, dilation, padding, output_padding in zip(
            shape[2:],
            per_axis(spec, "kernel_size", spec.axes),
            per_axis(spec, "stride", spec.axes),
            per_axis(spec, "dilation", spec.axes, 1),
            per_axis(spec, "padding", spec.axes),
            per_axis(spec, "output_padding", spec.axes),
            strict=True,
        )
    )


def _is_even(windows: tuple[Window, ...]) -> bool:
    return all(window.padding[0] == window.padding[1] for window in windows)


def _torch_call(spec: WindowSpec, windows: tuple[Window, ...], padded: bool) -> Call:
    """torch's own layer, with its padding or, when a wrapper sees to that, without."""
    by_axis = {
        "kernel_size": [window.kernel for window in windows],
        "stride": [window.stride for window in windows],
        "dilation": [window.dilation for window in windows],
        "padding": [window.padding[0] if padded else 0 for window in windows],
        "output_padding": [window.output_padding for window in windows],
    }
    arguments = spec.arguments()
    arguments |= {name: tuple(values) for name, values in by_axis.items() if name in arguments}
    if "ceil_mode" in arguments:
        arguments["ceil_mode"] = windows[0].ceil_mode
    return Call(spec.torch_name, arguments)


def _last_axis_first(paddings: list[tuple[int, int]]) -> tuple[int, ...]:
    return tuple(cells for padding in reversed(paddings) for cells in padding)


def _check_filter(spec: FilterSpec, shape: Shape, windows: tuple[Window, ...]) -> None:
    if shape[1] % spec.groups or spec.out_channels % spec.groups:
        raise InvalidInput(
            f"{spec.groups} groups must divide both the {shape[1]} input and the {spec.out_channels} output channels; "
            f"use a divisor of {math.gcd(shape[1], spec.out_channels)}",
            "/groups",
        )
    if spec.padding == "same" and any(per_axis(spec, "output_padding", spec.axes)):
        raise InvalidInput("`same` already fixes the output size; leave `output_padding` out", "/output_padding")
    mode = getattr(spec, "padding_mode", "zeros")
    for size, window in zip(shape[2:], windows, strict=True):
        if window.output_padding >= (bound := max(window.stride, window.dilation)):
            detail = f"{window.output_padding} must be below the stride or the dilation; use at most {bound - 1}"
            raise InvalidInput(detail, "/output_padding")
        if max(window.padding) > (most := {"reflect": size - 1, "circular": size}.get(mode, math.inf)):
            detail = f"{mode} can pad an input of {size} by at most {most}, not {max(window.padding)}; pad less"
            raise InvalidInput(detail, "/padding")


def plan_filter(spec: FilterSpec, shape: Shape) -> Plan:
    """Plan a convolution or a transposed one."""
    windows = _windows(spec, shape)
    spec = infer(spec, "in_channels", shape[1], shape)
    _check_filter(spec, shape, windows)
    sizes = tuple(map(output_size, shape[2:], windows))

    call = _torch_call(spec, windows, padded=_is_even(windows))
    if not _is_even(windows):
        sides = _last_axis_first([window.padding for window in windows])
        call = Call(f"Uneven{call.name}", {**call.arguments, "sides": sides})

    weights = shape[1] // spec.groups * spec.out_channels * math.prod(window.kernel for window in windows)
    positions = math.prod(sizes if isinstance(spec, ConvSpec) else shape[2:])
    return Plan(
        spec,
        shape,
        (shape[0], spec.out_channels, *sizes),
        call,
        parameter_count=weights + spec.bias * spec.out_channels,
        macs=shape[0] * positions * weights,
        windows=windows,
    )


def _check_pool(spec: PoolSpec, shape: Shape, windows: tuple[Window, ...]) -> None:
    for size, window in zip(shape[2:], windows, strict=True):
        if spec.padding != "same" and max(window.padding) > window.kernel // 2:
            raise InvalidInput(
                f"a pool pads by at most half its kernel, {window.kernel // 2}, not {max(window.padding)}; "
                'pad less, or use "same"',
                "/padding",
            )
        if has_window_of_padding(size, window):
            detail = f"on an input of {size}, a window would hold only padding; lower the padding or the dilation"
            raise InvalidInput(detail, "/padding")
        if spec.type == "avg_pool3d" and spec.padding != "same" and _is_even(windows) and size < window.kernel:
            detail = (
                f"torch's avg_pool3d needs an input as large as its kernel of {window.kernel}, not {size}; shrink it"
            )
            raise InvalidInput(detail, "/kernel_size")


def plan_pool(spec: PoolSpec, shape: Shape) -> Plan:
    if spec.stride is None:
        spec = spec.model_copy(update={"stride": spec.kernel_size})
    windows = _windows(spec, shape)
    _check_pool(spec, shape, windows)
    sizes = tuple(map(output_size, shape[2:], windows))

    torch_can_pad = _is_even(windows) and (spec.padding != "same" or not any(w.padding[0] for w in windows))
    call = _torch_call(spec, windows, padded=torch_can_pad)
    if not torch_can_pad:
        # Padding that no window reaches is left off, or `ceil_mode` would start one more window in it.
        sides = _last_axis_first(
            [
                (window.padding[0], min(max(reach(count, window) - size, 0), window.padding[1]))
                for size, count, window in zip(shape[2:], sizes, windows, strict=True)
            ]
        )
        if isinstance(spec, MaxPoolSpec):
            call = Call("Padded", {"sides": sides, "value": -math.inf}, (call,))
        else:
            assert isinstance(spec, AvgPoolSpec)
            counts_padding = spec.count_include_pad or getattr(spec, "divisor_override", None)
            call = Call("Padded" if counts_padding else "PaddedMean", {"sides": sides}, (call,))
    return Plan(spec, shape, (*shape[:2], *sizes), call, windows=windows)


def unused_inputs(layer: Plan) -> list[int]:
    """Per axis, the trailing inputs that no window reads."""
    return list(map(unused, layer.input_shape[2:], layer.windows))


def unused_input_warnings(layer: Plan) -> list[Notice]:
    # Copies in the padding may still carry the last cells to the output.
    if getattr(layer.spec, "padding_mode", "zeros") != "zeros" or not any(counts := unused_inputs(layer)):
        return []
    which = f"{layer.spec.type} at {layer.path}" if layer.path else layer.spec.type
    detail = (
        f"{which} never reads the last {counts} cells, per axis, of its input {list(layer.input_shape)}; "
        "another input size, padding or stride would cover them"
    )
    return [Notice(code="unused_input", detail=detail)]
