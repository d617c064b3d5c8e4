"""Many image files as one array."""

import math
import os
import tempfile
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from schemas.base import Notice, listed
from schemas.errors import InvalidInput
from schemas.limits import Limits
from services.readers.archives import Archive, File
from services.readers.formats import is_image
from services.readers.pixels import WhiteLevels, depth_of, largest_value, open_image, read_image, white_level

T = TypeVar("T")

_FORMATS = "not JPEG, PNG, BMP, GIF, TIFF, WebP or AVIF, of up to 16 bits or of grey 32-bit floats"
_LONGEST_SIDE = 64
_THREADS, _FILES_PER_TASK = min(os.cpu_count() or 1, 8), 64
_MOST_NAMED_IN_A_SENTENCE, _MOST_NAMED = 20, 1000


class _Header(NamedTuple):
    height: int
    width: int
    bands: int
    is_grey: bool
    depth: str | None


class Images(NamedTuple):
    pixels: NDArray[Any]  # [images, channels, height, width]
    rows: list[int]  # the position of each among the files; those that were skipped as broken are absent
    whites: WhiteLevels
    warnings: list[Notice]


def images_in(archive: Archive, used: Sequence[File] = ()) -> tuple[list[File], list[Notice]]:
    """The images in the archive's order, and notices, as of the files that are neither images nor otherwise `used`."""
    others = [file.name for file in archive.files if not is_image(file) and file not in used]
    notice = Notice(code="skipped_files", detail=f"skipped as no image: {listed(others)} ({len(others):,} in all)")
    return list(filter(is_image, archive.files)), archive.warnings + [notice] * bool(others)


@dataclass
class _Files:
    """Reads each file, and notes those that are broken rather than stopping at the first."""

    files: Sequence[File]
    broken: dict[int, str] = field(default_factory=dict)

    @property
    def sound(self) -> list[int]:
        return [row for row in range(len(self.files)) if row not in self.broken]

    def attempt(self, row: int, read: Callable[[IO[bytes]], T]) -> T | None:
        try:
            with self.files[row].open() as stream:
                return read(stream)
        except MemoryError:
            raise
        except Exception as error:  # each decoder has errors of its own
            is_unknown = isinstance(error, UnidentifiedImageError)
            self.broken[row] = _FORMATS if is_unknown else str(error)[:150]
            return None

    def refusal(self) -> InvalidInput:
        names = [repr(self.files[row].name[-200:]) for row in sorted(self.broken)[:_MOST_NAMED]]
        reasons = [self.broken[row] for row in sorted(self.broken)]
        each = [f"the image {name} can't be read ({reason})" for name, reason in zip(names, reasons, strict=False)]
        way_out = "remove {}, or set `skip_broken` to true" if self.sound else "send sound ones"
        if len(each) == 1:
            return InvalidInput(f"{each[0]}; {way_out.format('it')}", "/file")
        shown = ", ".join(names[:_MOST_NAMED_IN_A_SENTENCE]) + ", ..." * (len(names) > _MOST_NAMED_IN_A_SENTENCE)
        error = InvalidInput(f"{len(self.broken):,} images can't be read: {shown}; {way_out.format('them')}", "/file")
        error.others = tuple(InvalidInput(detail, "/file") for detail in each)
        return error

    def warnings(self) -> list[Notice]:
        names = ", ".join(repr(self.files[row].name[-200:]) for row in sorted(self.broken)[:_MOST_NAMED_IN_A_SENTENCE])
        detail = f"skipped as broken: {names} ({len(self.broken):,} in all)"
        return [Notice(code="skipped_images", detail=detail)] if self.broken else []


def _headers(files: _Files, shape: Sequence[int], limits: Limits) -> dict[int, _Header]:
    """Refuses the images that would be too much to decode."""

    def read(stream: IO[bytes]) -> _Header:
        with open_image(stream, shape) as image:
            is_grey = Image.getmodebase(image.mode) == "L" and image.mode != "P"
            return _Header(image.height, image.width, len(image.getbands()), is_grey, depth_of(image))

    headers, decoded = {}, 0
    for row in range(len(files.files)):
        if header := files.attempt(row, read):
            headers[row] = header
            limits.check("max_dataset_bytes", decoded := decoded + math.prod(header[:3]))
    if not headers:
        raise files.refusal()
    return headers


