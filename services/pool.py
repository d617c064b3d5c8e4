"""The pool for heavy calculations: replaceable processes with a deadline and a memory cap.

Whatever can crash, run long or grow runs here, since a thread can't be stopped and torch's random state is
process-wide. A process runs one calculation at a time.
"""

import asyncio
import resource
import signal
import sys
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from typing import Any, TypeVar

import psutil
import torch
from pebble import ProcessExpired, ProcessPool

from schemas.errors import Busy, InvalidInput
from schemas.limits import MIB, Limits
from services.formulas.tensors import is_out_of_memory
from services.processes import FORKSERVER, become_child, reuse_freed_memory, usable_cores

T = TypeVar("T")


def _prepare(threads: int, memory_cap: int) -> None:
    become_child()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])  # Pebble ends an overrun with it
    reuse_freed_memory(up_to=128 * MIB)
    torch.set_num_threads(threads)
    if sys.platform == "linux":  # elsewhere this limit doesn't cover mapped memory
        cap = psutil.Process().memory_info().data + memory_cap
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))


class CalculationPool:
    _seconds, _memory = "max_calculation_seconds", "max_calculation_bytes"  # the limits on one task

    def __init__(self, limits: Limits) -> None:
        self._limits, self._in_flight = limits, 0
        self._workers = min(max(usable_cores(), 2), 4)
        self._pool = self._new_pool()

    def _new_pool(self) -> ProcessPool:
        settings = (max(usable_cores() // self._workers, 1), getattr(self._limits, self._memory))
        return ProcessPool(self._workers, initializer=_prepare, initargs=settings, context=FORKSERVER)

    def start(self) -> None:
        """Start the processes, and wait until they answer."""
        self._pool.schedule(int).result()

    def stop(self) -> None:
        self._pool.stop()
        self._pool.join()

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function in the pool. Call this from the event loop only."""
        limits = self._limits
        limits.check("max_waiting_calculations", self._in_flight + 1 - self._workers)
        if not self._pool.active:  # Pebble gives up when an idle process is killed
            broken, self._pool = self._pool, self._new_pool()
            broken.stop()
            await asyncio.to_thread(broken.join)

        self._in_flight += 1
        try:
            return await asyncio.wrap_future(
                self._pool.schedule(function, arguments, timeout=getattr(limits, self._seconds))
            )
        except TimeoutError:
            detail = f"the calculation ran out of seconds; ask for less. {limits.describe(self._seconds)}"
            raise InvalidInput(detail) from None
        except BrokenExecutor:
            raise Busy("the calculation processes are restarting; try again") from None
        except Exception as error:
            # Native code aborts the process when it can't allocate.
            if not (isinstance(error, ProcessExpired) or is_out_of_memory(error)):
                raise
            cause = "ended its process, most likely for lack" if isinstance(error, ProcessExpired) else "ran out"
            detail = f"the calculation {cause} of memory; ask for less. {limits.describe(self._memory)}"
            raise InvalidInput(detail) from None
        finally:
            self._in_flight -= 1


class FilePool(CalculationPool):
    """For work that grows with a file: reading an upload, predicting a dataset, exporting a model."""

    _seconds, _memory = "max_file_seconds", "max_file_memory_bytes"
