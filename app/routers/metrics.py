"""A job's training curves."""

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.formats import describe_formats, requested_format
from app.runtime import Context, runtime_of
from app.wire import respond
from schemas.jobs import JobMetrics

router = APIRouter(prefix="/jobs/{job_id}", tags=["Jobs"])


def _write_metrics(job_id: str, context: Context, file_format: str) -> tuple[bytes, str]:
    jobs = context.stores.jobs
    return respond(jobs.get(job_id), jobs.metrics(job_id), file_format)


@router.get("/metrics", response_model=JobMetrics, openapi_extra=describe_formats(JobMetrics))
async def get_job_metrics(job_id: str, request: Request) -> Response:
    """Give the metrics of every finished epoch."""
    runtime, file_format = runtime_of(request), requested_format(request, JobMetrics)
    run = run_in_threadpool if file_format == "json" else runtime.pool.run
    content, media_type = await run(_write_metrics, job_id, runtime.context, file_format)
    return Response(content, media_type=media_type)
