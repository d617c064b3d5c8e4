"""Trying a job out."""

from fastapi import APIRouter

from app.routers.predictions import ModelRoute
from app.runtime import ContextDep
from schemas.training import JobPlan, JobRequest

router = APIRouter(route_class=ModelRoute, tags=["Jobs"])


@router.post("/jobs/validate")
def validate_job(body: JobRequest, context: ContextDep) -> JobPlan:
    """Say what a job would be, or what is wrong with it. Nothing is started."""
    return context.stores.jobs.resolve(body, context.limits).analyzed(context.limits)
