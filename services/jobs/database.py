"""Connections, transactions and migrations."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Row, Table, create_engine, event

from schemas.base import PageQuery

_BUSY_SECONDS = 30


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # we begin transactions ourselves
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


class Database:
    """One SQLite file, shared by the service and its workers."""

    def __init__(self, path: Path) -> None:
        url = URL.create("sqlite", database=str(path))
        self._engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS}, max_overflow=-1)
        event.listen(self._engine, "connect", _configure)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection

    def read(self) -> AbstractContextManager[Connection]:
        """One consistent view."""
        return self._transaction("BEGIN")

    def write(self) -> AbstractContextManager[Connection]:
        """Takes the write lock at once: a transaction that reads first and upgrades later fails under contention."""
        return self._transaction("BEGIN IMMEDIATE")

    def migrate(self) -> None:
        from alembic import command, config  # only the service migrates, and workers should start at once

        with self.write() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "services.jobs:migrations")
            command.upgrade(settings, "head")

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
