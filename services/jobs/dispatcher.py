"""The thread that keeps an executor in step with the database."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from services.jobs.attempts import Attempt, Attempts, Superseded
from services.jobs.executors import Executor

log = logging.getLogger(__name__)

_TICK_SECONDS = 1.0
_GRACE_SECONDS = 5.0


class Dispatcher:
    def __init__(self, attempts: Attempts, executor: Executor, gpus: Sequence[str]) -> None:
        self._attempts, self._executor, self._gpus = attempts, executor, gpus
        self._wake, self._stopping = threading.Event(), False
        self._last_tick = self._patient_until = time.time()
        self._thread = threading.Thread(target=self._run, name="dispatcher", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Look at the queue now rather than at the next tick."""
        self._wake.set()

    def stop(self) -> None:
        """Stop every attempt, and queue its job for the next start of the service."""
        self._stopping = True
        self.wake()
        self._thread.join()
        for attempt in self._executor.started():
            self._executor.stop(attempt)
            self._requeue(attempt, lost=False)

    def _run(self) -> None:
        while not self._stopping:
            try:
                self.tick()
            except Exception:  # a full disk or a locked database may pass; leases recover what was dropped
                log.exception("the dispatcher could not do its round")
            self._wake.wait(_TICK_SECONDS)
            self._wake.clear()

    def tick(self) -> None:
        """Requeue lost attempts, stop those that hold no job, and start what the free devices can take."""
        started = self._executor.started()  # before the leases: one that has exited by now has written its end
        leases = self._attempts.leases()
        now = time.time()
        if now - self._last_tick > _GRACE_SECONDS:  # the machine slept, and its workers with it
            self._patient_until = now + _GRACE_SECONDS
        self._last_tick = now
        for attempt, until in list(leases.items()):
            if not started.get(attempt, True) or now > max(until, self._patient_until):
                self._requeue(attempt, lost=True)
                del leases[attempt]
        for attempt in started.keys() - leases.keys():
            self._executor.stop(attempt)

        busy = {attempt.device for attempt in leases}
        while not busy >= {"cpu", *self._gpus} and (claimed := self._attempts.claim(self._gpus, busy)):
            self._executor.start(claimed, on_exit=self.wake)
            busy.add(claimed.device)

    def _requeue(self, attempt: Attempt, lost: bool) -> None:
        with suppress(Superseded):
            self._attempts.requeue(attempt, lost)
