"""The database's tables. A change here needs a revision in `migrations/versions`."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Float,
    ForeignKey,
    Integer,
    MetaData,
    String,
    Table,
    TypeDecorator,
)

metadata = MetaData()

_Serial = BigInteger().with_variant(Integer, "sqlite")  # SQLite counts only in a column called INTEGER


class _Id(TypeDecorator[str]):
    """An id, which a client may get wrong in any way. PostgreSQL refuses to so much as compare a NUL."""

    impl, cache_ok = String, True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "?")


installation = Table("installation", metadata, Column("id", String, primary_key=True))  # one row

datasets = Table(
    "datasets",
    metadata,
    Column("number", _Serial, primary_key=True),  # orders the list, and is its cursor
    Column("id", _Id, nullable=False, unique=True),
    Column("builtin", Boolean, nullable=False),
    Column("description", JSON, nullable=False),
    sqlite_autoincrement=True,
)

# Times are seconds since the Unix epoch.
jobs = Table(
    "jobs",
    metadata,
    Column("number", _Serial, primary_key=True),
    Column("id", _Id, nullable=False, unique=True),
    Column("status", String, nullable=False, index=True),
    Column("dataset_id", String, nullable=False),
    Column("validation_id", String),
    Column("device", String, nullable=False),  # asked for, then the one in use
    Column("spec", JSON, nullable=False),
    Column("hardware", JSON, nullable=False),  # the fields of the spec that the latest attempt settled
    Column("summary", JSON, nullable=False),
    Column("warnings", JSON, nullable=False),
    Column("progress", JSON, nullable=False),
    Column("metrics", JSON),
    Column("error", JSON),
    Column("attempts", Integer, nullable=False),  # also the number that fences a running attempt's writes
    Column("lost_attempts", Integer, nullable=False),  # since the last checkpoint
    Column("pause_requested", Boolean, nullable=False, default=False),  # of the running attempt, by a client
    Column("stop_requested", Boolean, nullable=False, default=False),  # by its service, which is shutting down
    Column("owner", String),
    Column("place", String),
    Column("lease_until", Float),
    Column("checkpoint_key", String),
    Column("checkpoint_step", BigInteger),
    Column("model_key", String),
    Column("idempotency_key", String, unique=True),
    Column("request_hash", String),
    Column("created_at", Float, nullable=False),
    Column("started_at", Float),
    Column("finished_at", Float),
    sqlite_autoincrement=True,
)

epochs = Table(
    "epochs",
    metadata,
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("epoch", Integer, primary_key=True),
    Column("metrics", JSON, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True),  # from 1 within a job; the id of the server-sent event
    Column("kind", String, nullable=False),
    Column("data", JSON, nullable=False),
)

sweeps = Table(
    "sweeps",
    metadata,
    Column("number", _Serial, primary_key=True),
    Column("folder", String, nullable=False),
    Column("due_at", Float, nullable=False, index=True),
    sqlite_autoincrement=True,
)
