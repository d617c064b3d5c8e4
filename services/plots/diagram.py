"""A network's diagram: a row for each layer or block, with its branches, shape and costs."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from schemas.base import MAX_SIZE
from schemas.limits import Limits
from schemas.networks import AnalysisReply, AnalysisRequest, LayerAnalysis, ReceptiveField
from services.networks.analysis import plan_request
from services.networks.tree import Plan
from services.plots.networks import network_title
from services.plots.scales import Scale
from services.plots.style import FAINT, GREEN, INK, MUTED, ORANGE, RULE, SKY, count, fitted, shape_text

if TYPE_CHECKING:
    from services.plots.canvas import Canvas, Panel

Row = list[LayerAnalysis]

_MOST_ROWS, _MOST_RUNS, _FEWEST_BLOCKS = 60, 30, 12
_ROW, _LETTER, _LANE, _NUMBER, _BAR = 0.23, 0.077, 0.14, 0.65, 1.1  # in inches
_ALREADY_CHECKED = Limits(max_layers=MAX_SIZE, max_nesting=MAX_SIZE)


def _rows(layers: list[LayerAnalysis]) -> list[Row]:
    """A layer to a row. Where that is too many, the smallest blocks that fit, or else equal runs of blocks."""
    names, blocks, coarser = [layer.name.split(".") for layer in layers], [layers], [layers]
    for depth in range(1, max(map(len, names)) + 1):
        by_prefix = groupby(zip(names, layers, strict=True), key=lambda pair: pair[0][:depth])
        coarser, blocks = blocks, [[layer for _, layer in block] for _, block in by_prefix]
        if len(blocks) > _MOST_ROWS:
            break
    else:
        return blocks
    if len(coarser) >= _FEWEST_BLOCKS:
        return coarser
    run = next(n * 10**power for power in range(9) for n in (2, 4, 10) if len(blocks) <= _MOST_RUNS * n * 10**power)
    return [[layer for block in blocks[first : first + run] for layer in block] for first in range(0, len(blocks), run)]


class _Fork(NamedTuple):
    """A residual or concat block."""

    adds: bool
    lane: int  # how many forks it is inside
    edges: list[int]  # where each branch begins, then where the last ends


def _forks(block: Plan, first: int = 0, lane: int = 0) -> Iterator[_Fork]:
    """With edges counted in layers."""
    edges = list(accumulate((len(list(child.leaves())) for child in block.children), initial=first))
    if block.branches:
        yield _Fork(block.spec.type == "residual", lane, edges)
    for child, start in zip(block.children, edges, strict=False):
        if child.children:
            yield from _forks(child, start, lane + block.branches)


def _visible_forks(network: Plan, rows: list[Row]) -> list[_Fork]:
    """Those that begin and end with a row, with edges counted in lines. The input is line 0."""
    lines = {layer: line for line, layer in enumerate(accumulate(map(len, rows), initial=0), 1)}
    whole = (fork for fork in _forks(network) if fork.edges[0] in lines and fork.edges[-1] in lines)
    return [fork._replace(edges=[lines[edge] for edge in fork.edges if edge in lines]) for fork in whole]


def _name(row: Row) -> str:
    """What the row's first and last names share, then the range of what differs."""
    first, last = row[0].name.split("."), row[-1].name.split(".")
    for depth, (start, end) in enumerate(zip(first, last, strict=False)):
        if start != end:
            return ".".join([*first[:depth], f"{start}\N{EN DASH}{end}"])
    return row[0].name


def _kinds(rows: list[Row], forks: list[_Fork]) -> list[str]:
    branches = {
        line: "shortcut: " if fork.adds else f"branch {number}: "
        for fork in forks
        for number, line in enumerate(fork.edges[:-1])
        if number or (not fork.adds and len(fork.edges) > 2)
    }
    tallies = [Counter(layer.type for layer in row) for row in rows]
    kinds = [", ".join(f"{n} {kind}" if n > 1 else kind for kind, n in tally.items()) for tally in tallies]
    return [branches.get(line, "") + kind for line, kind in enumerate(kinds, 1)]


def _field(field: ReceptiveField | None) -> str:
    return "all" if field is None else " × ".join(map(count, field.size))


