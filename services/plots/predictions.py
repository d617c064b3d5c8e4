"""A trained model's predictions and its confusion matrix."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from schemas.errors import InvalidInput
from schemas.predictions import EvaluateReply, PredictReply
from schemas.tensors import Array
from schemas.training import Scores
from services.plots.scales import Scale
from services.plots.spreadsheet import Column, Table, check_width, columns_of
from services.plots.style import INK, RED, counted, fitted, number, width
from services.readers.names import unique_names

if TYPE_CHECKING:
    from services.plots.canvas import Canvas, Panel

_MOST_WRITTEN, _MOST_NAMED, _MOST_CELLS = 20, 40, 128  # classes, along one side
_MISTAKES = 15


def prediction_table(_request: object, reply: PredictReply) -> Table:
    table: dict[str, Column] = {}
    if (files := getattr(reply, "files", None)) is not None:
        table["file"] = files
    predictions = reply.predictions
    if isinstance(predictions, np.ndarray) and (outputs := math.prod(predictions.shape[1:])) > 1:
        check_width(outputs)
        table |= {f"prediction_{i}": column for i, column in enumerate(predictions.reshape(-1, outputs).T)}
    else:
        table["prediction"] = predictions.reshape(-1) if isinstance(predictions, np.ndarray) else predictions
    if reply.classes and reply.probabilities is not None:
        by_class = zip(reply.classes, reply.probabilities.T, strict=True)
        table |= {f"probability_{label}": column for label, column in by_class}
    if reply.top_classes is not None and reply.top_probabilities is not None:
        check_width(2 * reply.top_probabilities.shape[1])
        for rank, column in enumerate(reply.top_probabilities.T):
            table[f"top_class_{rank + 1}"] = [row[rank] for row in reply.top_classes]
            table[f"top_probability_{rank + 1}"] = column
    if reply.lines is not None:
        table["line"] = reply.lines
    sent = reply.columns or {}
    names, _ = unique_names([*table, *sent])  # a column of the user's may be called line or prediction
    return table | dict(zip(names[len(table) :], sent.values(), strict=True))


def evaluation_table(_request: object, reply: EvaluateReply) -> Table:
    """The confusion matrix or, for regression, one row of scores."""
    if reply.classes is None or reply.confusion_matrix is None:
        scores = [name for name in Scores.model_fields if getattr(reply, name) is not None]
        return columns_of([reply], ["rows", "loss", *scores])
    by_class = zip(reply.classes, reply.confusion_matrix.T, strict=True)
    return {"actual": reply.classes} | {f"predicted_{label}": column for label, column in by_class}


def _write_counts(panel: "Panel", matrix: Array, shades: Array, cell_inches: float) -> None:
    size = min(100 * cell_inches / (len(f"{matrix.max():,}") + 1), 11)
    for row, column in np.argwhere(matrix):
        colour = "white" if shades[row, column] > 0.6 else INK
        panel.axes.text(column, row, f"{matrix[row, column]:,}", ha="center", va="center", size=size, color=colour)


def _draw_mistakes(canvas: "Canvas", matrix: Array, names: list[str]) -> None:
    """List the largest cells off the diagonal, for a matrix that is too fine to read."""
    rows, columns = np.nonzero(matrix)
    counts = np.where(rows == columns, 0, matrix[rows, columns])
    worst = [cell for cell in np.argsort(-counts, kind="stable")[:_MISTAKES] if counts[cell]]
    panel = canvas.panel(1, Scale("rows", 0, 1.05 * counts.max(initial=1), whole=True), Scale("", _MISTAKES - 0.4, -1))
    panel.axes.set_title("Commonest mistakes, actual → predicted", loc="left", size=9)
    panel.axes.barh(range(len(worst)), counts[worst], 0.3, color=RED)
    for line, cell in enumerate(worst):
        panel.axes.text(0, line - 0.27, f" {names[rows[cell]]} → {names[columns[cell]]}", size=8, in_layout=False)
    panel.axes.set_yticks([])
    panel.axes.grid(False)
    if not worst:
        panel.say("none")


def draw_confusion(canvas: "Canvas", _request: object, reply: EvaluateReply) -> None:
    if reply.classes is None or (matrix := reply.confusion_matrix) is None:
        raise InvalidInput("only a classifier has a confusion matrix to draw. Choose from json, csv", "/format")
    classes, names = len(matrix), [fitted(label, 30 if len(matrix) <= _MOST_WRITTEN else 20) for label in reply.classes]
    written, label_inches = classes <= _MOST_WRITTEN, 0.075 * max(map(width, names))
    side = min(max(0.5 * classes, 3.6), 7.0)
    upright = label_inches < 0.9 * side / min(classes, _MOST_NAMED)
    scores = f"accuracy {number(100 * (reply.accuracy or 0))}%, F1 {number(reply.f1 or 0)}"
    canvas.lay_out(
        "Confusion matrix",
        f"{counted(reply.rows, 'row')}, {counted(classes, 'class')}; {scores}",
        size=(side + label_inches + (1.9 if written else 5.6), side + 0.7 + (0 if upright else 0.7 * label_inches)),
        columns=(1,) if written else (side, 3.4),
    )

    block = math.ceil(classes / _MOST_CELLS)
    firsts = np.arange(0, classes, block)
    pooled = np.add.reduceat(np.add.reduceat(matrix, firsts, 1), firsts, 0)
    shades = np.sqrt(pooled / pooled.sum(1, keepdims=True).clip(min=1))  # the root makes rare mistakes visible
    panel = canvas.panel(0, Scale("predicted", -0.5, classes - 0.5), Scale("actual", classes - 0.5, -0.5))
    edge = len(firsts) * block - 0.5
    image = panel.axes.imshow(shades, "Blues", vmin=0, vmax=1, extent=(-0.5, edge, edge, -0.5), interpolation="none")
    canvas.key(image, panel, "of the row", {math.sqrt(p / 100): f"{p}%" for p in (0, 1, 10, 25, 50, 100)})

    ticks = range(0, classes, 1 if classes <= _MOST_NAMED else math.ceil(2 * classes / _MOST_NAMED))
    slant: dict[str, Any] = {} if upright else {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    panel.axes.set_xticks(ticks, [names[tick] for tick in ticks], **slant)
    panel.axes.set_yticks(ticks, [names[tick] for tick in ticks])
    panel.axes.tick_params(length=0 if written else 3, labelcolor=INK, labelsize=9 if written else 8)
    panel.axes.spines[:].set_visible(False)
    panel.axes.grid(False)
    if block > 1:
        canvas.note(f"Each cell sums {block} × {block} classes. The CSV has them all.")
    if written:
        _write_counts(panel, matrix, shades, cell_inches=side / classes)
    else:
        _draw_mistakes(canvas, matrix, names)
