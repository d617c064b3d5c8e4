"""The calculators: stateless, and on the CPU."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from app.routes import HeavyRoute, LightRoute
from app.runtime import ContextDep
from schemas.activations import ActivationReply, ActivationRequest
from schemas.averages import AverageReply, AverageRequest
from schemas.conv import ConvShapeReply, ConvShapeRequest, ConvSolveReply, ConvSolveRequest
from schemas.descent import OptimizerReply, OptimizerRequest
from schemas.initializers import InitializerReply, InitializerRequest
from schemas.losses import LossReply, LossRequest
from schemas.networks import (
    AnalysisReply,
    AnalysisRequest,
    LayerReply,
    LayerRequest,
    NetworkRequest,
    ProbeReply,
    ProbeRequest,
)
from schemas.schedules import ScheduleReply, ScheduleRequest
from services.formulas import activations, averages, descent, initializers, losses, schedules, solver
from services.networks import analysis, export, probe
from services.networks import evaluate as layers

light = APIRouter(route_class=LightRoute, tags=["Calculators"])
heavy = APIRouter(route_class=HeavyRoute, tags=["Calculators"])


class PythonSource(PlainTextResponse):
    media_type = "text/x-python"


@light.post("/activations/evaluate")
def evaluate_activation(body: ActivationRequest, context: ContextDep) -> ActivationReply:
    """Apply an activation, and differentiate it."""
    return activations.evaluate(body, context.limits)


@light.post("/losses/evaluate")
def evaluate_loss(body: LossRequest, context: ContextDep) -> LossReply:
    """Compute a loss, and its gradient by the input. Shapes that torch would broadcast are refused."""
    return losses.evaluate(body, context.limits)


@light.post("/initializers/sample")
def sample_initializer(body: InitializerRequest, context: ContextDep) -> InitializerReply:
    """Draw a weight, and compare it with its distribution."""
    return initializers.sample(body, context.limits)


@light.post("/conv/shape")
def compute_conv_shape(body: ConvShapeRequest, context: ContextDep) -> ConvShapeReply:
    """Work out the output shape, padding and cost of a convolution, transposed convolution or pool."""
    return analysis.conv_shape(body, context.limits)


@light.post("/schedules/simulate")
def simulate_schedule(body: ScheduleRequest, context: ContextDep) -> ScheduleReply:
    """Give the learning rate of every update."""
    return schedules.simulate(body, context.limits)


@light.post("/averages/simulate")
def simulate_average(body: AverageRequest, context: ContextDep) -> AverageReply:
    """Average a series, and say how much each value counts in the end."""
    return averages.simulate(body, context.limits)


@heavy.post("/layers/evaluate")
def evaluate_layer(body: LayerRequest, context: ContextDep) -> LayerReply:
    """Run a layer, or a list of layers, forward and backward."""
    return layers.evaluate(body, context.limits)


@heavy.post("/conv/solve")
def solve_conv(body: ConvSolveRequest, context: ContextDep) -> ConvSolveReply:
    """Find the sizes, kernels, strides or paddings that make one axis work out."""
    return solver.solve(body)


@heavy.post("/networks/analyze")
def analyze_network(body: AnalysisRequest, context: ContextDep) -> AnalysisReply:
    """Give each layer's shape, parameters, cost and receptive field, and a training step's memory."""
    return analysis.analyze(body, context.limits)


@heavy.post("/networks/probe")
def probe_network(body: ProbeRequest, context: ContextDep) -> ProbeReply:
    """Run a freshly initialized network on random input, and say what would keep it from learning."""
    return probe.probe(body, context.limits)


@heavy.post("/networks/export", response_class=PythonSource)
def export_network(body: NetworkRequest, context: ContextDep) -> str:
    """Write a network as a Python module that needs only torch. Its `build()` returns the `nn.Module`."""
    return export.export(body, context.limits)


@heavy.post("/optimizers/simulate")
def simulate_optimizers(body: OptimizerRequest, context: ContextDep) -> OptimizerReply:
    """Race optimizers over an objective, or replay gradients through them."""
    return descent.simulate(body, context.limits)
