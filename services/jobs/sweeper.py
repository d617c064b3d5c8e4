"""Removing the files that the database doesn't name.

Whoever may leave files behind first marks their folder, in the database. Only marked folders are ever swept, so a
service that is pointed at the wrong storage deletes nothing.
"""

from sqlalchemy import Connection, select

from services.jobs.database import Database, clock
from services.jobs.tables import datasets, jobs, sweeps
from services.storage import Storage

_FOLDERS_PER_ROUND = 100


def mark_for_sweep(connection: Connection, folder: str, *delays: float) -> None:
    """Have a job's or a dataset's folder looked at after each of these numbers of seconds."""
    now = clock(connection)
    connection.execute(sweeps.insert(), [{"folder": folder, "due_at": now + delay} for delay in delays])


class Sweeper:
    def __init__(self, database: Database, storage: Storage) -> None:
        self._database, self._storage = database, storage

    def mark(self, folder: str, delay: float) -> None:
        with self._database.write_rows() as connection:
            mark_for_sweep(connection, folder, delay)

    def sweep(self) -> None:
        """Clear the folders that are due. Several replicas may do so at once."""
        with self._database.read() as connection:
            due = sweeps.select().where(sweeps.c.due_at <= clock(connection)).order_by(sweeps.c.due_at)
            marks = connection.execute(due.limit(_FOLDERS_PER_ROUND)).all()
        for mark in marks:
            kind, _, owner_id = mark.folder.partition("/")
            (self._clear_job if kind == "jobs" else self._clear_dataset)(mark.folder, owner_id)
            with self._database.write_rows() as connection:
                connection.execute(sweeps.delete().where(sweeps.c.number == mark.number))

    def _clear_job(self, folder: str, job_id: str) -> None:
        keys = self._storage.keys_in(folder)  # first: if no attempt runs after this, ended ones wrote all of these
        with self._database.read() as connection:
            files = select(jobs.c.status, jobs.c.checkpoint_key, jobs.c.model_key).where(jobs.c.id == job_id)
            job = connection.execute(files).one_or_none()
        if job is None or job.status in ("failed", "cancelled"):
            self._storage.remove(folder)
        elif job.status != "running":  # its attempt's end marks it again
            for key in set(keys) - {job.checkpoint_key, job.model_key}:
                self._storage.remove_file(key)

    def _clear_dataset(self, folder: str, dataset_id: str) -> None:
        with self._database.read() as connection:
            exists = connection.scalar(select(datasets.c.id).where(datasets.c.id == dataset_id))
        if not exists:
            self._storage.remove(folder)
