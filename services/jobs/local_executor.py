"""A process per attempt, on this machine. Its exit frees the GPU."""

import multiprocessing
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing import connection
from multiprocessing.process import BaseProcess

from schemas.devices import Device
from services.jobs.attempts import Attempt, Attempts, Lease, Superseded
from services.jobs.presence import Presence
from services.jobs.worker import Workplace, run_attempt
from services.processes import FORKSERVER, become_child, name_process, usable_cores
from services.training.devices import candidates, describe_devices


def _run_as_child(workplace: Workplace, attempt: Attempt) -> None:
    become_child()
    name_process("modelmath-job")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the service asks for a checkpoint before it stops us
    run_attempt(workplace, workplace.open_stores(), attempt, attempt.device, usable_cores())


class LocalExecutor:
    def __init__(self, attempts: Attempts, workplace: Workplace, gpus: Sequence[str], shutdown_seconds: float) -> None:
        self._attempts, self._workplace, self._gpus = attempts, workplace, gpus
        self._shutdown_seconds = shutdown_seconds
        self._presence = Presence(workplace.data_dir)
        self._processes: dict[Attempt, BaseProcess] = {}

    def check(self, device: str) -> None:
        candidates(device, self._gpus)

    def devices(self) -> list[Device]:
        return describe_devices(self._gpus)

    def started(self) -> set[Attempt]:
        return set(self._processes)

    def lost(self, leases: Mapping[Attempt, Lease]) -> set[Attempt]:
        dead = self._presence.dead()  # a service's workers end with it
        for name in dead - {lease.owner for lease in leases.values()}:
            self._presence.forget(name)
        alive = {attempt for attempt, process in self._processes.items() if process.is_alive()}
        return {attempt for attempt, lease in leases.items() if lease.owner in {*dead, self._presence.name}} - alive

    def awaited(self, queue: Sequence[Attempt]) -> set[Attempt]:
        return set()

    def start(self, queue: Sequence[Attempt], on_exit: Callable[[], None]) -> None:
        while queue and not (busy := {attempt.device for attempt in self._processes}) >= {"cpu", *self._gpus}:
            attempt = self._attempts.claim(self._presence.name, self._gpus, busy, self._presence.is_neighbour)
            if attempt is None:
                return
            self._spawn(attempt, on_exit)

    def _spawn(self, attempt: Attempt, on_exit: Callable[[], None]) -> None:
        # CUDA refuses a forked process if anything that its parent imported has touched the driver.
        context = FORKSERVER if attempt.device == "cpu" else multiprocessing.get_context("spawn")
        process = context.Process(target=_run_as_child, args=(self._workplace, attempt), name=attempt.job_id)
        process.start()
        self._processes[attempt] = process

        def watch() -> None:
            connection.wait([process.sentinel])
            on_exit()

        threading.Thread(target=watch, daemon=True).start()

    def stop(self, attempt: Attempt) -> None:
        if process := self._processes.pop(attempt, None):
            process.kill()
            process.join()

    def close(self) -> None:
        """Have every attempt save its work, and queue its job for the next start of the service."""
        attempts, deadline = self.started(), time.monotonic() + self._shutdown_seconds
        try:
            for attempt in attempts:
                with suppress(Superseded):
                    self._attempts.ask_to_stop(attempt)
            for process in self._processes.values():
                process.join(max(deadline - time.monotonic(), 0))
        finally:
            for attempt in attempts:
                self.stop(attempt)
            self._presence.close()
        for attempt in attempts:
            with suppress(Superseded):
                self._attempts.release(attempt, lost=False)
