"""Jobs, as clients see them."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args

from sqlalchemy import Connection, Row, func, select
from ulid import ULID

from schemas.base import Page, PageQuery
from schemas.datasets import Dataset
from schemas.errors import Conflict, InvalidInput, Unavailable
from schemas.jobs import ACTIVE, Job, JobMetrics, Status
from schemas.limits import Limits
from schemas.training import JobRequest, Progress
from services.jobs.database import Database, clock
from services.jobs.dataset_store import DatasetStore, find_dataset
from services.jobs.records import Event, end_attempt, find_job, job_folder, set_status, update_job
from services.jobs.sweeper import mark_for_sweep
from services.jobs.tables import epochs, events, jobs
from services.storage import Storage
from services.training.model import TrainedModel
from services.training.resolve import ResolvedJob, resolve

EVENTS_PER_READ = 1000


def _as_job(row: Row[Any]) -> Job:
    return Job.model_validate(row._asdict() | {"spec": row.spec | row.hardware})


def _find_datasets(connection: Connection, job: JobRequest) -> tuple[Dataset, Dataset | None]:
    dataset = find_dataset(connection, job.dataset, "/dataset")
    return dataset, find_dataset(connection, other, "/validation") if (other := job.validation_dataset) else None


@dataclass(frozen=True)
class Idempotency:
    """A client's key, and a digest of the request that it came with. Spacing and the order of fields don't count."""

    key: str
    request_hash: str

    @classmethod
    def of(cls, key: str, request: JobRequest) -> "Idempotency":
        text = json.dumps([request.model_dump(mode="json"), sorted(request.model_fields_set)], sort_keys=True)
        return cls(key, hashlib.sha256(text.encode()).hexdigest())


def _find_replay(connection: Connection, idempotency: Idempotency) -> Job | None:
    row = connection.execute(jobs.select().where(jobs.c.idempotency_key == idempotency.key)).one_or_none()
    if row is not None and row.request_hash != idempotency.request_hash:
        detail = f"this key made {row.id} from a different body; send that body again, or use a new key"
        raise InvalidInput(detail, "/Idempotency-Key")
    return None if row is None else _as_job(row)


class JobStore:
    def __init__(self, database: Database, storage: Storage, datasets: DatasetStore) -> None:
        self._database, self._storage, self._datasets = database, storage, datasets

    def resolve(self, request: JobRequest, limits: Limits) -> ResolvedJob:
        """Complete and check a job. Planning a large network takes time, so this holds no lock."""
        return resolve(request, *self._datasets.sources(request), limits)

    def find_replay(self, idempotency: Idempotency) -> Job | None:
        """The job that a key has made already."""
        with self._database.read() as connection:
            return _find_replay(connection, idempotency)

    def create(self, job: ResolvedJob, limits: Limits, idempotency: Idempotency | None = None) -> Job:
        """Queue a resolved job, unless its key has made one meanwhile. It is on disk when this returns."""
        job_id = f"job_{ULID()}"
        with self._database.write() as connection:
            if idempotency and (replay := _find_replay(connection, idempotency)):
                return replay
            queued = connection.scalar(select(func.count()).where(jobs.c.status == "queued")) or 0
            limits.check("max_queued_jobs", queued + 1)
            dataset, validation = _find_datasets(connection, job.spec)  # again: from here on they can't be deleted
            connection.execute(
                jobs.insert().values(
                    id=job_id,
                    status="queued",
                    dataset_id=dataset.id,
                    validation_id=validation and validation.id,
                    device=job.spec.device,
                    spec=job.spec.model_dump(mode="json"),
                    hardware={},
                    summary=job.summary.model_dump(mode="json"),
                    warnings=[notice.model_dump(mode="json") for notice in job.warnings],
                    progress=Progress().model_dump(mode="json"),
                    attempts=0,
                    lost_attempts=0,
                    idempotency_key=idempotency and idempotency.key,
                    request_hash=idempotency and idempotency.request_hash,
                    created_at=clock(connection),
                )
            )
            set_status(connection, job_id, "queued", attempts=0)
            row = find_job(connection, job_id)
        return _as_job(row)

    def get(self, job_id: str) -> Job:
        with self._database.read() as connection:
            return _as_job(find_job(connection, job_id))

    def page(self, query: PageQuery) -> Page[Job]:
        rows, cursor = self._database.page(jobs, query)
        return Page[Job](items=list(map(_as_job, rows)), next=cursor)

    def counts(self) -> dict[Status, int]:
        """How many jobs have each status. It reads an index, and no rows."""
        with self._database.read() as connection:
            found = dict(connection.execute(select(jobs.c.status, func.count()).group_by(jobs.c.status)).all())
        return {status: found.get(status, 0) for status in get_args(Status)}

    def cancel(self, job_id: str) -> Job:
        """End a job. From this moment its worker can write nothing; the dispatcher then stops it."""
        with self._database.write_rows() as connection:
            job = find_job(connection, job_id, lock=True)
            if job.status not in ACTIVE:
                raise Conflict(f"the job's status is already {job.status}; one that has ended can't be cancelled")
            end_attempt(connection, job, "cancelled")
        return self.get(job_id)

    def pause(self, job_id: str) -> Job:
        """Hold a queued job back, or ask a running one to save its work and stop."""
        with self._database.write_rows() as connection:
            job = find_job(connection, job_id, lock=True)
            if job.status == "queued":
                set_status(connection, job_id, "paused", job.attempts)
            elif job.status == "running":
                update_job(connection, job_id, pause_requested=True)
            else:
                raise Conflict(f"the job's status is {job.status}; only a queued or running one can be paused")
        return self.get(job_id)

    def resume(self, job_id: str) -> Job:
        """Put a paused job back in its old place in the queue, or take back a pause that is still under way."""
        with self._database.write_rows() as connection:
            job = find_job(connection, job_id, lock=True)
            if job.status == "paused":
                set_status(connection, job_id, "queued", job.attempts)
            elif job.pause_requested:
                update_job(connection, job_id, pause_requested=False)
            else:
                raise Conflict(f"the job's status is {job.status}; only a paused one can be resumed")
            return _as_job(find_job(connection, job_id))

    def delete(self, job_id: str) -> None:
        with self._database.write_rows() as connection:
            if (status := find_job(connection, job_id, lock=True).status) in ACTIVE:
                raise Conflict(f"the job is {status}; cancel it first")
            connection.execute(jobs.delete().where(jobs.c.id == job_id))
            mark_for_sweep(connection, job_folder(job_id), 0)
        with suppress(Unavailable):  # the mark sees to it then, and if this process dies now
            self._storage.remove(job_folder(job_id))

    def metrics(self, job_id: str) -> JobMetrics:
        with self._database.read() as connection:
            find_job(connection, job_id)
            in_order = select(epochs.c.metrics).where(epochs.c.job_id == job_id).order_by(epochs.c.epoch)
            return JobMetrics(epochs=list(connection.scalars(in_order)))

    def events(self, job_id: str, after: int) -> tuple[list[Event], bool]:
        """The next events, and whether any more can follow them."""
        with self._database.read() as connection:
            status = connection.scalar(select(jobs.c.status).where(jobs.c.id == job_id))
            newer = events.select().where(events.c.job_id == job_id, events.c.number > after)
            rows = connection.execute(newer.order_by(events.c.number).limit(EVENTS_PER_READ)).all()
        more = status in ACTIVE or len(rows) == EVENTS_PER_READ
        return [Event(row.number, row.kind, row.data) for row in rows], more

    def model(self, job_id: str) -> TrainedModel:
        with self._database.read() as connection:
            job = find_job(connection, job_id)
        if job.status != "succeeded":
            way_out = "wait until it has succeeded" if job.status in ACTIVE else "train it again"
            raise Conflict(f"the job's status is {job.status}, so it has no model; {way_out}")
        try:
            return TrainedModel.load(self._storage.local_path(job.model_key))
        except FileNotFoundError:
            raise Conflict("the model's file is gone from the storage; restore it, or train again") from None
