"""Trying a job out."""

from fastapi import APIRouter, Request, Response

from app.routes import JsonRoute
from app.runtime import Context, runtime_of
from app.wire import respond
from schemas.training import JobPlan, JobRequest

router = APIRouter(route_class=JsonRoute, tags=["Jobs"])


def _plan(body: JobRequest, context: Context) -> bytes:
    return respond(body, context.stores.jobs.resolve(body, context.limits).analyzed(context.limits))


@router.post("/jobs/validate", response_model=JobPlan)
async def validate_job(body: JobRequest, request: Request) -> Response:
    """Say what a job would be, or what is wrong with it. Nothing is started."""
    runtime = runtime_of(request)
    runtime.executor.check(body.device)
    content = await runtime.job_pool.run(_plan, body, runtime.context)
    return Response(content, media_type="application/json")
