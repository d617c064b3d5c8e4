"""Jobs, as clients see them."""

import time
from typing import Any, get_args

from sqlalchemy import Connection, Row, func, select
from ulid import ULID

from schemas.base import Page, PageQuery
from schemas.datasets import Dataset
from schemas.errors import Conflict
from schemas.jobs import ACTIVE, Job, JobMetrics, Status
from schemas.limits import Limits
from schemas.training import JobRequest, Progress
from services.jobs.database import Database
from services.jobs.dataset_store import find_dataset
from services.jobs.records import Event, find_job, job_folder, set_status
from services.jobs.tables import epochs, events, jobs
from services.storage import Storage
from services.training.devices import candidates, find_gpus
from services.training.model import TrainedModel
from services.training.resolve import ResolvedJob, resolve

_EVENTS_PER_READ = 1000


def _as_job(row: Row[Any]) -> Job:
    return Job.model_validate(row._asdict() | {"spec": row.spec | row.hardware})


def _find_datasets(connection: Connection, job: JobRequest) -> tuple[Dataset, Dataset | None]:
    dataset = find_dataset(connection, job.dataset, "/dataset")
    return dataset, find_dataset(connection, job.validation, "/validation") if isinstance(job.validation, str) else None


class JobStore:
    def __init__(self, database: Database, storage: Storage) -> None:
        self._database, self._storage = database, storage

    def resolve(self, request: JobRequest, limits: Limits) -> ResolvedJob:
        """Complete and check a job. Planning a large network takes time, so this holds no lock."""
        with self._database.read() as connection:
            dataset, validation = _find_datasets(connection, request)
        return resolve(request, dataset, validation, limits)

    def create(self, job: ResolvedJob, limits: Limits) -> Job:
        """Queue a resolved job. It is on disk when this returns."""
        job_id = f"job_{ULID()}"
        candidates(job.spec.device, find_gpus())
        with self._database.write() as connection:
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
                    created_at=time.time(),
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
        with self._database.write() as connection:
            job = find_job(connection, job_id)
            if job.status not in ACTIVE:
                raise Conflict(
                    f"the job's status is already {job.status}; only a queued or running one can be cancelled"
                )
            set_status(connection, job_id, "cancelled", job.attempts)
        return self.get(job_id)

    def delete(self, job_id: str) -> None:
        with self._database.write() as connection:
            if (status := find_job(connection, job_id).status) in ACTIVE:
                raise Conflict(f"the job is {status}; cancel it first")
            connection.execute(jobs.delete().where(jobs.c.id == job_id))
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
            rows = connection.execute(newer.order_by(events.c.number).limit(_EVENTS_PER_READ)).all()
        return [Event(row.number, row.kind, row.data) for row in rows], status in ACTIVE or len(
            rows
        ) == _EVENTS_PER_READ

    def model(self, job_id: str) -> TrainedModel:
        with self._database.read() as connection:
            job = find_job(connection, job_id)
        if job.status != "succeeded":
            way_out = "wait until it has succeeded" if job.status in ACTIVE else "train it again"
            raise Conflict(f"the job's status is {job.status}, so it has no model; {way_out}")
        try:
            return TrainedModel.load(self._storage.local_path(job.model_key))
        except FileNotFoundError:
            raise Conflict("the model's file is gone from the data folder; restore it, or train again") from None
