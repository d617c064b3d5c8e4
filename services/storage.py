"""Files of datasets and models, behind fsspec."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import fsspec


class Storage:
    """Files by key. Each is written once, and counts only when the database names it."""

    def __init__(self, url: str) -> None:
        self._files, self._root = fsspec.url_to_fs(url, auto_mkdir=True)

    @contextmanager
    def write(self, key: str) -> Iterator[BinaryIO]:
        """Open a new file, which is on disk when the block ends."""
        with self._files.open(f"{self._root}/{key}", "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())

    def local_path(self, key: str) -> Path:
        """Where a file can be mapped into memory from."""
        return Path(self._root, key)

    def remove(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            for path in self._files.ls(f"{self._root}/{folder}"):  # not `rm`, which reads its path as a glob
                self._files.rm_file(path)
            self._files.rmdir(f"{self._root}/{folder}")
