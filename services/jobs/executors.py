"""Executors start and stop attempts. What a job's state is, only the database says."""

import multiprocessing
import threading
from collections.abc import Callable
from multiprocessing import connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Protocol

from services.jobs.attempts import Attempt
from services.jobs.worker import run_attempt
from services.processes import FORKSERVER


class Executor(Protocol):
    def start(self, attempt: Attempt, on_exit: Callable[[], None]) -> None: ...

    def started(self) -> dict[Attempt, bool]:
        """The attempts started and not yet stopped, and whether each is still alive."""

    def stop(self, attempt: Attempt) -> None:
        """End an attempt, and return once its device is free."""


class LocalExecutor:
    """A process per attempt, on this machine. Its exit frees the GPU."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._processes: dict[Attempt, BaseProcess] = {}

    def start(self, attempt: Attempt, on_exit: Callable[[], None]) -> None:
        # CUDA refuses a forked process if anything that its parent imported has touched the driver.
        context = FORKSERVER if attempt.device == "cpu" else multiprocessing.get_context("spawn")
        process = context.Process(target=run_attempt, args=(self._data_dir, attempt), name=attempt.job_id)
        process.start()
        self._processes[attempt] = process

        def watch() -> None:
            connection.wait([process.sentinel])
            on_exit()

        threading.Thread(target=watch, daemon=True).start()

    def started(self) -> dict[Attempt, bool]:
        return {attempt: process.is_alive() for attempt, process in self._processes.items()}

    def stop(self, attempt: Attempt) -> None:
        process = self._processes.pop(attempt)
        process.kill()
        process.join()
