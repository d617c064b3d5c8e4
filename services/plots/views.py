"""Which table and which picture each kind of reply has."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from schemas.activations import ActivationReply
from schemas.averages import AverageReply
from schemas.conv import ConvSolveReply
from schemas.descent import OptimizerReply
from schemas.initializers import InitializerReply
from schemas.jobs import JobMetrics
from schemas.losses import LossReply
from schemas.networks import AnalysisReply, ProbeReply
from schemas.predictions import EvaluateReply, PredictReply
from schemas.schedules import ScheduleReply
from services.plots import descent, diagram, functions, initializers, networks, predictions, series, training
from services.plots.spreadsheet import Table

if TYPE_CHECKING:
    from services.plots.canvas import Canvas


class View(NamedTuple):
    """Both take the request and its reply."""

    table: Callable[[Any, Any], Table]
    draw: Callable[["Canvas", Any, Any], None] | None = None


VIEWS: dict[type, View] = {
    ActivationReply: View(functions.activation_table, functions.draw_activation),
    LossReply: View(functions.loss_table, functions.draw_loss),
    InitializerReply: View(initializers.histogram_table, initializers.draw_histogram),
    ScheduleReply: View(series.schedule_table, series.draw_schedule),
    AverageReply: View(series.average_table, series.draw_average),
    OptimizerReply: View(descent.descent_table, descent.draw_descent),
    ConvSolveReply: View(networks.solution_table),
    AnalysisReply: View(networks.analysis_table, diagram.draw_diagram),
    ProbeReply: View(networks.probe_table, networks.draw_probe),
    JobMetrics: View(training.metrics_table, training.draw_metrics),
    PredictReply: View(predictions.prediction_table),
    EvaluateReply: View(predictions.evaluation_table, predictions.draw_confusion),
}
