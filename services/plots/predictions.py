"""A trained model's predictions and its confusion matrix."""

import math

import numpy as np

from schemas.predictions import EvaluateReply, PredictReply
from schemas.training import Scores
from services.plots.spreadsheet import Column, Table, check_width, columns_of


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
    return table


def evaluation_table(_request: object, reply: EvaluateReply) -> Table:
    """The confusion matrix or, for regression, one row of scores."""
    if reply.classes is None or reply.confusion_matrix is None:
        scores = [name for name in Scores.model_fields if getattr(reply, name) is not None]
        return columns_of([reply], ["rows", "loss", *scores])
    by_class = zip(reply.classes, reply.confusion_matrix.T, strict=True)
    return {"actual": reply.classes} | {f"predicted_{label}": column for label, column in by_class}
