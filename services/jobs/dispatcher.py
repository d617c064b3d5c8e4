"""Keeping an executor in step with the database."""

import logging
import time
from contextlib import suppress

from services.jobs.attempts import Attempts, Superseded
from services.jobs.executors import Executor
from services.jobs.rounds import Rounds

log = logging.getLogger(__name__)

_GRACE_SECONDS = 5.0


class Dispatcher(Rounds):
    def __init__(self, attempts: Attempts, executor: Executor) -> None:
        super().__init__("dispatcher", self.tick)
        self._attempts, self._executor = attempts, executor
        self._last_tick = self._patient_until = 0.0

    def tick(self) -> None:
        """Requeue lost attempts, stop those that hold no job, and start what the free devices can take."""
        executor = self._executor
        started = executor.started()  # before the board, which then knows of them all
        board = self._attempts.board()
        expired = {attempt for attempt, lease in board.leases.items() if lease.expired}
        excused = expired if self._is_patient() else set()

        if lost := executor.lost(board.leases) | (expired - excused):
            for attempt in lost:
                executor.stop(attempt)  # first: a frozen process may hold the database's lock
            for attempt in lost:
                with suppress(Superseded):  # it ended well after the board was read, or another replica was first
                    self._attempts.release(attempt, lost=True)
                    log.warning("attempt %d of %s was lost", attempt.number, attempt.job_id)
            board = self._attempts.board()
        for attempt in started - board.leases.keys() - executor.awaited(board.queue):
            executor.stop(attempt)
        if not excused - lost:  # for the same reason, write nothing until those are settled
            executor.start(board.queue, on_exit=self.wake)

    def _is_patient(self) -> bool:
        """After a gap in the rounds, the machine has slept or the database was away: workers get time to renew."""
        now = time.time()  # unlike the monotonic clock, this one counts sleep
        if now - self._last_tick > _GRACE_SECONDS:
            self._patient_until = now + _GRACE_SECONDS
        self._last_tick = now
        return now < self._patient_until
