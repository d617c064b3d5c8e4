"""Jobs, as the dispatcher and the workers see them.

An attempt is one start of a job. It holds a lease that it must keep renewing, and its number fences its writes: once
the job is cancelled or handed to a later attempt, nothing that it writes is stored.
"""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, select

from schemas.errors import InvalidInput
from schemas.jobs import JobError
from schemas.training import EpochMetrics, Progress
from services.jobs.database import Database
from services.jobs.records import EventKind, add_events, set_status, update_job
from services.jobs.tables import epochs, jobs
from services.training.devices import candidates

LEASE_SECONDS = 15.0
MOST_RETRIES = 3


@dataclass(frozen=True)
class Attempt:
    job_id: str
    number: int
    device: str


class Superseded(Exception):
    """The attempt no longer holds its job."""


class Attempts:
    def __init__(self, database: Database) -> None:
        self._database = database

    @contextmanager
    def _fenced(self, attempt: Attempt) -> Iterator[tuple[Connection, Row[Any]]]:
        with self._database.write() as connection:
            holds = (jobs.c.id == attempt.job_id, jobs.c.status == "running", jobs.c.attempts == attempt.number)
            if (job := connection.execute(jobs.select().where(*holds)).one_or_none()) is None:
                raise Superseded
            yield connection, job

    def leases(self) -> dict[Attempt, float]:
        """The attempts that hold a job, and until when."""
        with self._database.read() as connection:
            return _leases(connection)

    def claim(self, gpus: Sequence[str], busy: Collection[str]) -> Attempt | None:
        """Start the oldest queued job that has a free device. Each device, the CPU too, runs one job at a time."""
        with self._database.write() as connection:
            taken = {*busy, *(attempt.device for attempt in _leases(connection))}
            queue = select(jobs.c.id, jobs.c.attempts, jobs.c.device).where(jobs.c.status == "queued")
            for job in connection.execute(queue.order_by(jobs.c.number)).all():
                try:
                    free = [device for device in candidates(job.device, gpus) if device not in taken]
                except InvalidInput as gone:
                    error = JobError(code="device_missing", detail=gone.detail)
                    set_status(connection, job.id, "failed", job.attempts, error)
                    continue
                if free:
                    attempt, now = Attempt(job.id, job.attempts + 1, free[0]), time.time()
                    columns = {"device": attempt.device, "started_at": now, "lease_until": now + LEASE_SECONDS}
                    set_status(connection, job.id, "running", attempt.number, None, **columns)
                    return attempt
        return None

    def settle(self, attempt: Attempt, hardware: dict[str, Any]) -> None:
        with self._fenced(attempt) as (connection, _):
            update_job(connection, attempt.job_id, hardware=hardware)

    def report(self, attempt: Attempt, finished_epochs: Sequence[EpochMetrics], progress: Progress | None) -> None:
        """Renew the lease, and store what has happened since the last report."""
        with self._fenced(attempt) as (connection, _):
            news: list[tuple[EventKind, EpochMetrics | Progress]] = [("epoch", epoch) for epoch in finished_epochs]
            if finished_epochs:
                rows = [{"epoch": epoch.epoch, "metrics": epoch.model_dump(mode="json")} for epoch in finished_epochs]
                connection.execute(epochs.insert().values(job_id=attempt.job_id), rows)
            if progress:
                news.append(("progress", progress))
                update_job(connection, attempt.job_id, progress=progress)
            add_events(connection, attempt.job_id, news)
            update_job(connection, attempt.job_id, lease_until=time.time() + LEASE_SECONDS)

    def succeed(self, attempt: Attempt, metrics: EpochMetrics, model_key: str) -> None:
        with self._fenced(attempt) as (connection, job):
            columns = {"metrics": metrics, "model_key": model_key, "progress": job.progress | {"seconds_left": 0}}
            set_status(connection, attempt.job_id, "succeeded", attempt.number, None, **columns)

    def fail(self, attempt: Attempt, error: JobError) -> None:
        with self._fenced(attempt) as (connection, _):
            set_status(connection, attempt.job_id, "failed", attempt.number, error)

    def requeue(self, attempt: Attempt, lost: bool) -> None:
        """Queue a job again, from its start. Only a `lost` attempt counts against its retries."""
        with self._fenced(attempt) as (connection, job):
            if job.lost_attempts + lost > MOST_RETRIES:
                detail = (
                    f"the training process died {MOST_RETRIES + 1} times, most likely killed for using too much "
                    "memory; lower `batch_size` or shrink the network"
                )
                set_status(connection, job.id, "failed", attempt.number, JobError(code="worker_lost", detail=detail))
                return
            connection.execute(epochs.delete().where(epochs.c.job_id == job.id))
            as_queued = {"progress": Progress(), "device": job.spec["device"], "hardware": {}}
            set_status(
                connection, job.id, "queued", attempt.number, lost_attempts=job.lost_attempts + lost, **as_queued
            )


def _leases(connection: Connection) -> dict[Attempt, float]:
    running = select(jobs.c.id, jobs.c.attempts, jobs.c.device, jobs.c.lease_until).where(jobs.c.status == "running")
    return {Attempt(job.id, job.attempts, job.device): job.lease_until for job in connection.execute(running)}
