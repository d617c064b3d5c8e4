"""Executors start and stop attempts. What a job's state is, only the database says."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from schemas.devices import Device
from services.jobs.attempts import Attempt, Lease


class Executor(Protocol):
    def check(self, device: str) -> None:
        """Refuse a job's `device` if there is no such thing."""

    def devices(self) -> list[Device]:
        """Every device, without its jobs. An id here is a lease's `place`."""

    def started(self) -> set[Attempt]:
        """The attempts that may have a process."""

    def lost(self, leases: Mapping[Attempt, Lease]) -> set[Attempt]:
        """Those of these attempts whose process is known to be gone."""

    def awaited(self, queue: Sequence[Attempt]) -> set[Attempt]:
        """The attempts that may be started before they hold their job."""

    def start(self, queue: Sequence[Attempt], on_exit: Callable[[], None]) -> None:
        """Start what there is room for."""

    def stop(self, attempt: Attempt) -> None:
        """End an attempt's process, if it has one."""

    def close(self) -> None:
        """The service is stopping."""
