"""A job's training curves."""

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.formats import MEDIA_TYPES, describe_formats, requested_format
from app.runtime import Context, runtime_of
from app.traffic import while_connected
from app.wire import respond
from schemas.jobs import JobMetrics

router = APIRouter(prefix="/jobs/{job_id}", tags=["Jobs"])

_SHORT_HISTORY = 1000  # epochs. A million take gigabytes to write out, which the server's own process must not risk


def _write_metrics(job_id: str, context: Context, file_format: str) -> bytes:
    jobs = context.stores.jobs
    return respond(jobs.get(job_id), jobs.metrics(job_id), file_format)


@router.get("/metrics", response_model=JobMetrics, openapi_extra=describe_formats(JobMetrics))
async def get_job_metrics(job_id: str, request: Request) -> Response:
    """Give the metrics of every finished epoch."""
    runtime, file_format = runtime_of(request), requested_format(request, JobMetrics)
    job = await run_in_threadpool(runtime.context.stores.jobs.get, job_id)
    arguments = (job_id, runtime.context, file_format)
    if job.progress.epoch > _SHORT_HISTORY:
        work = runtime.file_pool.run(_write_metrics, *arguments)
    elif file_format == "json":
        work = run_in_threadpool(_write_metrics, *arguments)
    else:
        work = runtime.pool.run(_write_metrics, *arguments)
    return Response(await while_connected(request, work), media_type=MEDIA_TYPES[file_format])
