"""The pool for heavy calculations: replaceable processes with a deadline and a memory cap.

Whatever can crash, run long or grow runs here, since a thread can't be stopped and torch's random state is
process-wide. A process runs one calculation at a time.
"""

import asyncio
import signal
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from typing import Any, TypeVar

import torch
from pebble import ProcessExpired, ProcessPool

from schemas.errors import Busy, InvalidInput
from schemas.limits import MIB, Limits
from services.formulas.tensors import is_out_of_memory
from services.logs import set_up_logs
from services.processes import (
    FORKSERVER,
    avoid_huge_pages,
    become_child,
    limit_memory,
    reuse_freed_memory,
    usable_cores,
    volunteer_for_oom_killer,
)

T = TypeVar("T")


def _prepare(threads: int, memory_cap: int) -> None:
    become_child()
    # Pebble ends an overrun with SIGTERM. Its own handler is Python, which can't interrupt one long call to torch.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    set_up_logs()
    reuse_freed_memory(up_to=256 * MIB)
    avoid_huge_pages()
    torch.set_num_threads(threads)
    volunteer_for_oom_killer()
    limit_memory(memory_cap)


class CalculationPool:
    _seconds, _memory = "max_calculation_seconds", "max_calculation_bytes"  # the limits on one task

    def __init__(self, limits: Limits) -> None:
        self.size = min(max(usable_cores(), 2), 4)
        self.stopped = {"time": 0, "memory": 0, "abandoned": 0}
        self._limits, self._in_flight = limits, 0
        self._turns = asyncio.Semaphore(self.size)  # Pebble starts whatever it was given, even once cancelled
        self._pool = self._new_pool()

    @property
    def running(self) -> int:
        return min(self._in_flight, self.size)

    @property
    def waiting(self) -> int:
        return self._in_flight - self.running

    def _new_pool(self) -> ProcessPool:
        settings = (max(usable_cores() // self.size, 1), getattr(self._limits, self._memory))
        return ProcessPool(self.size, initializer=_prepare, initargs=settings, context=FORKSERVER)

    def start(self) -> None:
        """Start the processes, and wait until they answer."""
        self._pool.schedule(int).result()

    def stop(self) -> None:
        self._pool.stop()
        self._pool.join()

    def check_room(self) -> None:
        """Refuse one more task if too many are waiting."""
        self._limits.check("max_waiting_calculations", self._in_flight + 1 - self.size)

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function in the pool, from the event loop. Cancelled, it leaves the queue or ends its process."""
        self.check_room()
        self._in_flight += 1
        try:
            async with self._turns:
                return await self._call(function, arguments)
        except asyncio.CancelledError:
            self.stopped["abandoned"] += 1
            raise
        finally:
            self._in_flight -= 1

    async def _call(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        limits = self._limits
        if not self._pool.active:  # Pebble gives up when an idle process is killed
            broken, self._pool = self._pool, self._new_pool()
            broken.stop()
            await asyncio.to_thread(broken.join)
        try:
            return await asyncio.wrap_future(
                self._pool.schedule(function, arguments, timeout=getattr(limits, self._seconds))
            )
        except TimeoutError:
            self.stopped["time"] += 1
            detail = f"the calculation ran out of seconds; ask for less. {limits.describe(self._seconds)}"
            raise InvalidInput(detail) from None
        except BrokenExecutor:
            raise Busy("the calculation processes are restarting; try again") from None
        except Exception as error:
            # Native code aborts the process when it can't allocate.
            if not (isinstance(error, ProcessExpired) or is_out_of_memory(error)):
                raise
            self.stopped["memory"] += 1
            cause = "ended its process, most likely for lack" if isinstance(error, ProcessExpired) else "ran out"
            detail = f"the calculation {cause} of memory; ask for less. {limits.describe(self._memory)}"
            raise InvalidInput(detail) from None


class FilePool(CalculationPool):
    """For work that grows with a file: reading an upload, predicting a dataset, exporting a model."""

    _seconds, _memory = "max_file_seconds", "max_file_memory_bytes"
