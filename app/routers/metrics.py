"""A job's training curves."""

from fastapi import APIRouter

from app.runtime import ContextDep
from schemas.jobs import JobMetrics

router = APIRouter(prefix="/jobs/{job_id}", tags=["Jobs"])


@router.get("/metrics")
def get_job_metrics(job_id: str, context: ContextDep) -> JobMetrics:
    """Give the metrics of every finished epoch."""
    return context.stores.jobs.metrics(job_id)
