"""Convolution arithmetic backwards. The floor loses information, so this searches a grid rather than inverting."""

import math
from typing import Any

import numpy as np

from schemas.base import MAX_SIZE, Notice
from schemas.conv import ConvSolution, ConvSolveReply, ConvSolveRequest
from schemas.errors import InvalidInput
from schemas.layers.windows import MAX_EXTENT
from services.formulas.conv import Window, count_outputs

_LARGEST_GRID = 2**21
_LOWEST = {
    "input_size": 1,
    "output_size": 1,
    "kernel_size": 1,
    "stride": 1,
    "padding": 0,
    "dilation": 1,
    "output_padding": 0,
}
_NO_DEFAULT = ("input_size", "output_size", "kernel_size")

Bounds = dict[str, tuple[int, int]]


def _knowns(request: ConvSolveRequest) -> dict[str, int]:
    if request.operation != "conv_transpose" and (request.output_padding or "output_padding" in request.solve_for):
        pointer = "/output_padding" if request.output_padding else "/solve_for"
        raise InvalidInput(
            f"only conv_transpose has an `output_padding`, and this is {request.operation}; leave it out", pointer
        )
    known = {}
    for name, lowest in _LOWEST.items():
        given = getattr(request, name)
        if name in request.solve_for:
            if given is not None:
                raise InvalidInput(f"`{name}` is both given and in `solve_for`; leave one out", f"/{name}")
        elif given is None and name in _NO_DEFAULT:
            raise InvalidInput(f"give `{name}`, or add it to `solve_for`", f"/{name}")
        else:
            known[name] = lowest if given is None else given
    return known


def _window(values: dict[str, Any], transposed: bool) -> Window:
    padding = (values["padding"], values["padding"])
    return Window(
        values["kernel_size"],
        values["stride"],
        values["dilation"],
        padding,
        False,
        transposed,
        values["output_padding"],
    )


def _input_bounds(bounds: Bounds, outputs: int, transposed: bool) -> tuple[int, int]:
    """Every input size that can give this many outputs under some window within the bounds."""
    low, high = (_window({name: ends[side] for name, ends in bounds.items()}, transposed) for side in (0, 1))
    if transposed:
        least = (outputs + sum(low.padding) - high.span - high.output_padding) // high.stride + 1
        most = (outputs + sum(high.padding) - low.span) // low.stride + 1
    else:
        least = (outputs - 1) * low.stride + low.span - sum(high.padding)
        most = outputs * high.stride + high.span - 1 - sum(low.padding)
    return min(max(least, 1), MAX_SIZE), min(max(most, least, 1), MAX_SIZE)


def _search_bounds(known: dict[str, int], transposed: bool) -> tuple[Bounds, bool]:
    """The range of each field but `output_size`, and whether any was narrowed to keep the grid small."""
    least = _LOWEST | known
    window = _window(least, transposed)
    # No kernel, stride, padding or dilation needs to exceed the whole picture.
    narrow, wide = ("input_size", "output_size") if transposed else ("output_size", "input_size")
    extent = max(least[wide], least[narrow] * window.stride, window.span, 16) + window.span - 1 + sum(window.padding)
    bounds = {
        name: (least[name], known.get(name, min(extent, MAX_EXTENT))) for name in _LOWEST if name != "output_size"
    }
    derives_input, narrowed = "input_size" not in known and "output_size" in known, False
    while True:
        if derives_input:
            bounds["input_size"] = _input_bounds(bounds, known["output_size"], transposed)
        widths = {name: high - low + 1 for name, (low, high) in bounds.items()}
        if math.prod(widths.values()) <= _LARGEST_GRID:
            return bounds, narrowed
        widest = max((name for name in widths if not (derives_input and name == "input_size")), key=widths.__getitem__)
        bounds[widest], narrowed = (bounds[widest][0], bounds[widest][0] + widths[widest] * 3 // 4 - 1), True


def solve(request: ConvSolveRequest) -> ConvSolveReply:
    """Find every setting of the unknowns, within bounds, that torch accepts and that gives the sizes."""
    known, transposed = _knowns(request), request.operation == "conv_transpose"
    bounds, narrowed = _search_bounds(known, transposed)
    axes = np.meshgrid(*(np.arange(low, high + 1) for low, high in bounds.values()), indexing="ij", sparse=True)
    grid = dict(zip(bounds, axes, strict=True))
    grid["output_size"] = outputs = np.asarray(count_outputs(grid["input_size"], _window(grid, transposed)))

    fits = outputs == known["output_size"] if "output_size" in known else outputs > 0
    fits = fits & (grid["output_padding"] < np.maximum(grid["stride"], grid["dilation"]))
    if request.operation == "pool":  # it pads by at most half its kernel, and no window may hold only padding
        fits = fits & (grid["padding"] <= grid["kernel_size"] // 2)
        fits &= (grid["kernel_size"] == 1) | (grid["dilation"] <= grid["input_size"])
    found = {name: np.broadcast_to(values, fits.shape)[fits] for name, values in grid.items()}

    unknowns = list(dict.fromkeys(request.solve_for))
    keys = [found[name] for name in unknowns]
    simplest = np.lexsort([*reversed(keys), np.sum(keys, axis=0)])[: request.limit]
    bounds["output_size"] = (1, max(int(outputs.max()), 1))
    warnings = []
    if narrowed:
        detail = "with this many unknowns, only the values within `bounds` were searched; fix one to search further"
        warnings.append(Notice(code="search_narrowed", detail=detail))
    return ConvSolveReply(
        solutions=[ConvSolution(**{name: int(values[i]) for name, values in found.items()}) for i in simplest],
        total=len(keys[0]),
        bounds={name: list(bounds[name]) for name in unknowns},
        warnings=warnings,
    )
