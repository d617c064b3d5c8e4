"""A network layer by layer: its tables, and what a probe saw. And the solver's answers for one layer."""

from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

import numpy as np

from schemas.conv import ConvSolution, ConvSolveReply, ConvSolveRequest
from schemas.networks import (
    AnalysisReply,
    AnalysisRequest,
    LayerEntry,
    NetworkRequest,
    ProbeReply,
    ProbeRequest,
    ReceptiveField,
)
from schemas.specs import Spec
from services.plots.scales import Scale
from services.plots.spreadsheet import Table, columns_of
from services.plots.style import (
    BLUE,
    GREEN,
    INK,
    PURPLE,
    RED,
    counted,
    described,
    fitted,
    shape_text,
)

if TYPE_CHECKING:
    from services.plots.canvas import Canvas

_MOST_NAMED_TICKS = 36


def solution_table(_request: ConvSolveRequest, reply: ConvSolveReply) -> Table:
    return columns_of(reply.solutions, ConvSolution.model_fields)


def _sizes(sizes: Sequence[float]) -> str:
    return "x".join(str(Decimal(size) if isinstance(size, int) else size) for size in sizes)  # str refuses a huge int


def _layer_columns(layers: Sequence[LayerEntry]) -> Table:
    # A spreadsheet would read the name 1.10 as the number 1.1, so each row has its own number too.
    return {"layer": np.arange(len(layers))} | columns_of(layers, ["name", "path", "type"])


def analysis_table(_request: AnalysisRequest, reply: AnalysisReply) -> Table:
    layers, fields = reply.layers, [layer.receptive_field for layer in reply.layers]
    return {
        **_layer_columns(layers),
        "input_shape": [_sizes(layer.input_shape) for layer in layers],
        "output_shape": [_sizes(layer.output_shape) for layer in layers],
        **columns_of(layers, ["parameter_count", "macs"]),
        **{
            f"receptive_{part}": [field and _sizes(getattr(field, part)) for field in fields]
            for part in ReceptiveField.model_fields
        },
    }


def probe_table(_request: ProbeRequest, reply: ProbeReply) -> Table:
    return {
        **_layer_columns(reply.layers),
        "output_shape": [_sizes(layer.output_shape) for layer in reply.layers],
        **columns_of(reply.layers, ["mean", "std", "dead", "saturated", "gradient_std"]),
    }


def network_title(request: NetworkRequest, layers: int) -> str:
    if isinstance(request.network, Spec) and request.network.type != "sequential":
        return f"{request.network.type}: {counted(layers, 'layer')}"
    return f"A network of {counted(layers, 'layer')}"


def draw_probe(canvas: "Canvas", request: ProbeRequest, reply: ProbeReply) -> None:
    layers, index = reply.layers, np.arange(len(reply.layers))
    readings = {
        name: np.array(values, float)
        for name, values in columns_of(layers, ["mean", "std", "gradient_std", "dead", "saturated"]).items()
    }
    shares = {
        name: colour for name, colour in (("dead", INK), ("saturated", PURPLE)) if not np.isnan(readings[name]).all()
    }
    weights = described(request.initializer) if request.initializer else "torch's initial values"
    subtitle = (
        f"One forward and backward pass on random input of shape {shape_text(request.input_shape)}, with {weights}"
    )
    rows = [1, 0.6, 1] + [0.6] * bool(shares)
    canvas.lay_out(network_title(request, len(layers)), subtitle, size=(9, 1 + 1.7 * sum(rows)), rows=rows)

    across = Scale.counting("layer", 0, len(layers) - 1)
    curves = {
        "std": (BLUE, Scale.over_magnitudes("output std", readings["std"])),
        "mean": (GREEN, Scale.over("output mean", readings["mean"], from_zero=True)),
        "gradient_std": (RED, Scale.over_magnitudes("gradient std", readings["gradient_std"])),
    }
    panels = [canvas.panel(row, across, scale) for row, (_, scale) in enumerate(curves.values())]
    for panel, (name, (colour, _)) in zip(panels, curves.items(), strict=True):
        panel.curve(index, readings[name], colour, linewidth=1.8 if len(layers) < 100 else 1)
    if shares:
        panels.append(panel := canvas.panel(-1, across, Scale("share", -0.08, 1.08)))
        panel.mark_shares()
        for (name, colour), marker in zip(shares.items(), "oD", strict=False):
            panel.dots(
                index,
                readings[name],
                colour,
                marker=marker,
                label={"dead": "dead units"}.get(name, "saturated outputs"),
            )
    for panel in panels:
        if len(layers) <= _MOST_NAMED_TICKS:
            names = [fitted(f"{layer.type} {layer.name}", 26) for layer in layers]
            panel.axes.set_xticks(index, names, rotation=45, ha="right", rotation_mode="anchor")
        panel.axes.label_outer()
    if (overflown := ~np.isfinite(readings["std"])).any():
        canvas.note(f"The outputs overflow at layer {overflown.argmax():,}.")
    for finding in reply.findings:
        canvas.note(f"{finding.code.replace('_', ' ').capitalize()}: {finding.detail}.")
    if not reply.findings:
        canvas.note("No findings: nothing here would keep this network from learning.")
