"""One image file as an array."""

import re
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import BITSPERSAMPLE, COMPRESSION, PLANAR_CONFIGURATION, TiffImageFile

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")  # some others run programs to be read

# The value that stands for white in images of more than 8 bits, for "integer" and for "float" images.
WhiteLevels = Mapping[str, float]

_NO_DATA = 1e30  # maps mark a missing pixel with the largest float, or with NaN
_USUAL_WHITES = (255, 1023, 4095, 16_383, 65_535)


def open_image(file: IO[bytes], shape: Sequence[int] | None = None) -> Image.Image:
    """Read the header. A JPEG much larger than `shape` will be decoded at a fraction of its size."""
    image = Image.open(file, formats=FORMATS)
    if isinstance(image, TiffImageFile):
        _check_tiff(image)
    if shape:
        image.draft(None, (2 * max(shape[1:]),) * 2)
    return image


def _has_16_bit_colour(image: Image.Image) -> bool:
    return any(re.search("RGB[AX]?;16[BLN]", str(tile.args)) for tile in getattr(image, "tile", ()))


def _check_tiff(image: TiffImageFile) -> None:
    """Refuse the forms that Pillow reads wrongly, without an error."""
    tags = image.tag_v2
    if max(tags.get(BITSPERSAMPLE, [1])) > 8:
        is_planar = tags.get(PLANAR_CONFIGURATION) == 2 and len(image.getbands()) > 1
        if is_planar or (image.mode in ("I", "F") and tags.prefix == b"MM" and tags.get(COMPRESSION, 1) != 1):
            raise ValueError("a TIFF of over 8 bits can't be planar, or both big-endian and compressed")


def depth_of(image: Image.Image) -> str | None:
    """The kind of an image whose values don't fit in a byte, which is None for any other."""
    return "float" if image.mode == "F" else "integer" if image.mode[0] == "I" or _has_16_bit_colour(image) else None


def white_level(depth: str, largest: float) -> float:
    """The top of the usual range that values up to `largest` come from.

    >>> white_level("float", 0.7), white_level("integer", 200), white_level("integer", 3000)
    (1, 255, 4095)
    """
    return next((white for white in (1,) * (depth == "float") + _USUAL_WHITES if largest <= white), largest)


def deep_values(file: IO[bytes]) -> NDArray[np.float32]:
    """[height, width] or [height, width, bands], upright and with all their bits."""
    with open_image(file) as image:
        is_colour = _has_16_bit_colour(image)
        values = np.asarray(ImageOps.exif_transpose(image), np.float32)
    if not is_colour:
        return np.where(np.abs(values) < _NO_DATA, values, 0)
    file.seek(0)
    with open_image(file) as image:  # Pillow keeps each value's high byte; told the other byte order, it keeps the low
        image.tile = [tile._replace(args=_other_byte_order(tile.args)) for tile in image.tile]  # type: ignore[attr-defined]
        return 256 * values + np.asarray(ImageOps.exif_transpose(image), np.float32)


def largest_value(file: IO[bytes]) -> float:
    return float(np.abs(np.atleast_3d(deep_values(file))[..., :3]).max())


def _scaled(values: NDArray[np.float32], white: float) -> NDArray[np.float32]:
    scaled = np.atleast_3d(values)[..., :3] * np.float32(255 / white)
    if values.shape[2:] == (4,):
        opacity = values[..., 3:] / 65_535
        scaled = scaled * opacity + 255 * (1 - opacity)
    return scaled


def _other_byte_order(arguments: Any) -> Any:
    if not isinstance(arguments, str):
        return (_other_byte_order(arguments[0]), *arguments[1:])
    return arguments[:-1] + ("L" if arguments.endswith("B") else "B")


def _resized(values: NDArray[np.float32], shape: Sequence[int]) -> NDArray[np.float32]:
    channels, height, width = shape
    if values.shape[2] > channels:
        values = values @ np.array([[0.299], [0.587], [0.114]], np.float32)
    planes = map(Image.fromarray, np.moveaxis(values, 2, 0))
    resized = [np.asarray(plane.resize((width, height), Image.Resampling.BILINEAR)) for plane in planes]
    return np.broadcast_to(np.stack(resized), shape)


def read_image(file: IO[bytes], shape: Sequence[int], whites: WhiteLevels) -> NDArray[Any]:
    """An image as [channels, height, width], from 0 to 255: upright, on white where transparent, stretched to fit.

    One whose depth has a white level keeps its precision, as floats.
    """
    channels, height, width = shape
    with open_image(file, shape) as opened:
        image = None if (depth := depth_of(opened) or "") in whites else ImageOps.exif_transpose(opened)
    if image is None:
        file.seek(0)
        return _resized(_scaled(deep_values(file), whites[depth]), shape)
    if image.mode.startswith("I"):  # the model met no such image, so it is taken to use all 16 bits
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F" and np.asarray(image).max() <= 1:
        image = image.point(lambda value: value * 255)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB").resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)
