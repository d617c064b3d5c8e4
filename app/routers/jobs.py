"""Training jobs."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from app.routes import JsonRoute
from app.runtime import Context, ContextDep, runtime_of
from schemas.base import MAX_SIZE, Page, PageQuery
from schemas.jobs import Job
from schemas.training import JobRequest
from services.training.resolve import ResolvedJob

router = APIRouter(route_class=JsonRoute, prefix="/jobs", tags=["Jobs"])

# Short jobs end promptly, and a long one isn't slowed by being watched.
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 0.5


def _resolve(request: JobRequest, context: Context) -> ResolvedJob:
    return context.stores.jobs.resolve(request, context.limits)


@router.post("", status_code=202)
async def create_job(body: JobRequest, request: Request, response: Response) -> Job:
    """Queue a training job. The reply's `spec` shows every choice that was made for you."""
    runtime = runtime_of(request)
    resolved = await runtime.pool.run(_resolve, body, runtime.context)
    job = await run_in_threadpool(runtime.context.stores.jobs.create, resolved, runtime.context.limits)
    runtime.dispatcher.wake()
    response.headers["Location"] = request.url_for("get_job", job_id=job.id).path
    return job


@router.get("")
def list_jobs(page: Annotated[PageQuery, Query()], context: ContextDep) -> Page[Job]:
    """List the jobs, newest first."""
    return context.stores.jobs.page(page)


@router.get("/{job_id}")
def get_job(job_id: str, context: ContextDep) -> Job:
    return context.stores.jobs.get(job_id)


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: str, context: ContextDep) -> None:
    """Delete a job that has ended, and its model."""
    context.stores.jobs.delete(job_id)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, context: ContextDep, request: Request) -> Job:
    """End a queued or running job. It keeps its metrics, but has no model."""
    job = context.stores.jobs.cancel(job_id)
    runtime_of(request).dispatcher.wake()
    return job


# The dependency gives an unknown job its 404 before the stream starts.
@router.get("/{job_id}/events", response_class=EventSourceResponse, dependencies=[Depends(get_job)])
async def stream_job_events(
    job_id: str, context: ContextDep, last_event_id: Annotated[int, Header(ge=0, le=MAX_SIZE)] = 0
) -> AsyncIterator[ServerSentEvent]:
    """Stream a job's `status`, `progress` and `epoch` events from its start, or after `Last-Event-ID`, to its end."""
    pause = _FIRST_POLL_SECONDS
    while True:
        events, more = await run_in_threadpool(context.stores.jobs.events, job_id, last_event_id)
        for event in events:
            yield ServerSentEvent(id=str(event.number), event=event.kind, data=event.data)
            last_event_id = event.number
        if not more:
            return
        await asyncio.sleep(pause)
        pause = min(pause * 1.15, _LONGEST_POLL_SECONDS)
