"""Child processes, for calculations and for training."""

import ctypes
import gc
import multiprocessing
import os
import resource
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing import forkserver, resource_tracker
from pathlib import Path

import joblib
import psutil

FORKSERVER = multiprocessing.get_context("forkserver")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_PR_SET_THP_DISABLE = 41  # from Linux's prctl.h


def start_forkserver(modules: Sequence[str]) -> None:
    """Start the process that children are forked from. It imports torch once, so that each child starts at once."""
    # Our package names are common ones: children get this process's import path, without the working directory
    # that `python -c` would put first.
    os.environ["PYTHONSAFEPATH"] = "1"
    os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")  # fewer page faults on large tensors
    FORKSERVER.set_forkserver_preload(list(modules))
    # A supervisor signals the whole tree, but it is for the service to stop its workers. They inherit this mask.
    resource_tracker.ensure_running()  # first, since starting it clears the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    forkserver.ensure_running()
    signal.pthread_sigmask(signal.SIG_SETMASK, before)


def become_child() -> None:
    """Leave Ctrl-C to the service, and end when it ends, however that happens."""
    gc.freeze()  # searching all of torch for cycles takes a tenth of a second, and copies the pages that we share
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def reuse_freed_memory(up_to: int) -> None:
    """Stop glibc from returning each large tensor to the system, only to fault its pages in again a moment later."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for threshold in (min(up_to // 4, 2**25), up_to // 4):  # older versions refuse one above 32 MiB
            mallopt(_M_MMAP_THRESHOLD, threshold)
        mallopt(_M_TRIM_THRESHOLD, up_to)


def avoid_huge_pages() -> None:
    """They suit a loop over the same tensors. For one pass over new buffers, clearing them costs more than it saves."""
    if prctl := getattr(ctypes.CDLL(None), "prctl", None):
        prctl(_PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))


@cache
def usable_cores() -> int:
    """Physical cores, within a container's quota."""
    allowed: int = joblib.cpu_count()
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


@cache
def usable_memory() -> int:
    """Bytes of memory, within a container's quota."""
    total: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # no container, or "max"
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def limit_memory(more: int) -> None:
    """Make an allocation fail, before the system runs short, once this many more bytes are in use."""
    if sys.platform == "linux":  # elsewhere this limit doesn't cover mapped memory
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        cap = psutil.Process().memory_info().data + more
        resource.setrlimit(resource.RLIMIT_DATA, (cap if soft == resource.RLIM_INFINITY else min(cap, soft), hard))


@contextmanager
def cap_memory(more: int | None) -> Iterator[None]:
    """Limit memory for the length of a block."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if more:
        limit_memory(more)
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def volunteer_for_oom_killer() -> None:
    """If Linux must kill a process for memory, let it be this one rather than the service."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def name_process(name: str) -> None:
    """Set what `top` calls this process, on Linux."""
    with suppress(OSError):
        Path("/proc/self/comm").write_text(name)
