"""Datasets, jobs, each job's epochs and events, and the folders to sweep."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Float, ForeignKey, Integer, String
from ulid import ULID

revision = "0001"
down_revision = None


def upgrade() -> None:
    serial = BigInteger().with_variant(Integer, "sqlite")
    installation = op.create_table("installation", Column("id", String, primary_key=True))
    op.bulk_insert(installation, [{"id": str(ULID())}])
    op.create_table(
        "datasets",
        Column("number", serial, primary_key=True),
        Column("id", String, nullable=False, unique=True),
        Column("builtin", Boolean, nullable=False),
        Column("description", JSON, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "jobs",
        Column("number", serial, primary_key=True),
        Column("id", String, nullable=False, unique=True),
        Column("status", String, nullable=False, index=True),
        *(Column(name, String, nullable=False) for name in ("dataset_id", "device")),
        *(Column(name, String) for name in ("validation_id", "owner", "place", "checkpoint_key", "model_key")),
        *(Column(name, Boolean, nullable=False) for name in ("pause_requested", "stop_requested")),
        Column("checkpoint_step", BigInteger),
        Column("idempotency_key", String, unique=True),
        Column("request_hash", String),
        *(Column(name, JSON, nullable=False) for name in ("spec", "hardware", "summary", "warnings", "progress")),
        *(Column(name, JSON) for name in ("metrics", "error")),
        *(Column(name, Integer, nullable=False) for name in ("attempts", "lost_attempts")),
        Column("created_at", Float, nullable=False),
        *(Column(name, Float) for name in ("lease_until", "started_at", "finished_at")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "epochs",
        Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        Column("epoch", Integer, primary_key=True),
        Column("metrics", JSON, nullable=False),
    )
    op.create_table(
        "events",
        Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("kind", String, nullable=False),
        Column("data", JSON, nullable=False),
    )
    op.create_table(
        "sweeps",
        Column("number", serial, primary_key=True),
        Column("folder", String, nullable=False),
        Column("due_at", Float, nullable=False, index=True),
        sqlite_autoincrement=True,
    )
