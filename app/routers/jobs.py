"""Training jobs."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event
from sqlalchemy.exc import OperationalError

from app.routes import JsonRoute
from app.runtime import Context, ContextDep, Runtime, runtime_of
from schemas.base import MAX_SIZE, Page, PageQuery
from schemas.jobs import Job
from schemas.training import JobRequest
from services.jobs.job_store import EVENTS_PER_READ, Idempotency
from services.training.resolve import ResolvedJob

router = APIRouter(route_class=JsonRoute, prefix="/jobs", tags=["Jobs"])

# Short jobs end promptly, and a long one isn't slowed by being watched.
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 0.5
_KEEPALIVE_SECONDS = 15
_PAUSE_SECONDS = 10

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Any unique text. Sent again with the same body, it gives the same job rather than another.",
    ),
]


def _resolve(request: JobRequest, context: Context) -> ResolvedJob:
    return context.stores.jobs.resolve(request, context.limits)


@router.post("", status_code=202)
async def create_job(
    body: JobRequest, request: Request, response: Response, idempotency_key: IdempotencyKey = None
) -> Job:
    """Queue a training job. The reply's `spec` shows every choice that was made for you."""
    runtime, job, idempotency = runtime_of(request), None, None
    store = runtime.context.stores.jobs
    if idempotency_key:  # first: a replay holds even if the dataset is gone by now, or the queue is full
        idempotency = await run_in_threadpool(Idempotency.of, idempotency_key, body)
        job = await run_in_threadpool(store.find_replay, idempotency)
    if job is None:
        runtime.executor.check(body.device)
        resolved = await runtime.job_pool.run(_resolve, body, runtime.context)
        job = await run_in_threadpool(store.create, resolved, runtime.context.limits, idempotency)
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
    """End a queued, running or paused job. It keeps its metrics, but has no model."""
    job = context.stores.jobs.cancel(job_id)
    runtime_of(request).dispatcher.wake()
    return job


@router.post("/{job_id}/pause")
async def pause_job(job_id: str, context: ContextDep, request: Request) -> Job:
    """Pause a queued or running job, and free its device.

    The reply waits up to ten seconds for a running job's checkpoint. If that takes longer, the job is still `running`,
    with `pause_requested`.
    """
    runtime, deadline = runtime_of(request), time.monotonic() + _PAUSE_SECONDS
    job = await run_in_threadpool(context.stores.jobs.pause, job_id)
    while job.pause_requested and time.monotonic() < deadline and not runtime.stopping.is_set():
        await asyncio.sleep(0.05)
        job = await run_in_threadpool(context.stores.jobs.get, job_id)
    return job


@router.post("/{job_id}/resume")
def resume_job(job_id: str, context: ContextDep, request: Request) -> Job:
    """Queue a paused job again. It goes on from the very update at which it paused."""
    job = context.stores.jobs.resume(job_id)
    runtime_of(request).dispatcher.wake()
    return job


async def _follow(runtime: Runtime, job_id: str, after: int) -> AsyncIterator[bytes]:
    pause, last_sent = _FIRST_POLL_SECONDS, time.monotonic()
    while not runtime.stopping.is_set():
        try:
            events, more = await run_in_threadpool(runtime.context.stores.jobs.events, job_id, after)
        except OperationalError:  # the reply has begun, so wait for the database to come back
            events, more = [], True
        if events:
            yield b"".join(
                format_sse_event(id=str(e.number), event=e.kind, data_str=json.dumps(e.data)) for e in events
            )
            after, last_sent = events[-1].number, time.monotonic()
        elif time.monotonic() - last_sent > _KEEPALIVE_SECONDS:
            yield KEEPALIVE_COMMENT
            last_sent = time.monotonic()
        if not more:
            return
        await asyncio.sleep(0 if len(events) == EVENTS_PER_READ else pause)
        pause = min(pause * 1.15, _LONGEST_POLL_SECONDS)


class EventStream(StreamingResponse):
    """FastAPI's own `EventSourceResponse` logs a traceback when a client leaves while events are waiting for it."""

    media_type = "text/event-stream"


_EVENT = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "description": "Its number, from 1."},
        "event": {"enum": ["status", "progress", "epoch"]},
        "data": {"type": "string", "contentMediaType": "application/json"},
    },
}


# The dependency gives an unknown job its 404 before the stream starts.
@router.get(
    "/{job_id}/events",
    response_class=StreamingResponse,  # one with a media type would be documented as a string
    responses={200: {"content": {EventStream.media_type: {"itemSchema": _EVENT}}}},
    dependencies=[Depends(get_job)],
)
async def stream_job_events(
    job_id: str, request: Request, last_event_id: Annotated[int, Header(ge=0, le=MAX_SIZE)] = 0
) -> EventStream:
    """Stream a job's `status`, `progress` and `epoch` events from its start, or after `Last-Event-ID`, to its end.

    The stream stays open while the job is paused. It closes early if the service stops.
    """
    unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return EventStream(_follow(runtime_of(request), job_id, last_event_id), headers=unbuffered)
