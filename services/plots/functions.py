"""Activations and losses: a function beside its slope."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from schemas.activations import ActivationReply, ActivationRequest, SoftmaxFamilySpec
from schemas.losses import ClassLoss, LossReply, LossRequest, MultiMarginLoss, PoissonNllLoss, RegressionLoss
from schemas.tensors import Array
from services.formulas.losses import class_axis, unreduced
from services.plots.scales import Scale
from services.plots.spreadsheet import Table
from services.plots.style import BLUE, COLOURS, RED, counted, described, number

if TYPE_CHECKING:
    from services.plots.canvas import Canvas


class _Points(NamedTuple):
    """What the two panels show."""

    x_label: str
    x: Array
    series: dict[str, Array]
    on_a_curve: bool
    groups: dict[str, Array] | None = None  # the points of each colour, by their name in the legend


def _draw(canvas: "Canvas", title: str, subtitle: str, points: _Points) -> None:
    canvas.lay_out(title, subtitle, columns=(1, 1))
    x = points.x.ravel()
    order = np.flatnonzero(np.isfinite(x))
    order = order[np.argsort(x[order])]
    across, hidden = Scale.over(points.x_label, x), ~np.isfinite(x)
    groups = {label: order[held.ravel()[order]] for label, held in (points.groups or {}).items()} or {"": order}
    for place, (name, values) in enumerate(points.series.items()):
        y = values.ravel()
        hidden |= ~np.isfinite(y)
        panel = canvas.panel(place, across, Scale.over(name, y[order], from_zero=True))
        for colour, (label, held) in zip(
            COLOURS if points.groups else [(BLUE, RED)[place]], groups.items(), strict=False
        ):
            (panel.curve if points.on_a_curve else panel.dots)(x[held], y[held], colour, label=label)
        panel.mark_zero()
    if hidden.any():
        canvas.note(f"Not finite, and so not drawn: {hidden.sum():,} of {counted(x.size, 'point')}.")


def activation_table(request: ActivationRequest, reply: ActivationReply) -> Table:
    table = {"input": request.input, "output": reply.output, "derivative": reply.derivative}
    if reply.grad_input is not None:
        table["grad_input"] = reply.grad_input
    return {name: values.ravel() for name, values in table.items()}


def draw_activation(canvas: "Canvas", request: ActivationRequest, reply: ActivationReply) -> None:
    spec, x = request.activation, request.input
    subtitle, on_a_curve = f"The activation and its derivative at {counted(x.size, 'input')}", True
    if isinstance(spec, SoftmaxFamilySpec):
        subtitle = f"Each output and its derivative by its own input, at {counted(x.size, 'input')}"
        on_a_curve = x.ndim > 0 and x.size == x.shape[spec.dim]
    series = {"output": reply.output, "derivative": reply.derivative}
    _draw(canvas, described(spec), subtitle, _Points("input", x, series, on_a_curve))


def _by_sample(values: Array) -> Array:
    """[samples, classes]."""
    axis = class_axis(values.shape)
    return np.moveaxis(values, axis, -1).reshape(-1, values.shape[axis])


def _target_shares(request: LossRequest) -> Array:
    """[samples, classes], whether the target holds probabilities or indices."""
    x, target = request.input, request.target
    if request.loss.type == "cross_entropy" and target.shape == x.shape:
        return _by_sample(target)
    return np.asarray(target.reshape(-1, 1) == np.arange(x.shape[class_axis(x.shape)]), np.uint8)


def loss_table(request: LossRequest, reply: LossReply) -> Table:
    """`loss` is each value's or sample's own, before the reduction; `gradient` is the reply's."""
    losses = unreduced(request)[0].ravel()
    if isinstance(request.loss, ClassLoss):
        scores = _by_sample(request.input)
        sample, index = np.indices(scores.shape).reshape(2, -1)
        return {
            "input": scores.ravel(),
            "sample": sample,
            "class": index,
            "target": _target_shares(request).ravel(),
            "loss": losses[sample],
            "gradient": _by_sample(reply.gradient).ravel(),
        }
    x, target = request.input.ravel(), request.target.ravel()
    error = {"error": np.subtract(x, target, dtype=np.float64)} if _follows_error(request) else {}
    return {"input": x, "target": target, **error, "loss": losses, "gradient": reply.gradient.ravel()}


def _follows_error(request: LossRequest) -> bool:
    return isinstance(request.loss, RegressionLoss) and not isinstance(request.loss, PoissonNllLoss)


def _class_points(request: LossRequest, losses: Array, gradient: Array) -> _Points:
    spec, scores, shares = request.loss, _by_sample(request.input).astype(np.float64), _target_shares(request)

    def at_target(values: Array) -> Array:
        return np.asarray(np.where(shares > 0, values * shares, 0).sum(1))

    if isinstance(spec, MultiMarginLoss):
        label, x = (
            "the true class's lead over its best rival",
            at_target(scores) - np.where(shares, -np.inf, scores).max(1),
        )
    else:
        chances = np.exp(scores) if spec.follows == "log_softmax" else torch.from_numpy(scores).softmax(1).numpy()
        label, x = "probability given to the true class", at_target(chances)
    counts = shares.any(1) & (shares.argmax(1) != getattr(spec, "ignore_index", -1))
    series = {
        "loss": losses.ravel()[counts],
        "gradient by the true class's score": at_target(_by_sample(gradient))[counts],
    }
    return _Points(label, x[counts], series, on_a_curve=False)


def _value_points(request: LossRequest, losses: Array, gradient: Array) -> _Points:
    x, target, series = request.input, request.target, {"loss": losses, "gradient by the input": gradient}
    if _follows_error(request):
        return _Points("error (input − target)", np.subtract(x, target, dtype=np.float64), series, on_a_curve=True)
    if len(targets := np.unique(target)) > len(COLOURS):
        return _Points("input", x, series, on_a_curve=False)
    weighted = any(isinstance(value, list) and len(value) > 1 for value in request.loss.arguments().values())
    return _Points("input", x, series, not weighted, {f"target {number(float(t), 6)}": target == t for t in targets})


def draw_loss(canvas: "Canvas", request: LossRequest, reply: LossReply) -> None:
    spec, has_classes = request.loss, isinstance(request.loss, ClassLoss)
    points = (_class_points if has_classes else _value_points)(request, *unreduced(request))
    subtitle = f"The loss of {counted(points.x.size, 'sample' if has_classes else 'value')}, one by one"
    if spec.reduction != "none":
        subtitle += f"; their {spec.reduction} is {number(float(reply.output), 4)}"
    _draw(canvas, described(spec), subtitle, points)
