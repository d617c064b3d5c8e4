"""What jobs run on."""

from typing import Literal

from schemas.base import Reply


class Device(Reply):
    """A machine's CPU, or one GPU. What the executor can't tell is null."""

    id: str
    """What a job's `device` calls it; on a cluster, after the id of its Ray node."""
    kind: Literal["cpu", "cuda"]
    host: str
    name: str | None = None
    cores: int | None = None
    total_memory_bytes: int | None = None
    free_memory_bytes: int | None = None
    jobs: list[str] = []  # noqa: RUF012 (pydantic copies it)
    """The ids of the jobs that run on it now."""


class Devices(Reply):
    items: list[Device]
    next: None = None
    """Always null: the list is whole."""
