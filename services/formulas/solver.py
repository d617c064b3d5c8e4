"""Convolution arithmetic backwards. One unknown is derived in closed form, over a grid of all the others."""

import math
from bisect import bisect_left
from typing import Any

import numpy as np

from schemas.base import MAX_SIZE, Notice
from schemas.conv import ConvSolution, ConvSolveReply, ConvSolveRequest
from schemas.errors import InvalidInput
from schemas.layers.windows import MAX_EXTENT
from schemas.tensors import Array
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
_DERIVABLE = ("output_size", "input_size", "kernel_size", "padding")  # the first of these that is unknown is derived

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


def _search_bounds(known: dict[str, int], searched: list[str], transposed: bool) -> tuple[Bounds, bool]:
    """The range of each searched unknown, and whether any was narrowed to keep the grid small."""
    least = _LOWEST | known
    window = _window(least, transposed)
    # No kernel, stride, padding or dilation needs to exceed the whole picture.
    narrow, wide = ("input_size", "output_size") if transposed else ("output_size", "input_size")
    extent = max(least[wide], least[narrow] * window.stride, window.span, 16) + window.span - 1 + sum(window.padding)
    highest = dict.fromkeys(searched, min(extent, MAX_EXTENT))
    narrowed = False
    while math.prod(high - least[name] + 1 for name, high in highest.items()) > _LARGEST_GRID:
        widest = max(highest, key=highest.__getitem__)
        highest[widest], narrowed = highest[widest] * 7 // 8, True
    return {name: (least[name], high) for name, high in highest.items()}, narrowed


def _derive(name: str, grid: dict[str, Any], request: ConvSolveRequest) -> tuple[Array, Array]:
    """At each point of the grid, the lowest and highest value of one more unknown that gives the output size."""
    transposed, outputs = request.operation == "conv_transpose", grid["output_size"]
    # Before the division by the stride, the formula is a straight line in this unknown.
    undivided = grid if transposed else grid | {"stride": 1}
    at_0, at_1 = (
        count_outputs(line["input_size"], _window(line, transposed)) for line in (undivided | {name: v} for v in (0, 1))
    )
    first, last = (outputs, outputs) if transposed else ((outputs - 1) * grid["stride"] + 1, outputs * grid["stride"])
    slope = at_1 - at_0
    first, last = np.where(slope > 0, first, last) - at_0, np.where(slope > 0, last, first) - at_0
    low = np.maximum(-(-first // slope), _LOWEST[name])
    high = np.minimum(last // slope, MAX_SIZE if name == "input_size" else MAX_EXTENT)
    if request.operation == "pool":  # the two rules of `_is_valid`, as bounds
        if name == "input_size":
            low = np.maximum(low, np.where(grid["kernel_size"] > 1, grid["dilation"], 1))
        elif name == "kernel_size":
            low = np.maximum(low, 2 * grid["padding"])
            high = np.where(grid["dilation"] > grid["input_size"], np.minimum(high, 1), high)
        else:
            high = np.minimum(high, grid["kernel_size"] // 2)
    return low, high


def _is_valid(values: dict[str, Any], operation: str) -> Any:
    valid = values["output_padding"] < np.maximum(values["stride"], values["dilation"])
    if operation == "pool":  # it pads by at most half its kernel, and no window may hold only padding
        valid = valid & (values["padding"] <= values["kernel_size"] // 2)
        valid = valid & ((values["kernel_size"] == 1) | (values["dilation"] <= values["input_size"]))
    return valid


def _simplest(sums: Array, counts: Array, limit: int) -> tuple[Array, Array]:
    """Run i holds `counts[i]` solutions, whose sums count up from `sums[i]`. Give the run and place of the smallest."""

    def taken(largest_sum: int) -> Array:
        return np.asarray(np.clip(largest_sum - sums + 1, 0, counts))

    lowest, highest = (int(sums.min()), int(sums.max()) + limit) if len(sums) else (0, 0)
    amounts = taken(lowest + bisect_left(range(lowest, highest), limit, key=lambda largest: taken(largest).sum()))
    runs = np.repeat(np.arange(len(sums)), amounts)
    return runs, np.arange(len(runs)) - (np.cumsum(amounts) - amounts)[runs]


def solve(request: ConvSolveRequest) -> ConvSolveReply:
    """Find every setting of the unknowns, within bounds, that torch accepts and that gives the sizes."""
    known, transposed = _knowns(request), request.operation == "conv_transpose"
    unknowns = list(dict.fromkeys(request.solve_for))
    derived = next((name for name in _DERIVABLE if name in unknowns), None)
    bounds, narrowed = _search_bounds(known, [name for name in unknowns if name != derived], transposed)
    axes = np.meshgrid(*(np.arange(low, high + 1) for low, high in bounds.values()), indexing="ij", sparse=True)
    grid: dict[str, Any] = known | dict(zip(bounds, axes, strict=True))

    more: Any = 0  # how many values above its lowest the derived unknown may take
    if derived is not None and derived != "output_size":
        grid[derived], high = _derive(derived, grid, request)
        more = high - grid[derived]
    outputs = count_outputs(grid["input_size"], _window(grid, transposed))
    fits = np.atleast_1d((outputs == grid.setdefault("output_size", outputs)) & (outputs > 0) & (more >= 0))
    fits = fits & _is_valid(grid, request.operation)
    found = {name: np.broadcast_to(values, fits.shape)[fits] for name, values in (grid | {"count": more + 1}).items()}

    counts = found.pop("count")
    runs, places = _simplest(np.sum([found[name] for name in unknowns], axis=0), counts, request.limit)
    chosen = {name: values[runs] + places * (name == derived) for name, values in found.items()}
    keys = [chosen[name] for name in unknowns]
    order = np.lexsort([*reversed(keys), np.sum(keys, axis=0)])[: request.limit]
    if derived:
        bounds[derived] = (_LOWEST[derived], int((found[derived] + counts - 1).max(initial=_LOWEST[derived])))
    warnings = []
    if narrowed:
        detail = "with this many unknowns, only the values within `bounds` were searched; fix one to search further"
        warnings.append(Notice(code="search_narrowed", detail=detail))
    return ConvSolveReply(
        solutions=[ConvSolution(**{name: int(values[i]) for name, values in chosen.items()}) for i in order],
        total=int(counts.sum()),
        bounds={name: list(bounds[name]) for name in unknowns},
        warnings=warnings,
    )
