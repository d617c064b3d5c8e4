"""Which table and which picture each kind of reply has."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from schemas.predictions import EvaluateReply, PredictReply
from services.plots import predictions
from services.plots.spreadsheet import Table

if TYPE_CHECKING:
    from services.plots.canvas import Canvas


class View(NamedTuple):
    """Both take the request and its reply."""

    table: Callable[[Any, Any], Table]
    draw: Callable[["Canvas", Any, Any], None] | None = None


VIEWS: dict[type, View] = {
    PredictReply: View(predictions.prediction_table),
    EvaluateReply: View(predictions.evaluation_table),
}
