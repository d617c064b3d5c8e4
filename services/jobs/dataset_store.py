"""Datasets: a description in the database, and files in storage."""

from contextlib import suppress

from sqlalchemy import Connection, or_, select
from ulid import ULID

from schemas.base import Page, PageQuery, brief
from schemas.datasets import Dataset, UploadOptions
from schemas.errors import Conflict, InvalidInput, NotFound, Unavailable
from schemas.jobs import ACTIVE
from schemas.limits import Limits
from schemas.training import JobRequest
from services.datasets import builtin
from services.datasets.files import Source, as_dataset, dataset_folder, save_upload
from services.datasets.uploads import read_upload
from services.jobs.database import Database
from services.jobs.sweeper import Sweeper, mark_for_sweep
from services.jobs.tables import datasets, jobs
from services.readers.archives import File
from services.storage import Storage


def find_dataset(connection: Connection, dataset_id: str, pointer: str | None = None) -> Dataset:
    """Look a dataset up. With a `pointer`, the id is a field of a request, and a wrong one is that field's fault."""
    description = connection.scalar(select(datasets.c.description).where(datasets.c.id == dataset_id))
    if description is not None:
        return Dataset.model_validate(description)
    detail = f"there is no dataset {brief(dataset_id)}; use the id of an upload, or one of {', '.join(builtin.NAMES)}"
    raise NotFound(detail) if pointer is None else InvalidInput(detail, pointer)


def _register(connection: Connection, dataset: Dataset) -> None:
    row = {"id": dataset.id, "builtin": dataset.builtin, "description": dataset.model_dump(mode="json")}
    connection.execute(datasets.insert().values(row))


class DatasetStore:
    def __init__(self, database: Database, storage: Storage, sweeper: Sweeper) -> None:
        self._database, self._storage, self._sweeper = database, storage, sweeper

    def add(self, file: File, labels: File | None, options: UploadOptions, limits: Limits) -> Dataset:
        """Read an upload and keep it. If this fails, or its process is killed, nothing stays in storage."""
        upload = read_upload(file, labels, options, limits)
        dataset = as_dataset(f"ds_{ULID()}", file.name[:200], upload.contents)
        with self._sweeper.holding(dataset_folder(dataset.id)) as keep:
            save_upload(self._storage, dataset.id, upload)
            with self._database.write() as connection:
                keep(connection)
                _register(connection, dataset)
        return dataset

    def add_builtins(self) -> None:
        """Store the built-in sets that are missing. Once stored, they don't change with scikit-learn's version."""
        with self._database.read() as connection:
            present = set(connection.scalars(select(datasets.c.id).where(datasets.c.builtin)))
        for name in reversed(builtin.NAMES):
            if name not in present:
                upload = builtin.load_builtin(name)
                dataset = as_dataset(name, name, upload.contents, builtin=True)
                save_upload(self._storage, name, upload)
                with self._database.write() as connection:
                    _register(connection, dataset)

    def get(self, dataset_id: str, pointer: str | None = None) -> Dataset:
        with self._database.read() as connection:
            return find_dataset(connection, dataset_id, pointer)

    def page(self, query: PageQuery) -> Page[Dataset]:
        rows, cursor = self._database.page(datasets, query)
        return Page[Dataset](items=[row.description for row in rows], next=cursor)

    def source(self, dataset_id: str, pointer: str | None = None) -> Source:
        return Source(self.get(dataset_id, pointer), self._storage)

    def sources(self, job: JobRequest) -> tuple[Source, Source | None]:
        """The datasets that a job trains and validates on."""
        trained = self.source(job.dataset, "/dataset")
        return trained, self.source(other, "/validation") if (other := job.validation_dataset) else None

    def delete(self, dataset_id: str) -> None:
        with self._database.write() as connection:
            if find_dataset(connection, dataset_id).builtin:
                raise Conflict(f"{dataset_id} is built in, and is always there")
            uses_it = or_(jobs.c.dataset_id == dataset_id, jobs.c.validation_id == dataset_id)
            if job_id := connection.scalar(select(jobs.c.id).where(uses_it, jobs.c.status.in_(ACTIVE))):
                raise Conflict(f"{job_id} still needs this dataset; wait for it to finish, or cancel it")
            connection.execute(datasets.delete().where(datasets.c.id == dataset_id))
            mark_for_sweep(connection, dataset_folder(dataset_id), 0)
        with suppress(Unavailable):  # the mark sees to it then, and if this process dies now
            self._storage.remove(dataset_folder(dataset_id))
