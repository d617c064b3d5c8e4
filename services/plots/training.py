"""A job's training curves."""

from typing import TYPE_CHECKING

import numpy as np

from schemas.jobs import Job, JobMetrics
from schemas.tensors import Array
from schemas.training import Scores
from services.plots.scales import Scale, finite
from services.plots.spreadsheet import columns_of
from services.plots.style import BLUE, GREEN, INK, MUTED, PURPLE, RED, counted, described, number

if TYPE_CHECKING:
    from services.plots.canvas import Canvas


def metrics_table(_job: Job | None, reply: JobMetrics) -> dict[str, list[float | None]]:
    scores = [name for name in Scores.model_fields if any(getattr(epoch, name) is not None for epoch in reply.epochs)]
    return columns_of(reply.epochs, ["epoch", "train_loss", "validation_loss", *scores, "lr", "seconds"])


def _before_divergence(values: Array) -> Array:
    """The values that set the scale: those within sight of the first."""
    values = finite(values)
    return values[np.abs(values) <= 10 * max(abs(values[0]), 1e-2)] if values.size else values


def draw_metrics(canvas: "Canvas", job: Job | None, reply: JobMetrics) -> None:
    columns = {name: np.array(values, float) for name, values in metrics_table(job, reply).items()}
    epochs, title, subtitle = columns["epoch"], "Training curves", counted(len(reply.epochs), "epoch")
    if job is not None:
        title = job.spec.name or (f"Learning to predict {job.spec.target}" if job.spec.target else title)
        recipe = f"{job.spec.loss.type}, {described(job.spec.optimizer, 'lr')}"
        subtitle = f"{job.status}, {subtitle} on {job.spec.dataset}; {recipe}"
    charts = [("loss", {"train_loss": (BLUE, "training loss"), "validation_loss": (RED, "validation loss")})]
    if "accuracy" in columns:
        charts.append(("validation score", {"accuracy": (GREEN, "accuracy"), "f1": (PURPLE, "F1")}))
    elif "rmse" in columns:
        charts.append(("validation error", {"rmse": (GREEN, "RMSE"), "mae": (PURPLE, "MAE")}))
    canvas.lay_out(title, subtitle, size=(10, 4.6), rows=(3, 2), columns=(4, 3))

    time, off_scale = Scale.counting("epoch", 1, int(epochs.max(initial=1))), False
    if not reply.epochs:
        canvas.panel((slice(None), slice(None)), time, Scale("loss", 0, 1)).say("no epoch has finished")
        return
    panels = []
    for column, (label, curves) in enumerate(charts):
        curves = {name: look for name, look in curves.items() if not np.isnan(columns.get(name, np.nan)).all()}
        in_sight = [_before_divergence(columns[name]) for name in curves]
        scale = Scale.over(label, *in_sight) if column else Scale.over_magnitudes(label, *in_sight)
        panels.append(panel := canvas.panel((0, 1) if column else (slice(None), 0), time, scale))
        for (name, (colour, legend)), dashes in zip(curves.items(), ("-", "--"), strict=False):
            panel.curve(epochs, columns[name], colour, label=legend, linestyle=dashes, markersize=3.5)
            off_scale |= not (scale.shares(columns[name]) <= 1).all()
    rates = Scale.over("learning rate", columns["lr"], from_zero=True)
    panels.append(panel := canvas.panel((1 if len(charts) > 1 else slice(None), 1), time, rates))
    panel.curve(epochs, columns["lr"], INK, linewidth=1.3, markersize=3)

    if job is not None and (kept := job.metrics) is not None:
        for panel in panels:
            panel.axes.axvline(kept.epoch, color=MUTED, linestyle=":", linewidth=1, label=f"kept: epoch {kept.epoch:,}")
    if off_scale:
        last = columns["train_loss"][-1]
        canvas.note(f"Some values are off the scale. The last training loss is {number(last)}.")
    if job is not None and job.error is not None:
        canvas.note(f"The job failed: {job.error.detail}")
