"""Image files as arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")  # some others run programs to be read


def open_image(file: IO[bytes] | Path, shape: Sequence[int] | None = None) -> Image.Image:
    """Read the header. A JPEG much larger than `shape` will be decoded at a fraction of its size."""
    image = Image.open(file, formats=FORMATS)
    if shape:
        image.draft(None, (2 * max(shape[1:]),) * 2)
    return image


def read_image(file: IO[bytes] | Path, shape: Sequence[int]) -> NDArray[Any]:
    """An image as bytes of this [channels, height, width]: upright, on white where transparent, stretched to fit."""
    channels, height, width = shape
    with open_image(file, shape) as opened:
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I"):  # 16 bits, which Pillow would clip to 8
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F" and np.asarray(image).max() <= 1:
        image = image.point(lambda value: value * 255)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB").resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)
