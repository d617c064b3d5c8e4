"""Temporary files that other processes can open by name, and that don't pile up when their owner is killed.

The owner holds a lock on each, which the system frees when it dies.
"""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_PREFIX = "modelmath-scratch-"
_NEW_SECONDS = 5  # one this young may not be locked yet


@contextmanager
def _locked(path: str | Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def scratch_file() -> Iterator[IO[bytes]]:
    with tempfile.NamedTemporaryFile(prefix=_PREFIX) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder, _locked(folder):
        yield Path(folder)


def clear_abandoned_scratch() -> None:
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # in use, or just removed
            found = path.lstat()
            if found.st_uid == os.geteuid() and time.time() - found.st_mtime > _NEW_SECONDS:
                with _locked(path):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
