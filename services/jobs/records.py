"""Reading and changing one job's rows, within a transaction. Every change of status goes through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Connection, Row, func, select

from schemas.base import brief
from schemas.errors import NotFound
from schemas.jobs import ACTIVE, JobError, Status, StatusChange
from services.jobs.database import clock
from services.jobs.sweeper import mark_for_sweep
from services.jobs.tables import events, jobs

EventKind = Literal["status", "progress", "epoch"]

_STRAGGLER_SECONDS = 600  # a worker that has lost its job may still finish the file that it was writing


@dataclass(frozen=True)
class Event:
    number: int
    kind: EventKind
    data: dict[str, Any]


def job_folder(job_id: str) -> str:
    return f"jobs/{job_id}"


def find_job(connection: Connection, job_id: str, lock: bool = False) -> Row[Any]:
    query = jobs.select().where(jobs.c.id == job_id)
    row = connection.execute(query.with_for_update() if lock else query).one_or_none()
    if row is None:
        raise NotFound(f"there is no job {brief(job_id)}; GET /v1/jobs lists them")
    return row


def update_job(connection: Connection, job_id: str, **columns: Any) -> None:
    values = {name: v.model_dump(mode="json") if isinstance(v, BaseModel) else v for name, v in columns.items()}
    connection.execute(jobs.update().where(jobs.c.id == job_id).values(values))


def add_events(connection: Connection, job_id: str, news: Sequence[tuple[EventKind, BaseModel]]) -> None:
    last = connection.scalar(select(func.max(events.c.number)).where(events.c.job_id == job_id)) or 0
    rows = [
        {"job_id": job_id, "number": number, "kind": kind, "data": data.model_dump(mode="json")}
        for number, (kind, data) in enumerate(news, start=last + 1)
    ]
    if rows:
        connection.execute(events.insert(), rows)


def set_status(
    connection: Connection, job_id: str, status: Status, attempts: int, error: JobError | None = None, **columns: Any
) -> None:
    finished_at = None if status in ACTIVE else clock(connection)
    update_job(connection, job_id, status=status, attempts=attempts, error=error, finished_at=finished_at, **columns)
    add_events(connection, job_id, [("status", StatusChange(status=status, attempts=attempts, error=error))])


def end_attempt(
    connection: Connection, job: Row[Any], status: Status, error: JobError | None = None, **columns: Any
) -> None:
    """Give a locked job a status in which nothing runs, and have the files that it no longer needs removed."""
    columns |= {"pause_requested": False, "stop_requested": False}
    columns.setdefault("progress", job.progress | {"samples_per_second": None, "seconds_left": None})
    if status not in ACTIVE:
        columns |= {"checkpoint_key": None, "checkpoint_step": None}
    set_status(connection, job.id, status, job.attempts, error, **columns)
    mark_for_sweep(connection, job_folder(job.id), 0, _STRAGGLER_SECONDS)
