"""Connections, transactions and migrations, on SQLite or PostgreSQL."""

import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, Row, Table, create_engine, event, make_url

from schemas.base import PageQuery
from schemas.errors import Conflict

_BUSY_SECONDS = 30


class Database(ABC):
    """Shared by the service's replicas and their workers."""

    _engine: Engine

    @contextmanager
    def _transaction(self, first_statement: str) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql(first_statement)
            yield connection

    @abstractmethod
    def read(self) -> AbstractContextManager[Connection]:
        """One consistent view."""

    @abstractmethod
    def write(self) -> AbstractContextManager[Connection]:
        """These run one at a time, so what one has checked still holds when it writes."""

    @abstractmethod
    def write_rows(self) -> AbstractContextManager[Connection]:
        """For changing rows that are first selected `FOR UPDATE`. It needn't wait for writers of other rows."""

    @abstractmethod
    def setting_up(self) -> AbstractContextManager[object]:
        """Keep other processes from setting the database up meanwhile."""

    def migrate(self) -> None:
        from alembic import command, config, util  # only the service migrates, and workers should start at once

        with self.write() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "services.jobs:migrations")
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                detail = "a later version of modelmath has changed this database; run that one, or restore a backup"
                raise Conflict(detail) from error

    def page(self, table: Table, query: PageQuery) -> tuple[Sequence[Row[Any]], str | None]:
        """Rows from newest to oldest, and the cursor of the page after them."""
        newest_first = table.select().order_by(table.c.number.desc()).limit(query.limit + 1)
        with self.read() as connection:
            rows = connection.execute(
                newest_first if query.after is None else newest_first.where(table.c.number < int(query.after))
            ).all()
        return rows[: query.limit], str(rows[query.limit - 1].number) if len(rows) > query.limit else None

    def close(self) -> None:
        self._engine.dispose()


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # we begin transactions ourselves
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self._path, url = path, URL.create("sqlite", database=str(path))
        self._engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS}, max_overflow=-1)
        event.listen(self._engine, "connect", _configure_sqlite)

    def read(self) -> AbstractContextManager[Connection]:
        return self._transaction("BEGIN")

    def write(self) -> AbstractContextManager[Connection]:
        # The lock is taken at once: a transaction that reads first and upgrades later fails under contention.
        return self._transaction("BEGIN IMMEDIATE")

    write_rows = write

    def setting_up(self) -> AbstractContextManager[object]:
        return FileLock(self._path.with_name("setup.lock"))


class Postgres(Database):
    _WRITE_LOCK, _SET_UP_LOCK = 0x6D6D_0001, 0x6D6D_0002
    # The server ends the session of a client that froze or was cut off while it held a lock.
    _TIMEOUTS = f"SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = '{_BUSY_SECONDS}s'"

    def __init__(self, url: URL) -> None:
        defaults = {"application_name": "modelmath", "connect_timeout": "10", "tcp_user_timeout": "30000"}
        url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
        self._engine = create_engine(url, pool_pre_ping=True, pool_size=4, max_overflow=8)

    def read(self) -> AbstractContextManager[Connection]:
        return self._transaction("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def write(self) -> AbstractContextManager[Connection]:
        return self._transaction(f"{self._TIMEOUTS}; SELECT pg_advisory_xact_lock({self._WRITE_LOCK})")

    def write_rows(self) -> AbstractContextManager[Connection]:
        return self._transaction(self._TIMEOUTS)

    def setting_up(self) -> AbstractContextManager[object]:
        return self._transaction(f"SELECT pg_advisory_xact_lock({self._SET_UP_LOCK})")


def open_database(url: str | None, data_dir: Path) -> Database:
    if url is None:
        return Sqlite(data_dir / "modelmath.db")
    parsed = make_url(url)
    return Sqlite(Path(parsed.database or "")) if parsed.drivername == "sqlite" else Postgres(parsed)


def clock(connection: Connection) -> float:
    """The database's time, since the clocks of its clients' machines may differ."""
    if connection.dialect.name == "sqlite":
        return time.time()
    return float(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())
