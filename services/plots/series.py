"""What changes step by step: a schedule's rate, and a running average."""

import math
from typing import TYPE_CHECKING

import numpy as np

from schemas.averages import AverageReply, AverageRequest
from schemas.schedules import ScheduleReply, ScheduleRequest
from schemas.tensors import Array
from services.plots.scales import Scale
from services.plots.spreadsheet import Table
from services.plots.style import BLUE, COLOURS, INK, MUTED, RULE, counted, described, number, settings

if TYPE_CHECKING:
    from services.plots.canvas import Canvas

_EXPLODED = 1e4  # times the given rate


def schedule_table(_request: ScheduleRequest, reply: ScheduleReply) -> Table:
    return {"step": np.arange(len(reply.lr)), "lr": reply.lr}


def draw_schedule(canvas: "Canvas", request: ScheduleRequest, reply: ScheduleReply) -> None:
    spec, steps, per_epoch = reply.spec.schedule, len(reply.lr), request.steps_per_epoch
    facts = [f"lr {number(request.lr, 6)}", settings(spec), f"{per_epoch:,} steps an epoch" * (per_epoch > 1)]
    canvas.lay_out(f"{spec.type} schedule", ", ".join(filter(None, facts)))
    explodes = request.lr and (reply.lr > np.float64(_EXPLODED * request.lr)).any()
    rates = (
        Scale.over_magnitudes("learning rate", reply.lr)
        if explodes
        else Scale.over("learning rate", reply.lr, from_zero=True)
    )
    panel = canvas.panel(0, Scale.counting("step", 0, steps - 1), rates)
    panel.curve(np.arange(steps), reply.lr, BLUE)
    if steps and (warmup := spec.warmup * (per_epoch if spec.unit == "epoch" else 1)):
        panel.axes.axvspan(0, min(warmup, steps), color=RULE, alpha=0.7, linewidth=0, zorder=0, label="warm-up")
    if (overflown := ~np.isfinite(reply.lr)).any():
        canvas.note(f"The rate is not finite at step {overflown.argmax():,}.")


def _by_series(values: Array) -> Array:
    """[steps, series]."""
    return values.reshape(len(values), math.prod(values.shape[1:]))


def average_table(request: AverageRequest, reply: AverageReply) -> Table:
    step, series = np.indices(_by_series(request.input).shape).reshape(2, -1)
    return {
        "step": step,
        **({"series": series} if request.input.ndim > 1 else {}),
        "input": request.input.ravel(),
        "output": reply.output.ravel(),
        "weight": reply.weights[step],
        "gradient_weight": np.ma.MaskedArray(
            np.append(reply.gradient_weights, 0)[step], step == len(reply.weights) - 1
        ),
    }


def draw_average(canvas: "Canvas", request: AverageRequest, reply: AverageReply) -> None:
    values, averages = (_by_series(series)[:, : len(COLOURS)] for series in (request.input, reply.output))
    steps, series = np.arange(len(values)), _by_series(request.input).shape[1]
    subtitle = f"The running average of {counted(len(steps), 'value')}, and what counts in the last one"
    canvas.lay_out(described(request.average, "decay"), subtitle, size=(9, 5.4), rows=(5, 3), columns=(1, 1))
    time = Scale.counting("step", 0, len(steps) - 1)
    panel = canvas.panel((0, slice(None)), time, Scale.over("value", values, averages))
    for index, (colour, value, average) in enumerate(zip(COLOURS, values.T, averages.T, strict=False)):
        of = f" of series {index}" * (series > 1)
        look = {"alpha": 0.35, "linewidth": 1, "zorder": 1.9, "label": "input" * (series == 1)}
        panel.curve(steps, value, colour if series > 1 else MUTED, **look)
        panel.curve(steps, average, colour, label=f"average{of}")
    if (lost := ~np.isfinite(averages).all(1)).any():
        canvas.note(f"An average is not finite from step {lost.argmax():,} on.")
    if series > 1:
        canvas.note(
            "Pale lines are the inputs."
            + f" Shown: the first {len(COLOURS)} of {series:,} series." * (series > len(COLOURS))
        )

    shares = {"share of each value": reply.weights, "share of each update": reply.gradient_weights}
    for column, (label, weights) in enumerate(shares.items()):
        panel = canvas.panel((1, column), time, Scale.over(label, weights, from_zero=True))
        panel.curve(steps[: len(weights)], weights, INK, linewidth=1.3)
