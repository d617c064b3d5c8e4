"""Sending files and folders."""

import json
import os
import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from app.cli.client import Client, Failure
from app.cli.options import is_id
from app.cli.terminal import Json, brief, console, say, warn_of

_SMALL_BYTES = 2**20


def is_path(source: str) -> bool:
    """Whether an argument names something on this machine. If not, it names one of the service's datasets."""
    if source and Path(source).exists():
        return True
    if not is_id(source):
        raise Failure(f"there is no file or folder {source!r}")
    return False


def _decoded(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def short_name(path: Path) -> str:
    return _decoded(path.absolute().name)


def _visible_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


@contextmanager
def _zipped(folder: Path, progress: Progress) -> Iterator[BinaryIO]:
    if not (paths := [path for path in _visible_files(folder) if path.is_file()]):
        raise Failure(f"the folder {str(folder)!r} holds no files")
    task = progress.add_task(f"Packing {brief(folder.name)}", total=sum(path.stat().st_size for path in paths))
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:  # images are compressed already
            for path in paths:
                archive.write(path, _decoded(path.relative_to(folder).as_posix()))
                progress.advance(task, archive.filelist[-1].file_size)
        progress.remove_task(task)
        yield file


@contextmanager
def _opened(path: Path, progress: Progress) -> Iterator[BinaryIO]:
    """A file whose size can be told. A folder is zipped, and a pipe is read to its end."""
    with _zipped(path, progress) if path.is_dir() else path.open("rb") as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as whole:
            shutil.copyfileobj(file, whole)
            yield whole


@contextmanager
def as_form(client: Client, files: Sequence[tuple[str, Path]], options: Json | None) -> Iterator[Json]:
    """httpx's arguments for sending each path under its field's name, with a progress bar."""
    client.get("datasets", limit=1)  # find a missing service or key before sending gigabytes
    screen = console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with (
        Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar,
        ExitStack() as stack,
    ):
        parts: list[tuple[str, tuple[str, bytes | BinaryIO]]] = []
        for field, path in files:
            name = _decoded(str(path)) if len(files) > 1 else short_name(path)  # a/1.png and b/1.png must differ
            if len(files) > 1 and path.is_file() and path.stat().st_size < _SMALL_BYTES:
                parts.append((field, (name, path.read_bytes())))  # there may be too many for a bar and a handle each
                continue
            file = stack.enter_context(_opened(path, bar))
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            parts.append((field, (name, bar.wrap_file(file, size, description=f"Sending {brief(name)}"))))
        yield {"files": parts, "data": {"options": json.dumps(options)} if options else None}


def _describe(dataset: Json) -> str:
    if columns := dataset.get("columns"):
        types = ", ".join(f"{count} {name}" for name, count in Counter(c["type"] for c in columns).items())
        return f"{dataset['rows']:,} rows of {len(columns):,} columns ({types})"
    if dataset["kind"] == "text":
        return f"{dataset['characters']:,} characters in {dataset['rows']:,} lines"
    shape = f" of shape {dataset['shape']}" if dataset.get("shape") else ""
    classes = f" in {len(dataset['classes']):,} classes" if dataset.get("classes") else ""
    return f"{dataset['rows']:,} {'images' if dataset['kind'] == 'images' else 'rows'}{shape}{classes}"


def dataset_id(client: Client, source: str, options: Json | None = None, labels: Path | None = None) -> str:
    """Upload a file or folder, or find the dataset that the service has under this name."""
    if not is_path(source):
        if options or labels:
            raise Failure(f"--options and --labels say how to read a file, but there is no file {source!r}")
        try:
            return str(client.get(f"datasets/{source}")["id"])
        except Failure as failure:
            if failure.problem.get("status") == 404:
                failure.add_note(f"Nor is there a file or folder {source!r}.")
            raise
    files = [("file", Path(source)), *([("labels", labels)] if labels else [])]
    with as_form(client, files, options) as form:
        dataset = client.post("datasets", **form)
    say(f"Read {brief(source)} as {dataset['id']}: {_describe(dataset)}")
    warn_of(dataset)
    return str(dataset["id"])
