"""Reading and changing one job's rows, within a transaction. Every change of status goes through here."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Connection, Row, func, select

from schemas.base import brief
from schemas.errors import NotFound
from schemas.jobs import ACTIVE, JobError, Status, StatusChange
from services.jobs.tables import events, jobs

EventKind = Literal["status", "progress", "epoch"]


@dataclass(frozen=True)
class Event:
    number: int
    kind: EventKind
    data: dict[str, Any]


def job_folder(job_id: str) -> str:
    return f"jobs/{job_id}"


def find_job(connection: Connection, job_id: str) -> Row[Any]:
    row = connection.execute(jobs.select().where(jobs.c.id == job_id)).one_or_none()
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
    finished_at = None if status in ACTIVE else time.time()
    update_job(connection, job_id, status=status, attempts=attempts, error=error, finished_at=finished_at, **columns)
    add_events(connection, job_id, [("status", StatusChange(status=status, attempts=attempts, error=error))])
