"""Files of datasets, checkpoints and models: in a folder, or in an object store behind fsspec."""

import errno
import hashlib
import os
import shutil
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import fsspec

from schemas.errors import Unavailable
from schemas.limits import MIB

_SPARE_BYTES = 16 * MIB  # for the database, which can't so much as delete a job on a disk that is quite full
_IN_USE_SECONDS = 60  # a path that was handed out this recently may not have been opened yet


class Storage(ABC):
    """Files by key, `folder/name`. Each is written once, and counts only when the database names it."""

    @abstractmethod
    def write_path(self, key: str) -> AbstractContextManager[Path]:
        """Give a path to make a new file at. It is stored durably when the block ends, or not at all."""

    @contextmanager
    def write(self, key: str) -> Iterator[BinaryIO]:
        with self.write_path(key) as path, path.open("wb") as file:
            yield file

    @abstractmethod
    def local_path(self, key: str) -> Path:
        """Where a file can be mapped into memory from. If the key is unknown, nothing is there."""

    @abstractmethod
    def keys_in(self, folder: str) -> list[str]: ...

    @abstractmethod
    def remove_file(self, key: str) -> None: ...

    @abstractmethod
    def remove(self, folder: str) -> None: ...


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class FolderStorage(Storage):
    def __init__(self, root: Path) -> None:
        self._root = root

    @contextmanager
    def write_path(self, key: str) -> Iterator[Path]:
        path = self.local_path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield path
            for written in (Path(key), *Path(key).parents):  # a file's name is its folder's to keep
                _sync(self._root / written)
            self._check_room()
        except BaseException:
            try:
                self._check_room()  # libraries each have their own way to say that the disk is full
            finally:
                path.unlink(missing_ok=True)
            raise

    def _check_room(self) -> None:
        if shutil.disk_usage(self._root).free < _SPARE_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def local_path(self, key: str) -> Path:
        return self._root / key

    def keys_in(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError):
            return [f"{folder}/{path.name}" for path in (self._root / folder).iterdir()]
        return []

    def remove_file(self, key: str) -> None:
        self.local_path(key).unlink(missing_ok=True)

    def remove(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._root / folder)


class _Cache(FolderStorage):
    """Copies of remote files, which a machine's processes share. The folders used longest ago make way."""

    def __init__(self, root: Path, capacity: int) -> None:
        super().__init__(root)
        self._capacity = capacity

    @contextmanager
    def write_path(self, key: str) -> Iterator[Path]:
        with super().write_path(f"{key}.{uuid.uuid4().hex}") as partial:
            yield partial
        partial.replace(self.local_path(key))

    def make_room(self, size: int) -> None:
        folders = []
        for folder, _, names in os.walk(self._root):
            with suppress(FileNotFoundError):  # another process got there first
                if files := [Path(folder, name).stat() for name in names]:
                    folders.append((max(f.st_mtime for f in files), sum(f.st_size for f in files), folder))
        excess = size + sum(taken for _, taken, _ in folders) - self._capacity
        for used, taken, folder in sorted(folders):
            if excess > 0 and time.time() - used > _IN_USE_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)  # whoever has mapped a file keeps it
                excess -= taken


class ObjectStorage(Storage):
    def __init__(self, url: str, cache_dir: Path, cache_bytes: int) -> None:
        self._files, root = fsspec.url_to_fs(url, use_listings_cache=False)
        self._root = root.rstrip("/")
        self._cache = _Cache(cache_dir / hashlib.sha256(url.encode()).hexdigest()[:16], cache_bytes)

    @contextmanager
    def _reaching(self) -> Iterator[Any]:
        try:
            yield self._files
        except Exception as error:
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:  # this machine's disk
                raise
            detail = f"the object store failed ({type(error).__name__}); check MODELMATH_STORAGE_URL, or try again"
            raise Unavailable(detail) from error

    @contextmanager
    def write_path(self, key: str) -> Iterator[Path]:
        with self._cache.write_path(key) as path:
            yield path
            with self._reaching() as files:
                files.put_file(str(path), f"{self._root}/{key}")
        self._cache.make_room(0)

    def local_path(self, key: str) -> Path:
        path = self._cache.local_path(key)
        try:
            os.utime(path)
        except FileNotFoundError:
            with self._reaching() as files, suppress(FileNotFoundError):
                self._cache.make_room(files.size(f"{self._root}/{key}"))
                with self._cache.write_path(key) as partial:
                    files.get_file(f"{self._root}/{key}", str(partial))
        return path

    def keys_in(self, folder: str) -> list[str]:
        with self._reaching() as files, suppress(FileNotFoundError):
            return [path.removeprefix(f"{self._root}/") for path in files.ls(f"{self._root}/{folder}")]
        return []

    def remove_file(self, key: str) -> None:
        self._cache.remove_file(key)
        with self._reaching() as files, suppress(FileNotFoundError):
            files.rm_file(f"{self._root}/{key}")

    def remove(self, folder: str) -> None:
        self._cache.remove(folder)
        for key in self.keys_in(folder):
            self.remove_file(key)
        bucket, _, prefix = f"{self._root}/{folder}/".partition("/")
        with self._reaching() as files, suppress(PermissionError):  # a killed writer's parts, which no listing shows
            for upload in files.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=prefix).get("Uploads", []):
                with suppress(FileNotFoundError):
                    files.abort_mpu(bucket, upload["Key"], upload["UploadId"])


def open_storage(url: str | None, data_dir: Path, cache_bytes: int) -> Storage:
    if url and url.startswith("s3://"):
        return ObjectStorage(url, data_dir / "cache", cache_bytes)
    return FolderStorage(Path(url.removeprefix("file://")) if url else data_dir)
