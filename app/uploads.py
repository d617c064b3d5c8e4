"""Requests that carry files. The files go to disk, and are read in the file pool."""

import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile

from app.routes import LIGHT_BODY_BYTES, bounded
from app.runtime import runtime_of
from app.wire import parse
from schemas.base import brief, suggest
from schemas.datasets import UploadOptions
from schemas.errors import InvalidInput, at, json_pointer
from schemas.limits import MIB, Limits
from services.readers.archives import File
from services.scratch import scratch_folder


@dataclass(frozen=True)
class Form:
    files: dict[str, list[File]]
    options: UploadOptions


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/")


def describe_form(**files: dict[str, Any]) -> dict[str, Any]:
    """A form with `options` and these files, as an entry of an OpenAPI request body's `content`."""
    options = {"type": "string", "description": "JSON: how to read the file, as in UploadOptions.", "examples": ["{}"]}
    schema = {"type": "object", "required": ["file"], "properties": files | {"options": options}}
    return {"multipart/form-data": {"schema": schema}}


def _spool(form: FormData, most_files: Mapping[str, int], folder: Path, limits: Limits) -> Form:
    files: dict[str, list[File]] = {name: [] for name in most_files}
    options, fields = UploadOptions(), [*most_files, "options"]
    for number, (name, value) in enumerate(form.multi_items()):
        if name not in fields:
            raise InvalidInput(f"unknown field {brief(name)}. {suggest(name, fields)}", json_pointer(name[:100]))
        if value == "":  # how a browser sends a field that was left empty
            continue
        if name == "options":
            with at("options"):
                text = value.file.read(8 * LIGHT_BODY_BYTES) if isinstance(value, UploadFile) else value.encode()
                options = parse(text, UploadOptions, limits)
            continue
        if not isinstance(value, UploadFile):
            raise InvalidInput(
                f"this must be a file, not the text {brief(value)}; in curl, -F {name}=@path", f"/{name}"
            )
        if len(files[name]) == most_files[name]:
            raise InvalidInput(f"this takes at most {most_files[name]:,}; put several images in a zip", f"/{name}")
        files[name].append(File.at(path := folder / str(number), value.filename or "upload"))
        with path.open("wb") as file, value.file:
            shutil.copyfileobj(value.file, file, MIB)
    return Form(files, options)


@asynccontextmanager
async def receive_form(request: Request, **most_files: int) -> AsyncIterator[Form]:
    """Take in `options`, and up to so many files in each of these fields. They last as long as the block."""
    runtime = runtime_of(request)
    runtime.file_pool.check_room()
    with scratch_folder() as folder:
        async with bounded(request, "max_upload_bytes").form(max_files=1008, max_fields=8) as received:
            form = await run_in_threadpool(_spool, received, most_files, folder, runtime.context.limits)
        if not any(form.files.get(name) for name in ("file", "files")):
            raise InvalidInput("`file` is required, as multipart form data; in curl, -F file=@path", "/file")
        yield form


def describe_file(description: str) -> dict[str, Any]:
    return {"type": "string", "format": "binary", "description": description}
