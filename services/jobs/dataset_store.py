"""Datasets: a description in the database, and files in storage."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import Connection, or_, select
from ulid import ULID

from schemas.base import Page, PageQuery, brief
from schemas.datasets import Contents, Dataset, UploadOptions
from schemas.errors import Conflict, InvalidInput, NotFound
from schemas.jobs import ACTIVE
from schemas.limits import Limits
from schemas.training import JobRequest
from services.datasets import builtin
from services.datasets.files import Source, dataset_folder, save_data
from services.datasets.samples import Data
from services.datasets.uploads import Upload, read_upload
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

    @contextmanager
    def reserve(self) -> Iterator[str]:
        """A new id. Unless the block ends well, whatever was stored under it is removed."""
        dataset_id = f"ds_{ULID()}"
        try:
            yield dataset_id
        except BaseException:
            self._storage.remove(dataset_folder(dataset_id))
            raise

    def store(
        self, dataset_id: str, file: Upload, labels: Upload | None, options: UploadOptions, limits: Limits
    ) -> Dataset:
        """Read an upload into storage. It counts once it is registered."""
        contents, data = read_upload(file, labels, options, limits)
        return self._store(dataset_id, file.name[:200], contents, data, file.path)

    def _store(self, dataset_id: str, name: str, contents: Contents, data: Data, uploaded: Path | None) -> Dataset:
        dataset = Dataset(
            id=dataset_id, name=name, builtin=uploaded is None, created_at=datetime.now(UTC), **dict(contents)
        )
        save_data(self._storage, dataset, data, uploaded)
        return dataset

    def register(self, dataset: Dataset) -> None:
        with self._database.write() as connection:
            row = {"id": dataset.id, "builtin": dataset.builtin, "description": dataset.model_dump(mode="json")}
            connection.execute(datasets.insert().values(row))

    def add_builtins(self) -> None:
        """Store the built-in sets that are missing. Once stored, they don't change with scikit-learn's version."""
        with self._database.read() as connection:
            present = set(connection.scalars(select(datasets.c.id).where(datasets.c.builtin)))
        for name in reversed(builtin.NAMES):
            if name not in present:
                self.register(self._store(name, name, *builtin.load_builtin(name), uploaded=None))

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
        return trained, self.source(job.validation, "/validation") if isinstance(job.validation, str) else None

    def delete(self, dataset_id: str) -> None:
        with self._database.write() as connection:
            if find_dataset(connection, dataset_id).builtin:
                raise Conflict(f"{dataset_id} is built in, and is always there")
            uses_it = or_(jobs.c.dataset_id == dataset_id, jobs.c.validation_id == dataset_id)
            if job_id := connection.scalar(select(jobs.c.id).where(uses_it, jobs.c.status.in_(ACTIVE))):
                raise Conflict(f"{job_id} still needs this dataset; wait for it to finish, or cancel it")
            connection.execute(datasets.delete().where(datasets.c.id == dataset_id))
        self._storage.remove(dataset_folder(dataset_id))
