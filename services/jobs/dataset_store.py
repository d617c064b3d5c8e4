"""Datasets: a description in the database, and arrays in storage."""

from typing import IO

from sqlalchemy import Connection, or_, select
from ulid import ULID

from schemas.base import Page, PageQuery, brief
from schemas.datasets import Dataset
from schemas.errors import Conflict, InvalidInput, NotFound
from schemas.jobs import ACTIVE
from schemas.limits import Limits
from services.datasets import builtin
from services.datasets.describe import describe, tidy
from services.datasets.files import dataset_folder, open_samples, save_samples
from services.datasets.readers import read_upload
from services.datasets.samples import Samples
from services.jobs.database import Database
from services.jobs.tables import datasets, jobs
from services.storage import Storage


def find_dataset(connection: Connection, dataset_id: str, pointer: str | None = None) -> Dataset:
    """Look a dataset up. With a `pointer`, the id is a field of a request, and a wrong one is that field's fault."""
    description = connection.scalar(select(datasets.c.description).where(datasets.c.id == dataset_id))
    if description is not None:
        return Dataset.model_validate(description)
    detail = f"there is no dataset {brief(dataset_id)}; use the id of an upload, or one of {', '.join(builtin.NAMES)}"
    raise NotFound(detail) if pointer is None else InvalidInput(detail, pointer)


class DatasetStore:
    def __init__(self, database: Database, storage: Storage) -> None:
        self._database, self._storage = database, storage

    def _add(self, samples: Samples, dataset: Dataset) -> Dataset:
        try:
            save_samples(self._storage, dataset.id, samples)
            with self._database.write() as connection:
                row = {"id": dataset.id, "builtin": dataset.builtin, "description": dataset.model_dump(mode="json")}
                connection.execute(datasets.insert().values(row))
        except BaseException:
            self._storage.remove(dataset_folder(dataset.id))
            raise
        return dataset

    def upload(self, name: str, file: IO[bytes], labels: IO[bytes] | None, limits: Limits) -> Dataset:
        samples = tidy(read_upload(file, labels, limits))
        return self._add(samples, describe(samples, f"ds_{ULID()}", name, columns=None, builtin=False))

    def add_builtins(self) -> None:
        """Store the built-in sets that are missing. Once stored, they don't change with scikit-learn's version."""
        with self._database.read() as connection:
            present = set(connection.scalars(select(datasets.c.id).where(datasets.c.builtin)))
        for name in reversed(builtin.NAMES):
            if name not in present:
                source = builtin.load_builtin(name)
                samples = tidy(source.samples)
                self._add(samples, describe(samples, name, name, source.columns, builtin=True))

    def get(self, dataset_id: str, pointer: str | None = None) -> Dataset:
        with self._database.read() as connection:
            return find_dataset(connection, dataset_id, pointer)

    def page(self, query: PageQuery) -> Page[Dataset]:
        rows, cursor = self._database.page(datasets, query)
        return Page[Dataset](items=[row.description for row in rows], next=cursor)

    def samples(self, dataset: Dataset) -> Samples:
        return open_samples(self._storage, dataset)

    def delete(self, dataset_id: str) -> None:
        with self._database.write() as connection:
            if find_dataset(connection, dataset_id).builtin:
                raise Conflict(f"{dataset_id} is built in, and is always there")
            uses_it = or_(jobs.c.dataset_id == dataset_id, jobs.c.validation_id == dataset_id)
            if job_id := connection.scalar(select(jobs.c.id).where(uses_it, jobs.c.status.in_(ACTIVE))):
                raise Conflict(f"{job_id} still needs this dataset; wait for it to finish, or cancel it")
            connection.execute(datasets.delete().where(datasets.c.id == dataset_id))
        self._storage.remove(dataset_folder(dataset_id))
