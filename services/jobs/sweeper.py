"""Removing the files that the database doesn't name.

Whoever may leave files behind first marks their folder, in the database. Only marked folders are ever swept, so a
service that is pointed at the wrong storage deletes nothing.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection, Row, select
from sqlalchemy.exc import OperationalError

from schemas.errors import Unavailable
from services.jobs.database import Database, clock
from services.jobs.rounds import Rounds
from services.jobs.tables import datasets, jobs, sweeps
from services.storage import Storage

log = logging.getLogger(__name__)

_FOLDERS_PER_ROUND = 100


def mark_for_sweep(connection: Connection, folder: str, *delays: float) -> None:
    """Have a job's or a dataset's folder looked at after each of these numbers of seconds."""
    now = clock(connection)
    connection.execute(sweeps.insert(), [{"folder": folder, "due_at": now + delay} for delay in delays])


def _due(connection: Connection) -> Sequence[Row[Any]]:
    due = sweeps.select().where(sweeps.c.due_at <= clock(connection)).order_by(sweeps.c.due_at)
    return connection.execute(due.limit(_FOLDERS_PER_ROUND)).all()


class Sweeper:
    def __init__(self, database: Database, storage: Storage, hold_seconds: float) -> None:
        self._database, self._storage, self._hold_seconds = database, storage, hold_seconds

    def mark(self, folder: str, delay: float) -> None:
        with self._database.write_rows() as connection:
            mark_for_sweep(connection, folder, delay)

    @contextmanager
    def holding(self, folder: str) -> Iterator[Callable[[Connection], None]]:
        """Fill a new folder, which is swept if the block fails or its process dies.

        Its mark is put off for as long as the block runs. Gives the function that lifts the mark, to be called in the
        `write()` that makes the folder count.
        """

        def put_off(connection: Connection) -> None:
            now = clock(connection)
            held = sweeps.update().where(sweeps.c.folder == folder, sweeps.c.due_at > now)
            if not connection.execute(held.values(due_at=now + self._hold_seconds)).rowcount:
                raise Unavailable("the service stalled while it stored the files; send them again")

        def renew() -> None:
            with suppress(Unavailable), self._database.write() as connection:
                put_off(connection)

        def keep(connection: Connection) -> None:
            put_off(connection)
            connection.execute(sweeps.delete().where(sweeps.c.folder == folder))

        self.mark(folder, self._hold_seconds)
        try:
            with Rounds("upload", renew):
                yield keep
        except BaseException:
            with suppress(Unavailable, OperationalError):  # then the mark sees to it
                self._clear(folder)
            raise

    def sweep(self) -> None:
        """Clear the folders that are due. Several replicas may do so at once."""
        with self._database.read() as connection:
            if not _due(connection):
                return
        with self._database.write() as connection:  # from here on, none of these can be put off or lifted
            marks = _due(connection)
        for mark in marks:
            try:
                self._clear(mark.folder)
            except OSError as error:  # one folder that can't be cleared must not hold up the rest
                log.warning("could not clear %s, and will try again in an hour: %s", mark.folder, error)
                self.mark(mark.folder, 3600)
            with self._database.write_rows() as connection:
                connection.execute(sweeps.delete().where(sweeps.c.number == mark.number))

    def _clear(self, folder: str) -> None:
        kind, _, owner_id = folder.partition("/")
        (self._clear_job if kind == "jobs" else self._clear_dataset)(folder, owner_id)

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
