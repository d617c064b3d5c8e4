"""Chores that a thread repeats."""

import logging
import threading
from collections.abc import Callable
from typing import Self

log = logging.getLogger(__name__)

_STOP_SECONDS = 5.0


class Rounds:
    """For as long as its block lasts, do a chore every so many seconds, and when woken."""

    def __init__(self, name: str, chore: Callable[[], object], seconds: float = 1.0) -> None:
        self._chore, self._seconds, self._wake, self._stopping = chore, seconds, threading.Event(), False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._stopping = True
        self.wake()
        self._thread.join(_STOP_SECONDS)  # it may be waiting for a server that is gone

    def wake(self) -> None:
        self._wake.set()

    def _run(self) -> None:
        failing = False
        while not self._stopping:
            try:
                self._chore()
                failing = False
            except Exception:  # a full disk or a server's outage may pass
                if not failing:
                    log.exception("the %s could not do its round, and keeps trying", self._thread.name)
                failing = True
            self._wake.wait(self._seconds)
            self._wake.clear()
