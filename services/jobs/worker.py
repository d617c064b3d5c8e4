"""The function that a training process runs. It does the I/O around the training loop."""

import errno
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from schemas.errors import NotFound, Unavailable
from schemas.jobs import JobError
from schemas.limits import GIB
from services.formulas.tensors import is_out_of_memory
from services.jobs.attempts import Assignment, Attempt, Superseded
from services.jobs.records import job_folder
from services.jobs.reporter import OUTAGES, Reporter, Stopped, leave, patiently
from services.jobs.stores import StoreOptions, Stores
from services.logs import set_up_logs
from services.processes import cap_memory, reuse_freed_memory, usable_memory, volunteer_for_oom_killer
from services.storage import Storage
from services.training.fit import choose_hardware, fit
from services.training.loop import Diverged

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workplace:
    """The settings that travel to a training process."""

    data_dir: Path
    options: StoreOptions
    checkpoint_seconds: float
    max_memory_bytes: int | None

    def open_stores(self) -> Stores:
        return Stores(self.data_dir, self.options)


def settle_hardware(assignment: Assignment, device: str, cores: int) -> dict[str, Any]:
    """Precision and threads change the result, so they stay as they were on the same kind of device."""
    before = assignment.hardware
    if before and (before["device"] == "cpu") == (device == "cpu"):
        return before | {"device": device}
    return choose_hardware(assignment.spec, assignment.summary, device, cores)


def _save(storage: Storage, key: str, content: bytes) -> None:
    with storage.write(key) as file:
        file.write(content)


def _train(workplace: Workplace, stores: Stores, attempt: Attempt, device: str, cores: int) -> None:
    assignment = patiently(stores.attempts.assignment, attempt.job_id)
    with Reporter(stores, attempt, assignment.checkpoint_key, workplace.checkpoint_seconds) as reporter:
        hardware = settle_hardware(assignment, device, cores)
        patiently(stores.attempts.settle, attempt, hardware)
        spec = assignment.spec.model_copy(update=hardware)

        sources = patiently(stores.datasets.sources, spec)
        for source in filter(None, sources):
            patiently(source.fetch)
        model, metrics = fit(spec, *sources, reporter)
        key = f"{job_folder(attempt.job_id)}/model-{attempt.number}.safetensors"
        patiently(_save, stores.storage, key, model.to_bytes())
    patiently(stores.attempts.succeed, attempt, metrics.epoch, key)


def _explain(error: Exception, attempt: Attempt, device: str) -> JobError:
    code = getattr(error, "errno", None)
    if isinstance(error, Diverged):
        return JobError(code="diverged", detail=str(error))
    if is_out_of_memory(error) or code == errno.ENOMEM:
        setting = ", or raise MODELMATH_MAX_JOB_MEMORY_BYTES" if device == "cpu" else ""
        detail = f"{device} ran out of memory; lower `batch_size` or shrink the network{setting}"
        return JobError(code="out_of_memory", detail=detail)
    if code in (errno.ENOSPC, errno.EDQUOT):
        return JobError(code="out_of_disk", detail="the disk is full; delete old jobs or datasets, and train again")
    if isinstance(error, NotFound):
        return JobError(code="dataset_missing", detail=error.detail)
    log.error("%s failed", attempt.job_id, exc_info=error)
    if isinstance(error, Unavailable):
        return JobError(code="storage_unavailable", detail=error.detail)
    reason = "the database was away for too long" if isinstance(error, OUTAGES) else str(error).partition("\n")[0][:300]
    return JobError(code="training_error", detail=f"{reason}. The service's log has the details")


def run_attempt(workplace: Workplace, stores: Stores, attempt: Attempt, device: str, cores: int) -> None:
    """Train a job until it ends or is stopped. A failure here would repeat, so it is stored rather than retried."""
    set_up_logs()
    volunteer_for_oom_killer()
    reuse_freed_memory(up_to=GIB)
    torch.set_flush_denormal(True)  # vanishing gradients would otherwise take the CPU's slow path
    # CUDA maps far more than it uses, so a cap on mappings doesn't suit it.
    cap = (workplace.max_memory_bytes or usable_memory() * 9 // 10) if device == "cpu" else None
    try:
        try:
            with cap_memory(cap):
                _train(workplace, stores, attempt, device, cores)
        except Stopped:
            patiently(stores.attempts.release, attempt, lost=False)
        except Superseded:
            raise
        except Exception as error:
            patiently(stores.attempts.fail, attempt, _explain(error, attempt, device))
    except Superseded:
        leave(stores, attempt)