def _draw_flow(panel: "Panel", spine: float, lanes: int, rows: list[Row], forks: list[_Fork]) -> None:
    """A line down through the rows, with a loop beside it for each fork."""
    plot, lines = panel.axes.plot, np.arange(len(rows) + 1)
    plot([spine] * 2, [0, len(rows)], color=FAINT, linewidth=1.5)
    weighted = np.array([False, *(any(layer.parameter_count for layer in row) for row in rows)])
    dot: dict[str, Any] = {"marker": "o", "linestyle": "", "markersize": 5.5, "markeredgecolor": MUTED}
    for chosen, face, label in ((weighted, MUTED, "has weights"), (~weighted, "white", "no weights")):
        plot(np.full(chosen.sum(), spine), lines[chosen], color=face, label=label * bool(chosen.any()), **dot)
    for fork in forks:
        x, top, bottom = spine - _LANE * (lanes - fork.lane), fork.edges[0] - 0.42, fork.edges[-1] - 0.58
        look: dict[str, Any] = {"color": INK, "linewidth": 1, "linestyle": "-" if fork.adds else (0, (2, 1.2))}
        label = "residual: added" if fork.adds else "concat: joined"
        plot([spine, x, x, spine], [top, top, bottom, bottom], label=label, **look)


def _subtitle(reply: AnalysisReply) -> str:
    memory = count(sum(dict(reply.memory).values()))
    costs = f"{count(reply.parameter_count)} parameters, {count(reply.macs)} multiply-accumulates"
    return f"{costs}; a training step takes about {memory}{'B' if memory[-1].isalpha() else ' bytes'}"


def draw_diagram(canvas: "Canvas", request: AnalysisRequest, reply: AnalysisReply) -> None:
    rows = _rows(reply.layers)
    forks = _visible_forks(plan_request(request, _ALREADY_CHECKED), rows)
    shapes = [request.input_shape, *(row[-1].output_shape for row in rows)]
    texts = {
        "name": ["", *(fitted(_name(row), 24) for row in rows)],
        "layer": ["input", *(fitted(kind, 44) for kind in _kinds(rows, forks))],
        "output shape": [fitted(shape_text(shape), 28) for shape in shapes],
    }
    if reply.receptive_field is not None:
        texts["receptive field"] = ["", *(fitted(_field(row[-1].receptive_field), 22) for row in rows)]
    bars = {
        "output values": (SKY, [math.prod(shape) for shape in shapes]),
        "parameters": (ORANGE, [0, *(sum(layer.parameter_count for layer in row) for row in rows)]),
        "multiply-accumulates": (GREEN, [0, *(sum(layer.macs for layer in row) for row in rows)]),
    }

    lanes, lines = max((fork.lane + 1 for fork in forks), default=0), np.arange(len(shapes))
    widths = [_LETTER * max(len(heading) * 1.1, *map(len, cells)) + 0.2 for heading, cells in texts.items()]
    lefts = np.cumsum([_LANE * (lanes + 2.2), *widths, *[_NUMBER + _BAR + 0.15] * len(bars)])
    size = (lefts[-1] + 0.4, _ROW * (len(lines) + 1.5))
    canvas.lay_out(network_title(request, len(reply.layers)), _subtitle(reply), size=size)
    panel = canvas.panel(0, Scale("", 0, lefts[-1]), Scale("", len(lines) - 0.5, -1.5))  # in inches and lines
    panel.axes.set_axis_off()
    panel.axes.barh(lines[::2], lefts[-1], 1, color=RULE, alpha=0.5, linewidth=0)
    _draw_flow(panel, _LANE * (lanes + 1), lanes, rows, forks)

    def write(x: float, cells: list[str], first: int = 0, **look: Any) -> None:
        for line, cell in enumerate(cells, first):
            panel.axes.text(x, line, cell, va="center_baseline", in_layout=False, **look)

    for left, heading in zip(lefts, texts | bars, strict=False):
        write(left, [heading], -1, weight="bold")
        if heading in texts:
            write(left, texts[heading], color=MUTED if heading == "name" else INK)
            continue
        colour, amounts = bars[heading]
        write(left + _NUMBER - 0.07, [count(amount) if amount else "" for amount in amounts], ha="right")
        lengths = [amount and max(_BAR * (amount / max(amounts)), 0.012) for amount in amounts]
        panel.axes.barh(lines, lengths, 0.66, left + _NUMBER, color=colour, linewidth=0)
    if len(rows) < len(reply.layers):
        canvas.note(
            "A row of several layers sums their costs, and shows the last one's output. The CSV has each layer."
        )
