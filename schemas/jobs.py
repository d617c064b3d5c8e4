"""Training jobs: their state and history."""

from datetime import datetime
from typing import Literal

from schemas.base import Notice, Reply
from schemas.training import EpochMetrics, JobSpec, JobSummary, Progress

Status = Literal["queued", "running", "paused", "succeeded", "failed", "cancelled"]
ACTIVE: tuple[Status, ...] = ("queued", "running", "paused")


class JobError(Reply):
    code: str
    detail: str


class Job(Reply):
    id: str
    status: Status
    spec: JobSpec
    summary: JobSummary
    warnings: list[Notice]
    progress: Progress
    metrics: EpochMetrics | None
    """Of the kept weights."""
    error: JobError | None
    attempts: int
    """Starts so far."""
    pause_requested: bool
    """The job is still running, but is saving its work in order to pause."""
    checkpoint_step: int | None
    """The update that the job would go on from if it were interrupted now."""
    created_at: datetime
    started_at: datetime | None
    """Of the first attempt."""
    finished_at: datetime | None


class JobMetrics(Reply):
    epochs: list[EpochMetrics]


class StatusChange(Reply):
    status: Status
    attempts: int
    error: JobError | None
