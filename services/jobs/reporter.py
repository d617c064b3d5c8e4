"""An attempt's side of the training loop: it renews the lease, stores the loop's news, and keeps its checkpoints."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import ParamSpec, Self, TypeVar

from sqlalchemy.exc import InternalError, OperationalError

from schemas.base import Notice
from schemas.errors import Unavailable
from schemas.training import EpochMetrics, Progress
from services.jobs.attempts import Attempt, News, Superseded
from services.jobs.checkpoint_files import UnreadableCheckpoint, load_checkpoint, save_checkpoint
from services.jobs.records import job_folder
from services.jobs.stores import Stores
from services.training.checkpoints import Checkpoint
from services.training.loop import REPORT_SECONDS, Observer

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

OUTAGES = (Unavailable, OperationalError, InternalError)  # the last is a session that the server ended
_OUTAGE_SECONDS = 600


def patiently(function: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
    """Call a function until the database or the storage that it needs is back, for a while."""
    started, warned = time.monotonic(), False
    while True:
        try:
            return function(*arguments, **named)
        except OUTAGES as error:
            if time.monotonic() - started > _OUTAGE_SECONDS:
                raise
            if not warned:
                log.warning("training waits for an outage to pass: %s", error)
            warned = True
        time.sleep(1)


def leave(stores: Stores, attempt: Attempt) -> None:
    """Have whatever a superseded attempt has written removed, once its process is gone."""
    stores.sweeper.mark(job_folder(attempt.job_id), delay=1)


class Stopped(Exception):
    """The attempt was asked to stop, and its work is saved."""


class Reporter(Observer):
    """News is stored from a thread, so that training waits for the database only at a checkpoint."""

    def __init__(self, stores: Stores, attempt: Attempt, checkpoint_key: str | None, checkpoint_seconds: float) -> None:
        self._stores, self._attempts, self._storage, self._attempt = stores, stores.attempts, stores.storage, attempt
        self._checkpoint_key, self._checkpoint_seconds = checkpoint_key, checkpoint_seconds
        self._checkpoint_numbers, self._checkpoint_due = count(1), 0.0
        self._epochs: deque[EpochMetrics] = deque()
        self._progress: Progress | None = None
        self._stored_progress: Progress | None = None
        self._has_trained = self._should_stop = False
        self._reporting, self._done = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_reporting, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._done.set()
        self._thread.join()
        self._report()

    def on_progress(self, progress: Progress) -> None:
        self._progress = progress

    def on_epoch(self, metrics: EpochMetrics) -> None:
        self._epochs.append(metrics)

    def last_checkpoint(self) -> Checkpoint | None:
        try:
            key = self._checkpoint_key
            return load_checkpoint(patiently(self._storage.local_path, key)) if key else None
        except UnreadableCheckpoint as error:
            log.warning("%s can't read %s: %s", self._attempt.job_id, key, error)
            detail = "the last checkpoint was gone, damaged or in another format, so training started over"
            patiently(self._attempts.warn, self._attempt, Notice(code="checkpoint_unreadable", detail=detail))
            return None
        finally:
            self._checkpoint_due = time.monotonic() + self._checkpoint_seconds

    def wants_checkpoint(self) -> bool:
        self._has_trained = True
        return self._should_stop or time.monotonic() > self._checkpoint_due

    def on_checkpoint(self, checkpoint: Checkpoint) -> None:
        folder = job_folder(self._attempt.job_id)
        key = f"{folder}/checkpoint-{self._attempt.number}-{next(self._checkpoint_numbers)}.safetensors"
        # Listed before the fenced write: if that goes through, none of these is a later attempt's.
        older = patiently(self._storage.keys_in, folder)
        patiently(self._save, checkpoint, key)
        self._report(key)
        for old in older:
            patiently(self._storage.remove_file, old)
        self._checkpoint_due = time.monotonic() + self._checkpoint_seconds
        if self._should_stop:
            raise Stopped

    def _save(self, checkpoint: Checkpoint, key: str) -> None:
        with self._storage.write_path(key) as path:
            save_checkpoint(checkpoint, path)

    def _report(self, checkpoint_key: str | None = None) -> None:
        with self._reporting:
            epochs, progress = [self._epochs.popleft() for _ in range(len(self._epochs))], self._progress
            news = News(
                epochs, progress if checkpoint_key or progress is not self._stored_progress else None, checkpoint_key
            )
            self._should_stop = patiently(self._attempts.report, self._attempt, news)
            self._stored_progress = progress

    def _keep_reporting(self) -> None:
        try:
            while not self._done.wait(REPORT_SECONDS):
                self._report()
                if self._should_stop and not self._has_trained:  # nothing to save, and getting ready can take minutes
                    patiently(self._attempts.release, self._attempt, lost=False)
                    raise Superseded
        except Superseded:
            try:
                leave(self._stores, self._attempt)
            finally:
                os._exit(0)
        except Exception:  # without its lease the attempt is lost, and the dispatcher starts another
            log.exception("%s could not report", self._attempt.job_id)
            os._exit(1)
