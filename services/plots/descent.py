"""Optimizer runs: their paths over the objective, and their losses."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from schemas.descent import OptimizerReply, OptimizerRequest, OptimizerRun
from schemas.objectives import ExpressionObjective, ObjectiveSpec
from schemas.tensors import Array
from services.formulas.objectives import build_surface
from services.plots.scales import LARGEST, Scale, finite
from services.plots.spreadsheet import Column, Table, check_width
from services.plots.style import COLOURS, FAINT, INK, MUTED, counted, described, fitted, number

if TYPE_CHECKING:
    from services.plots.canvas import Canvas, Panel

_DASHES = ("-", (0, (4, 1.5)))
_MOST_OPTIMIZERS, _MOST_PATHS, _MOST_REPLAYED = len(COLOURS) * len(_DASHES), 120, 3
_AVERAGE: dict[str, Any] = {
    "color": INK,
    "linestyle": ":",
    "linewidth": 1.3,
    "marker": "",
    "zorder": 2.9,
    "label": "average",
}
_GRID, _MOST_SLICED_DIMS = 160, 64
_LEVELS = np.linspace(0, 1, 15) ** 2.2  # as quantiles: closer together near the bottom, where the runs end


def _coordinates(dims: int) -> list[str]:
    return ["x", "y"][:dims] if dims <= 2 else [f"x{index}" for index in range(dims)]


def _series(run: OptimizerRun) -> dict[str, Array]:
    """By the prefix of their columns. Those of updates have no row for the start."""
    named = {"": run.trajectory, "average_": run.average} | {f"{k}_": v for k, v in (run.state or {}).items()}
    return {prefix: values for prefix, values in named.items() if values is not None}


def descent_table(request: OptimizerRequest, reply: OptimizerReply) -> Table:
    """A row for each run, start and step. `lr` and the state are those of the update that led there."""
    runs, rows, (starts, dims) = reply.runs, len(reply.step), np.atleast_2d(request.start).shape
    series = [_series(run) for run in runs]
    prefixes = list(dict.fromkeys(prefix for of_run in series for prefix in of_run))
    check_width(len(prefixes) * dims + 6)

    def stacked(by_run: list[Array | None], columns: int) -> Array:
        cells: Array = np.ma.MaskedArray(np.zeros((columns, len(runs), starts, rows)), mask=True)
        for index, values in enumerate(by_run):
            if values is not None and len(values):
                across = columns if values.ndim > 1 else 1  # NAdam keeps one number for all coordinates
                cells[:, index, :, rows - len(values) :] = values.reshape(len(values), -1, across).T
        return cells.reshape(columns, -1)

    run, start, row = np.indices((len(runs), starts, rows)).reshape(3, -1)
    table: dict[str, Column] = {"step": np.array(reply.step)[row], "run": run}
    table["optimizer"] = pl.Series([spec.type for spec in request.optimizers]).gather(run)
    if request.start.ndim > 1:
        table["start"] = start
    if request.objective is not None:
        table["loss"] = stacked([run.loss for run in runs], 1)[0]
    table["lr"] = stacked([run.lr for run in runs], 1)[0]
    for prefix in prefixes:
        columns = stacked([of_run.get(prefix) for of_run in series], dims)
        table |= {prefix + name: column for name, column in zip(_coordinates(dims), columns, strict=True)}
    return table


@dataclass(frozen=True)
class _Path:
    """One optimizer from one start."""

    points: Array  # [rows, dims]
    loss: Array  # [rows], or empty for replayed gradients
    average: Array | None
    look: dict[str, Any]

    @cached_property
    def distances(self) -> Array:
        """From the start, in units of the start's own size."""
        return np.asarray(np.abs(self.points - self.points[0]).max(1) / (np.abs(self.points[0]).max() + 1))

    @cached_property
    def ran_away(self) -> bool:
        """Whether it overflowed, or is on its way there: far out and speeding up, or far above its first loss."""
        distances, loss = self.distances, self.loss
        if not (np.isfinite(distances).all() and np.isfinite(loss).all()):
            return True
        speeds_up = distances[-1] > max(100, 10 * distances[: len(distances) // 2 + 1].max())
        return bool(speeds_up or (loss.size and loss[-1] > 1000 * (abs(loss[0]) + 1)))


def _label(request: OptimizerRequest, reply: OptimizerReply, index: int) -> str:
    name, diverged_at = fitted(described(request.optimizers[index], "lr"), 70), reply.runs[index].diverged_at
    if isinstance(diverged_at, list):
        lost = len(diverged_at) - diverged_at.count(None)
        return f"{name}, diverged from {counted(lost, 'start')}" if lost else name
    return name if diverged_at is None else f"{name}, diverged at step {diverged_at:,}"


def _paths(canvas: "Canvas", request: OptimizerRequest, reply: OptimizerReply) -> list[_Path]:
    runs, starts = reply.runs[:_MOST_OPTIMIZERS], len(np.atleast_2d(request.start))
    shown = min(starts, _MOST_PATHS // len(runs))
    for part, whole, noun in ((len(runs), len(reply.runs), "optimizers"), (shown, starts, "starts")):
        if part < whole:
            canvas.note(f"Shown: the first {part} of {whole:,} {noun}.")

    def of(start: int, series: Array) -> Array:
        return series.reshape(len(series), starts, -1)[:, start].astype(np.float64)

    paths = []
    for index, run in enumerate(runs):
        dash, colour = divmod(index, len(COLOURS))
        look: dict[str, Any] = {
            "color": COLOURS[colour],
            "linestyle": _DASHES[dash],
            "label": _label(request, reply, index),
        }
        look |= {"linewidth": 1.6, "markersize": 3} if shown < 4 else {"linewidth": 1, "markersize": 2}
        for start in range(shown):
            loss = np.empty(0) if run.loss is None else of(start, run.loss)[:, 0]
            paths.append(
                _Path(of(start, run.trajectory), loss, None if run.average is None else of(start, run.average), look)
            )
    return paths


def _in_focus(paths: list[_Path]) -> Array:
    """The points that set the scale, as [points, dims]. A path that ran away doesn't, unless all did."""
    steady = [path.points for path in paths if not path.ran_away]
    near = steady or [path.points[path.distances < 10] for path in paths]
    return np.concatenate([*near, *(path.points[:1] for path in paths)])


def _follow(panel: "Panel", paths: list[_Path], places: list[Array]) -> None:
    """Draw each path, whose places are [2, rows], until it leaves the panel; ring its start, and dot its end."""
    for path, (x, y) in zip(paths, places, strict=True):
        inside = panel.x.shows(x) & panel.y.shows(y)
        rows = len(x) if inside.all() else int(inside.argmin()) + 1
        # Paths often share a valley, so the one that gets less far lies on top.
        panel.path(x[:rows], y[:rows], zorder=2 + 1 / (2 + np.nan_to_num(path.distances[-1])), **path.look)
        if inside.all():
            panel.dots(x[-1:], y[-1:], path.look["color"], markeredgecolor="white", markersize=7, zorder=3)
    x, y = np.transpose([place[:, 0] for place in places])
    panel.dots(x, y, INK, markerfacecolor="white", markersize=6, zorder=4, label="start")


def _draw_profile(canvas: "Canvas", objective: ObjectiveSpec, paths: list[_Path]) -> None:
    """An objective of one coordinate is a curve."""
    across = Scale.over("x", _in_focus(paths), margin=0.2)
    x = np.linspace(across.low, across.high, 1000) * across.unit
    height = build_surface(objective, 1).value(x[np.newaxis])
    panel = canvas.panel((slice(None), 0), across, Scale.over("objective", height))
    panel.path(x, height, FAINT, linewidth=3, label="objective")
    _follow(panel, paths, [np.array([path.points[:, 0], path.loss]) for path in paths])


def _square(names: list[str], points: Array) -> tuple[Scale, Scale]:
    """Equal units on both axes, so that a gradient stands at right angles to its contour."""
    low, high = np.array(
        [(values.min(), values.max()) if values.size else (0, 0) for values in map(finite, points.T)]
    ).T.clip(-LARGEST, LARGEST)
    centre, spread = (low + high) / 2, (high - low).max()
    size = np.abs(centre).max()
    reach = 0.62 * spread if spread > max(1e-5 * size, 1e-280) else max(size / 2, 1)
    x, y = (Scale(name, middle - reach, middle + reach) for name, middle in zip(names, centre, strict=True))
    return x, y


def _draw_contours(canvas: "Canvas", panel: "Panel", objective: ObjectiveSpec, through: Array) -> None:
    x, y = (np.linspace(scale.low, scale.high, _GRID) for scale in (panel.x, panel.y))
    grid = np.tile(through[:, np.newaxis, np.newaxis], (1, _GRID, _GRID))
    grid[:2] = np.meshgrid(x, y)
    height = build_surface(objective, len(through)).value(grid).clip(-LARGEST, LARGEST)
    levels = np.unique(np.quantile(known, _LEVELS)) if (known := finite(height)).size else known
    if len(levels) < 3:
        return
    steps = np.arange(len(levels))
    ranks = np.interp(height, levels, steps)
    shades = panel.axes.contourf(x, y, ranks, steps, cmap="Greys", vmin=0, vmax=3.8 * len(levels), zorder=0)
    panel.axes.contour(x, y, ranks, steps[1:-1], colors=MUTED, alpha=0.3, linewidths=0.5, zorder=1)
    digits = next((d for d in range(2, 9) if len({number(level, d) for level in levels[::2]}) == len(levels[::2])), 9)
    canvas.key(shades, panel, "objective", {rank: number(levels[rank], digits) for rank in steps[::2]})
    panel.axes.grid(False)


def _draw_map(canvas: "Canvas", objective: ObjectiveSpec, paths: list[_Path]) -> None:
    dims, focus = paths[0].points.shape[1], _in_focus(paths)[:, :2]
    names, minima = _coordinates(min(dims, 3))[:2], np.reshape(objective.minima, (-1, 2))
    x, y = _square(names, focus)
    near = minima[(np.abs(x.shares(minima[:, 0]) - 0.5) < 2) & (np.abs(y.shares(minima[:, 1]) - 0.5) < 2)]
    panel = canvas.panel((slice(None), 0), *_square(names, np.concatenate([focus, near])))
    panel.axes.set_box_aspect(1)

    best = min(paths, key=lambda path: np.nan_to_num(path.loss[-1], nan=math.inf) if not path.ran_away else math.inf)
    if dims <= _MOST_SLICED_DIMS:
        _draw_contours(canvas, panel, objective, best.points[0 if best.ran_away else -1])
    if dims > 2:
        where = "start" if best.ran_away else "lowest end point"
        sliced = f" The contours hold the others at the {where}." * (dims <= _MOST_SLICED_DIMS)
        canvas.note(f"The paths show 2 of {dims:,} coordinates.{sliced}")
    _follow(panel, paths, [path.points.T[:2] for path in paths])
    for path in paths:
        if path.average is not None and not path.ran_away:
            panel.path(path.average[:, 0], path.average[:, 1], **_AVERAGE)
    if len(near):
        panel.dots(
            near[:, 0], near[:, 1], INK, marker="+", markersize=10, markeredgewidth=1.4, zorder=5, label="minimum"
        )


def _draw_losses(canvas: "Canvas", steps: Array, time: Scale, paths: list[_Path]) -> "Panel":
    steady = [path.loss for path in paths if not path.ran_away]
    runaway = [path.loss for path in paths if path.ran_away]
    if steady:  # with some room to see the others leave
        top = max(np.abs(loss).max() for loss in steady)
        runaway = [np.append(loss[0], loss[np.abs(loss) < 10 * top]) for loss in runaway]
    panel = canvas.panel((0, 1), time, Scale.over_magnitudes("loss", *steady, *runaway))
    for path in paths:
        panel.curve(steps, path.loss, **path.look)
    return panel


def _draw_coordinates(canvas: "Canvas", steps: Array, time: Scale, paths: list[_Path]) -> None:
    """Replayed gradients have no objective, so each coordinate is drawn against time."""
    focus = _in_focus(paths)
    dims = focus.shape[1]
    for index, name in enumerate(_coordinates(min(dims, _MOST_REPLAYED))):
        panel = canvas.panel(index, time, Scale.over(name, focus[:, index]))
        panel.axes.label_outer()
        for path in paths:
            panel.curve(steps, path.points[:, index], **path.look)
        for path in paths:
            if path.average is not None:
                panel.curve(steps, path.average[:, index], **_AVERAGE)
    if dims > _MOST_REPLAYED:
        canvas.note(f"Shown: the first {_MOST_REPLAYED} of {dims:,} coordinates.")


def draw_descent(canvas: "Canvas", request: OptimizerRequest, reply: OptimizerReply) -> None:
    objective, steps, dims = request.objective, np.array(reply.step), request.start.shape[-1]
    paths, time = _paths(canvas, request, reply), Scale.counting("step", 0, reply.step[-1])
    facts = [
        counted(reply.step[-1], "step"),
        request.schedule and f"{request.schedule.type} schedule",
        request.average and described(request.average, "decay"),
        request.clip_grad_norm and f"gradients clipped at {number(request.clip_grad_norm)}",
        request.noise_std and f"noise {number(request.noise_std)}",
    ]
    subtitle, rate_row = ", ".join(str(fact) for fact in facts if fact), [0.5] * (request.schedule is not None)
    if objective is None:
        rows = [1.0] * min(dims, _MOST_REPLAYED) + rate_row
        canvas.lay_out("Replayed gradients", subtitle, size=(9, 2 + 1.4 * sum(rows)), rows=rows)
        _draw_coordinates(canvas, steps, time, paths)
    else:
        title = objective.formula if isinstance(objective, ExpressionObjective) else described(objective)
        canvas.lay_out(title, subtitle, size=(11, 4.8), rows=[1, *rate_row], columns=(1, 1))
        (_draw_map if dims > 1 else _draw_profile)(canvas, objective, paths)
        losses = _draw_losses(canvas, steps, time, paths)
        if rate_row:
            losses.axes.set_xlabel("")
    if rate_row:
        runs = reply.runs[:_MOST_OPTIMIZERS]
        panel = canvas.panel(-1, time, Scale.over("learning rate", *(run.lr for run in runs), from_zero=True))
        for run, path in zip(runs, paths[:: len(paths) // len(runs)], strict=True):
            panel.curve(steps[1:], run.lr, **path.look)
