"""An initializer's histogram."""

import math
from typing import TYPE_CHECKING

import numpy as np

from schemas.initializers import InitializerReply, InitializerRequest
from services.formulas.initializers import distribution
from services.plots.scales import Scale
from services.plots.spreadsheet import Table
from services.plots.style import INK, SKY, described, number, shape_text

if TYPE_CHECKING:
    from services.plots.canvas import Canvas


def histogram_table(_request: InitializerRequest, reply: InitializerReply) -> Table:
    edges = reply.histogram.edges
    return {"low": edges[:-1], "high": edges[1:], "count": reply.histogram.counts}


def draw_histogram(canvas: "Canvas", request: InitializerRequest, reply: InitializerReply) -> None:
    edges, counts, source = (
        reply.histogram.edges,
        reply.histogram.counts,
        distribution(request.initializer, request.shape),
    )
    fans = "" if reply.fan_in is None else f"; fan in {reply.fan_in:,}, fan out {reply.fan_out:,}"
    canvas.lay_out(described(request.initializer), f"A weight of shape {shape_text(request.shape)}{fans}")
    constant = reply.observed.min == reply.observed.max
    if constant:  # the reply's one bin is as wide as 1, but its weights aren't spread
        edges = np.array([-0.01, 0.01]) * (abs(reply.observed.mean) or 1) + reply.observed.mean
    x, expected = np.empty(0), np.empty(0)
    per_bin = counts.sum() * (edges[-1] / len(counts) - edges[0] / len(counts))
    if source.family == "uniform" and not constant:
        x = np.repeat([source.low, source.high], 2)
        expected = np.array([0, per_bin, per_bin, 0]) / (source.high - source.low)
    elif source.family == "normal" and not constant:
        z = np.linspace(-4, 4, 201)
        x, expected = source.mean + z * source.std, np.exp(-z * z / 2) * per_bin / source.std / math.sqrt(math.tau)

    across = Scale.over("weight", edges, x, margin=25 if constant else 0.05)
    top = Scale.over("", counts, expected, from_zero=True).high
    panel = canvas.panel(0, across, Scale("count", 0, top, whole=True))
    if not counts.sum():
        panel.say("no finite values" if all(request.shape) else "no values")
        return
    drawn, due = (f"mean {number(of.mean)}, std {number(of.std)}" for of in (reply.observed, reply.expected))
    panel.axes.stairs(counts, across.place(edges), fill=True, color=SKY, label=f"drawn: {drawn}")
    panel.axes.plot(
        across.place(x), panel.y.place(expected), color=INK, linewidth=1.3, label=f"expected: {due}" * bool(x.size)
    )
    if not x.size:
        canvas.note(f"Expected: {due}.")
