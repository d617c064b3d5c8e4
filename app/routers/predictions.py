"""Using a job's model."""

from fastapi import APIRouter

from app.routes import HeavyRoute
from app.runtime import ContextDep
from schemas.errors import at
from schemas.predictions import EvaluateReply, EvaluateRequest, PredictReply, PredictRequest
from services.training import predict

router = APIRouter(route_class=HeavyRoute, prefix="/jobs/{job_id}", tags=["Jobs"])


@router.post("/predict")
def predict_with_job(job_id: str, body: PredictRequest, context: ContextDep) -> PredictReply:
    """Predict raw samples, in the data's own labels or units."""
    model, datasets = context.stores.jobs.model(job_id), context.stores.datasets
    if body.dataset is None:
        return predict.predict_inputs(model, body, context.limits)
    with at("dataset"):
        dataset = datasets.get(body.dataset, pointer="")
        return predict.predict_dataset(model, dataset, datasets.samples(dataset), context.limits)


@router.post("/evaluate")
def evaluate_job(job_id: str, body: EvaluateRequest, context: ContextDep) -> EvaluateReply:
    """Score a job's model on a dataset with targets."""
    model, datasets = context.stores.jobs.model(job_id), context.stores.datasets
    with at("dataset"):
        dataset = datasets.get(body.dataset, pointer="")
        return predict.evaluate(model, dataset, datasets.samples(dataset))
