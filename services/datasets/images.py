"""Zips of images. A zip is read where it is, and never unpacked to disk."""

import io
import math
import re
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import IO

import numpy as np
from PIL import Image, UnidentifiedImageError

from schemas.base import Notice, listed
from schemas.datasets import MAX_CLASSES, Contents, UploadOptions
from schemas.errors import InvalidInput
from schemas.limits import Limits
from schemas.tensors import Array
from services.datasets.samples import Samples
from services.datasets.texts import find_encoding
from services.preprocessing.images import open_image, read_image
from services.processes import usable_cores

_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".jpe", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".heic"}
_SUFFIXES |= {".heif", ".pbm", ".pgm", ".ppm"}
_SPLIT_NAME = re.compile(r"(?i)(?<![a-z])(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval|pred)(set|data)?(?![a-z])")
_LONGEST_SIDE = 64
_UTF8_NAME = 0x800


@dataclass(frozen=True)
class ImageFile:
    name: str
    open: Callable[[], IO[bytes]]


def has_image_name(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _SUFFIXES


def visible_files(archive: zipfile.ZipFile) -> list[ImageFile]:
    """The files that a person put in a zip, without what their system added."""
    entries = [entry for entry in archive.infolist() if entry.filename and not entry.is_dir()]
    # Without the flag, a name is in the encoding of the machine that made the zip.
    raw = {e: e.filename.encode("cp437") for e in entries if not e.flag_bits & _UTF8_NAME and not e.filename.isascii()}
    encoding = find_encoding(io.BytesIO(b"\n".join(raw.values()))) if raw else "ascii"
    files = []
    for entry in entries:
        name = (raw[entry].decode(encoding, "replace") if entry in raw else entry.filename).replace("\\", "/")
        parts = [part for part in PurePosixPath(name).parts if part != ".."]
        if parts and not any(
            part.startswith((".", "__MACOSX")) or part.lower() in ("thumbs.db", "desktop.ini") for part in parts
        ):
            files.append(ImageFile(name, partial(archive.open, entry)))
    return files


@contextmanager
def _opened(file: ImageFile) -> Iterator[IO[bytes]]:
    try:
        with file.open() as stream:
            yield stream
    except MemoryError:
        raise
    except Exception as error:  # each decoder has errors of its own
        reason = (
            "not JPEG, PNG, BMP, GIF, TIFF, WebP or AVIF" if isinstance(error, UnidentifiedImageError) else str(error)
        )
        raise InvalidInput(
            f"the image {file.name[-200:]!r} can't be read ({reason[:150]}); remove it", "/file"
        ) from None


def _headers(files: Sequence[ImageFile], shape: Sequence[int], limits: Limits) -> tuple[Array, bool]:
    """Each image's height and width, and whether all are grey. Refuses those that would be too much to decode."""
    sizes, is_grey, decoded = [], True, 0
    for file in files:
        with _opened(file) as stream, open_image(stream, shape) as image:
            sizes.append((image.height, image.width))
            is_grey = is_grey and Image.getmodebase(image.mode) == "L" and image.mode != "P"
        decoded += image.height * image.width * len(image.getbands())
        limits.check("max_dataset_bytes", decoded)
    return np.array(sizes), is_grey


def _usual_size(sizes: Array) -> list[int]:
    """The median size, shrunk to the longest side that trains quickly."""
    median = np.median(sizes, axis=0)
    return [max(round(side), 1) for side in median * min(_LONGEST_SIDE / median.max(), 1)]


def _decode(files: Sequence[ImageFile], shape: Sequence[int], limits: Limits) -> Array:
    limits.check("max_dataset_bytes", len(files) * math.prod(shape))
    with tempfile.TemporaryFile() as scratch:
        pixels = np.memmap(scratch, np.uint8, "w+", shape=(len(files), *shape))

    def fill(rows: range) -> None:
        for row in rows:
            with _opened(files[row]) as stream:
                pixels[row] = read_image(stream, shape)

    parts = (range(start, min(start + 64, len(files))) for start in range(0, len(files), 64))
    with ThreadPoolExecutor(min(usable_cores(), 8)) as threads:
        list(threads.map(fill, parts))
    return pixels


def decode_images(files: Sequence[ImageFile], shape: Sequence[int], limits: Limits) -> Array:
    """[images, channels, height, width]."""
    with warnings.catch_warnings(action="ignore"):
        _headers(files, shape, limits)
        return _decode(files, shape, limits)


def images_in(archive: zipfile.ZipFile) -> tuple[list[ImageFile], list[Notice]]:
    """The images in the zip's order, and a notice of any other files."""
    files = visible_files(archive)
    others = [file.name for file in files if not has_image_name(file.name)]
    if len(others) == len(files):
        detail = f"the zip holds no images, only {listed(others)}; zip a folder of images per class, or send one table"
        raise InvalidInput(detail, "/file")
    notice = Notice(code="skipped_files", detail=f"skipped as no image: {listed(others)} ({len(others):,} in all)")
    return [file for file in files if has_image_name(file.name)], [notice] if others else []


def _labels(names: Sequence[str]) -> tuple[list[str] | None, list[Notice]]:
    """Each image's class: its first folder that the others don't all share."""
    folders = [[part.strip() for part in PurePosixPath(name).parts[:-1]] for name in names]
    notices: list[Notice] = []
    while all(folders):
        first = {path[0] for path in folders}
        are_splits = all(map(_SPLIT_NAME.search, first)) and any(len(path) > 1 for path in folders)
        if len(first) > 1 and not are_splits:
            return [path[0] for path in folders], notices
        if len(first) > 1:
            detail = f"the folders {listed(sorted(first))} were merged; to validate on one, upload it by itself"
            notices = [Notice(code="merged_splits", detail=detail)]
        folders = [path[1:] for path in folders]
    if any(folders):
        stray = names[folders.index([])]
        detail = f"the image {stray[-200:]!r} is in no class's folder, while others are; move it, or upload it apart"
        raise InvalidInput(detail, "/file")
    return None, notices


def read_images(archive: zipfile.ZipFile, options: UploadOptions, limits: Limits) -> tuple[Contents, Samples]:
    files, skipped = images_in(archive)
    labels, notices = _labels([file.name for file in files])
    classes = sorted(set(labels or []))
    if len(classes) > MAX_CLASSES:
        raise InvalidInput(f"there are {len(classes):,} folders, and the limit is {MAX_CLASSES:,} classes", "/file")

    size = [options.image_size] * 2 if isinstance(options.image_size, int) else options.image_size
    with warnings.catch_warnings(action="ignore"):  # Pillow warns of large images and odd metadata
        sizes, is_grey = _headers(files, [3, *(size or [_LONGEST_SIDE] * 2)], limits)
        shape = [1 if is_grey else 3, *(size or _usual_size(sizes))]
        pixels = _decode(files, shape, limits)
    contents = Contents(
        kind="images",
        rows=len(files),
        shape=shape,
        dtype="uint8",
        target_shape=[] if labels else None,
        classes=list(classes) or None,
        skipped_rows=len(visible_files(archive)) - len(files),
        options=options.model_copy(update={"image_size": shape[1:]}),
        warnings=skipped + notices,
    )
    return contents, Samples(pixels, np.searchsorted(classes, labels) if labels else None, classes or None)
