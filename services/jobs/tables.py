"""The database's tables. A change here needs a revision in `migrations/versions`."""

from sqlalchemy import JSON, Boolean, Column, Float, ForeignKey, Integer, MetaData, String, Table

metadata = MetaData()

datasets = Table(
    "datasets",
    metadata,
    Column("number", Integer, primary_key=True),  # orders the list, and is its cursor
    Column("id", String, nullable=False, unique=True),
    Column("builtin", Boolean, nullable=False),
    Column("description", JSON, nullable=False),
    sqlite_autoincrement=True,
)

# Times are seconds since the Unix epoch.
jobs = Table(
    "jobs",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    Column("status", String, nullable=False, index=True),
    Column("dataset_id", String, nullable=False),
    Column("validation_id", String),
    Column("device", String, nullable=False),  # asked for, then the one in use
    Column("spec", JSON, nullable=False),
    Column("hardware", JSON, nullable=False),  # the fields of the spec that the present attempt settled
    Column("summary", JSON, nullable=False),
    Column("warnings", JSON, nullable=False),
    Column("progress", JSON, nullable=False),
    Column("metrics", JSON),
    Column("error", JSON),
    Column("attempts", Integer, nullable=False),  # also the number that fences a running attempt's writes
    Column("lost_attempts", Integer, nullable=False),
    Column("lease_until", Float),
    Column("model_key", String),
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
