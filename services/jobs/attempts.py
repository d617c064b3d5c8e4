"""Jobs, as the dispatcher and the workers see them.

An attempt is one start of a job. It holds a lease that it must keep renewing, and its number fences its writes: once
the job is cancelled or handed to a later attempt, nothing that it writes is stored.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any

from sqlalchemy import Connection, Row, select

from schemas.base import Notice
from schemas.errors import InvalidInput
from schemas.jobs import JobError, Status
from schemas.training import EpochMetrics, JobSpec, JobSummary, Progress
from services.jobs.database import Database, clock
from services.jobs.records import EventKind, add_events, end_attempt, set_status, update_job
from services.jobs.tables import epochs, installation, jobs
from services.training.devices import candidates

MOST_RETRIES = 3  # from one checkpoint
_FIRST_LEASE_SECONDS = 120  # a new process may have to import torch, from a slow disk, before it can renew


@dataclass(frozen=True)
class Attempt:
    job_id: str
    number: int
    device: str


@dataclass(frozen=True)
class Lease:
    owner: str  # who watches the attempt's process
    place: str  # the id of its device
    expired: bool


@dataclass(frozen=True)
class Board:
    """The running and the queued jobs, at one moment."""

    leases: dict[Attempt, Lease]
    queue: list[Attempt]  # each job's next attempt, oldest first, with the device as the job asks for it


@dataclass(frozen=True)
class Assignment:
    """What an attempt starts from."""

    spec: JobSpec
    summary: JobSummary
    hardware: dict[str, Any]  # as the attempt before settled it
    checkpoint_key: str | None


@dataclass(frozen=True)
class News:
    """What has happened since an attempt's last report."""

    epochs: Sequence[EpochMetrics] = ()
    progress: Progress | None = None
    checkpoint_key: str | None = None  # made at `progress`


class Superseded(Exception):
    """The attempt doesn't hold its job, or no longer."""


class Attempts:
    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database, self._lease_seconds = database, lease_seconds

    @contextmanager
    def _fenced(self, attempt: Attempt, status: Status = "running") -> Iterator[tuple[Connection, Row[Any]]]:
        with self._database.write_rows() as connection:
            yield connection, _lock(connection, attempt, status)

    def installation(self) -> str:
        """What tells this database's jobs from others on the same cluster."""
        with self._database.read() as connection:
            return str(connection.scalar(select(installation.c.id)))

    def board(self) -> Board:
        with self._database.read() as connection:
            return _board(connection)

    def assignment(self, job_id: str) -> Assignment:
        with self._database.read() as connection:
            job = connection.execute(jobs.select().where(jobs.c.id == job_id)).one_or_none()
        if job is None:
            raise Superseded
        summary = JobSummary.model_validate(job.summary)
        return Assignment(JobSpec.model_validate(job.spec), summary, job.hardware, job.checkpoint_key)

    def claim(
        self, owner: str, gpus: Sequence[str], busy: Collection[str], is_neighbour: Callable[[str], bool]
    ) -> Attempt | None:
        """Start the oldest queued job that has a free device on this machine. Each device runs one job at a time."""
        with self._database.write() as connection:
            board = _board(connection)
            taken = {*busy, *(attempt.device for attempt, lease in board.leases.items() if is_neighbour(lease.owner))}
            for waiting in board.queue:
                with suppress(Superseded):
                    try:
                        free = [device for device in candidates(waiting.device, gpus) if device not in taken]
                    except InvalidInput as gone:
                        job = _lock(connection, waiting, "queued")
                        end_attempt(connection, job, "failed", JobError(code="device_missing", detail=gone.detail))
                        continue
                    if free:
                        attempt = Attempt(waiting.job_id, waiting.number, free[0])
                        self._begin(connection, _lock(connection, attempt, "queued"), attempt, owner, attempt.device)
                        return attempt
        return None

    def begin(self, attempt: Attempt, owner: str, place: str) -> None:
        """Start a queued job's next attempt on a device that someone else has set aside for it."""
        with self._fenced(attempt, "queued") as (connection, job):
            self._begin(connection, job, attempt, owner, place)

    def _begin(self, connection: Connection, job: Row[Any], attempt: Attempt, owner: str, place: str) -> None:
        now, seconds = clock(connection), max(self._lease_seconds, _FIRST_LEASE_SECONDS)
        lease = {"owner": owner, "device": attempt.device, "place": place, "lease_until": now + seconds}
        set_status(connection, job.id, "running", attempt.number, None, started_at=job.started_at or now, **lease)

    def settle(self, attempt: Attempt, hardware: dict[str, Any]) -> None:
        with self._fenced(attempt) as (connection, _):
            update_job(connection, attempt.job_id, hardware=hardware)

    def warn(self, attempt: Attempt, notice: Notice) -> None:
        with self._fenced(attempt) as (connection, job):
            update_job(connection, job.id, warnings=[*job.warnings, notice.model_dump()])

    def report(self, attempt: Attempt, news: News) -> bool:
        """Renew the lease and store the news. Answers whether the attempt should save its work and stop."""
        with self._fenced(attempt) as (connection, job):
            columns: dict[str, Any] = {"lease_until": clock(connection) + self._lease_seconds}
            told: list[tuple[EventKind, EpochMetrics | Progress]] = [
                ("epoch", epoch) for epoch in _store_epochs(connection, job.id, news.epochs)
            ]
            if news.progress:
                told.append(("progress", news.progress))
                columns["progress"] = news.progress
                if news.checkpoint_key:
                    columns |= {"checkpoint_key": news.checkpoint_key, "checkpoint_step": news.progress.step}
                    columns["lost_attempts"] = 0
            add_events(connection, job.id, told)
            update_job(connection, job.id, **columns)
            return bool(job.pause_requested or job.stop_requested)

    def ask_to_stop(self, attempt: Attempt) -> None:
        with self._fenced(attempt) as (connection, job):
            update_job(connection, job.id, stop_requested=True)

    def succeed(self, attempt: Attempt, kept_epoch: int, model_key: str) -> None:
        with self._fenced(attempt) as (connection, job):
            metrics = connection.scalar(
                select(epochs.c.metrics).where(epochs.c.job_id == job.id, epochs.c.epoch == kept_epoch)
            )
            progress = job.progress | {"seconds_left": 0}
            end_attempt(connection, job, "succeeded", metrics=metrics, model_key=model_key, progress=progress)

    def fail(self, attempt: Attempt, error: JobError) -> None:
        with self._fenced(attempt) as (connection, job):
            end_attempt(connection, job, "failed", error)

    def release(self, attempt: Attempt, lost: bool) -> None:
        """Let a job go on later from its last checkpoint. Only a `lost` attempt counts against its retries."""
        detail = (
            f"the training process died {MOST_RETRIES + 1} times without reaching a checkpoint, most likely killed "
            "for using too much memory; lower `batch_size` or shrink the network"
        )
        with self._fenced(attempt) as (connection, job):
            _retry(connection, job, lost, JobError(code="worker_lost", detail=detail))

    def miss(self, attempt: Attempt) -> None:
        """Count an attempt as lost whose process died before it could begin."""
        detail = (
            "no training process could be started; each of the cluster's machines needs this version of modelmath "
            "and a way to its database. The service's log has the details"
        )
        with self._fenced(attempt, "queued") as (connection, job):
            _retry(connection, job, True, JobError(code="worker_not_started", detail=detail))