def _usual_shape(headers: Sequence[_Header], size: Sequence[int] | None) -> list[int]:
    """One channel if all are grey, and the median size, shrunk to the longest side that trains quickly."""
    median = np.median([header[:2] for header in headers], axis=0)
    usual = [max(round(side), 1) for side in median * min(_LONGEST_SIDE / median.max(), 1)]
    return [1 if all(header.is_grey for header in headers) else 3, *(size or usual)]


def _white_levels(files: _Files, headers: dict[int, _Header]) -> WhiteLevels:
    """One level for all the images of a depth, so that a dark one stays darker than a bright one."""
    largest: dict[str, float] = {}
    for row, header in headers.items():
        if header.depth:
            found = files.attempt(row, largest_value)
            largest[header.depth] = max(largest.get(header.depth, 0), found or 0)
    return {depth: white_level(depth, value) for depth, value in largest.items()}


def _decode(files: _Files, shape: Sequence[int], whites: WhiteLevels, skip_broken: bool, limits: Limits) -> Images:
    rows, dtype = files.sound, np.dtype(np.float32 if whites else np.uint8)
    limits.check("max_dataset_bytes", len(rows) * math.prod(shape) * dtype.itemsize)
    with tempfile.TemporaryFile() as scratch:
        pixels = np.memmap(scratch, dtype, "w+", shape=(max(len(rows), 1), *shape))

    def fill(start: int) -> None:
        for place, row in enumerate(rows[start : start + _FILES_PER_TASK], start):
            if (image := files.attempt(row, lambda stream: read_image(stream, shape, whites))) is not None:
                pixels[place] = image

    with ThreadPoolExecutor(_THREADS) as threads:
        list(threads.map(fill, range(0, len(rows), _FILES_PER_TASK)))
    if files.broken and not (skip_broken and files.sound):
        raise files.refusal()
    for place, old in enumerate(old for old, row in enumerate(rows) if row not in files.broken):
        if place != old:
            pixels[place] = pixels[old]
    return Images(pixels[: len(files.sound)], files.sound, whites, files.warnings())


def decode_images(
    images: Sequence[File], shape: Sequence[int], whites: WhiteLevels, skip_broken: bool, limits: Limits
) -> Images:
    """Images as a model takes them."""
    with warnings.catch_warnings(action="ignore"):  # Pillow warns of large images and odd metadata
        headers = _headers(files := _Files(images), shape, limits)
        decoded = _decode(files, shape, whites, skip_broken, limits)
    unknown = (at for at, row in enumerate(decoded.rows) if headers[row].depth not in (None, *whites))
    if lost := [images[decoded.rows[at]].name for at in unknown if np.ptp(decoded.pixels[at]) <= 1]:
        detail = f"the model was trained on images of another bit depth, and sees these as blank: {listed(lost)}"
        decoded.warnings.append(Notice(code="blank_images", detail=detail))
    return decoded


def decode_new_images(images: Sequence[File], size: Sequence[int] | None, skip_broken: bool, limits: Limits) -> Images:
    """Images in the shape and the range that suit them."""
    with warnings.catch_warnings(action="ignore"):
        headers = _headers(files := _Files(images), [3, *(size or [_LONGEST_SIDE] * 2)], limits)
        shape = _usual_shape(list(headers.values()), size)
        decoded = _decode(files, shape, _white_levels(files, headers), skip_broken, limits)
    if not any(image.any() for image in decoded.pixels):  # Pillow keeps only the high byte of some forms
        detail = "every image is black; if they have 16 bits, save them as grey or RGB PNG files"
        decoded.warnings.append(Notice(code="blank_images", detail=detail))
    return decoded
