"""The function that a training process runs. It does the I/O around the training loop."""

import errno
import logging
import os
import signal
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path

from schemas.jobs import JobError
from schemas.limits import GIB
from schemas.training import EpochMetrics, Progress
from services.formulas.tensors import is_out_of_memory
from services.jobs.attempts import Attempt, Attempts, Superseded
from services.jobs.records import job_folder
from services.jobs.stores import Stores
from services.processes import become_child, reuse_freed_memory, usable_cores
from services.training.fit import choose_hardware, fit
from services.training.loop import REPORT_SECONDS, Diverged, Observer

log = logging.getLogger(__name__)


class _Reporter(Observer):
    """Renews the lease and stores the loop's news from its own thread, so that training never waits for the disk."""

    def __init__(self, attempts: Attempts, attempt: Attempt) -> None:
        self._attempts, self._attempt = attempts, attempt
        self._epochs: deque[EpochMetrics] = deque()
        self._progress: Progress | None = None
        self._stored_progress: Progress | None = None
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._keep_reporting, daemon=True)

    def on_progress(self, progress: Progress) -> None:
        self._progress = progress

    def on_epoch(self, metrics: EpochMetrics) -> None:
        self._epochs.append(metrics)

    def __enter__(self) -> "_Reporter":
        self._thread.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._done.set()
        self._thread.join()
        self._report()

    def _report(self) -> None:
        epochs, progress = [self._epochs.popleft() for _ in range(len(self._epochs))], self._progress
        self._attempts.report(self._attempt, epochs, None if progress is self._stored_progress else progress)
        self._stored_progress = progress

    def _keep_reporting(self) -> None:
        try:
            while not self._done.wait(REPORT_SECONDS):
                self._report()
        except Superseded:
            os._exit(0)
        except Exception:  # without its lease the attempt is lost, and the dispatcher starts another
            log.exception("%s could not report", self._attempt.job_id)
            os._exit(1)


def _train(stores: Stores, attempt: Attempt) -> None:
    with _Reporter(stores.attempts, attempt) as reporter:
        spec = stores.jobs.get(attempt.job_id).spec
        dataset = stores.datasets.get(spec.dataset)
        hardware = choose_hardware(spec, dataset, attempt.device, usable_cores())
        stores.attempts.settle(attempt, hardware)
        spec = spec.model_copy(update=hardware)

        validation = None
        if isinstance(spec.validation, str):
            validation = stores.datasets.samples(stores.datasets.get(spec.validation))
        model, metrics = fit(spec, dataset, stores.datasets.samples(dataset), validation, reporter)
        key = f"{job_folder(attempt.job_id)}/model-{attempt.number}.safetensors"
        with stores.storage.write(key) as file:
            file.write(model.to_bytes())
    stores.attempts.succeed(attempt, metrics, key)


def _explain(error: Exception, attempt: Attempt) -> JobError:
    if isinstance(error, Diverged):
        return JobError(code="diverged", detail=str(error))
    if is_out_of_memory(error):
        detail = f"{attempt.device} ran out of memory; lower `batch_size` or shrink the network"
        return JobError(code="out_of_memory", detail=detail)
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return JobError(code="out_of_disk", detail="the disk is full; delete old jobs or datasets, and train again")
    log.error("%s failed", attempt.job_id, exc_info=error)
    reason = str(error).partition("\n")[0][:300]
    return JobError(code="training_error", detail=f"{reason}. The service's log has the details")


def run_attempt(data_dir: Path, attempt: Attempt) -> None:
    """Train a job to its end. A failure here would repeat, so it is stored rather than retried."""
    become_child()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the service stops us, and queues the job again
    reuse_freed_memory(up_to=GIB)
    stores = Stores(data_dir)
    with suppress(Superseded):
        try:
            _train(stores, attempt)
        except Superseded:
            raise
        except Exception as error:
            stores.attempts.fail(attempt, _explain(error, attempt))