def _lock(connection: Connection, attempt: Attempt, status: Status) -> Row[Any]:
    starts = attempt.number if status == "running" else attempt.number - 1
    holds = jobs.select().where(jobs.c.id == attempt.job_id, jobs.c.status == status, jobs.c.attempts == starts)
    if (job := connection.execute(holds.with_for_update()).one_or_none()) is None:
        raise Superseded
    return job


def _retry(connection: Connection, job: Row[Any], lost: bool, last_words: JobError) -> None:
    if (lost_attempts := job.lost_attempts + lost) > MOST_RETRIES:
        end_attempt(connection, job, "failed", last_words)
    else:
        status: Status = "paused" if job.pause_requested else "queued"
        end_attempt(connection, job, status, device=job.spec["device"], lost_attempts=lost_attempts)


def _store_epochs(connection: Connection, job_id: str, finished: Sequence[EpochMetrics]) -> list[EpochMetrics]:
    """Store and give the epochs that are news.

    An attempt repeats the epochs since its checkpoint. If one comes out differently, as it may on a GPU, it replaces
    the stored history from there on.
    """
    if not finished:
        return []
    of_job, span = epochs.c.job_id == job_id, epochs.c.epoch.between(finished[0].epoch, finished[-1].epoch)
    stored = dict(connection.execute(select(epochs.c.epoch, epochs.c.metrics).where(of_job, span)).all())

    def is_repeat(epoch: EpochMetrics) -> bool:
        return bool(stored.get(epoch.epoch, {}) | {"seconds": epoch.seconds} == epoch.model_dump(mode="json"))

    if fresh := list(dropwhile(is_repeat, finished)):
        connection.execute(epochs.delete().where(of_job, epochs.c.epoch >= fresh[0].epoch))
        rows = [{"job_id": job_id, "epoch": epoch.epoch, "metrics": epoch.model_dump(mode="json")} for epoch in fresh]
        connection.execute(epochs.insert(), rows)
    return fresh


def _board(connection: Connection) -> Board:
    columns = jobs.c["id", "status", "attempts", "device", "owner", "place", "lease_until"]
    active = select(*columns).where(jobs.c.status.in_(["queued", "running"])).order_by(jobs.c.number)
    now, board = clock(connection), Board({}, [])
    for job in connection.execute(active):
        if job.status == "queued":
            board.queue.append(Attempt(job.id, job.attempts + 1, job.device))
        else:
            board.leases[Attempt(job.id, job.attempts, job.device)] = Lease(job.owner, job.place, job.lease_until < now)
    return board
