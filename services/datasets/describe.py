"""Check arrays, and say what they hold."""

import sys
from typing import Any

import numpy as np

from schemas.base import brief
from schemas.datasets import MAX_CLASSES, Contents, Label
from schemas.errors import InvalidInput
from schemas.tensors import Array
from services.readers.cells import LARGEST_NUMBER
from services.readers.samples import Samples, blocks

_MOST_CLASSES_AS_FLOATS = 100
_LONGEST_LABEL = 200


def tidy(samples: Samples) -> Samples:
    """Bring the usual ways of saving the same data to one form: rows of features, and one label per row."""
    x, y = samples.x, samples.y
    if x.dtype.kind in "US":
        raise InvalidInput("`x` holds text, but inputs must be numbers; convert it with .astype(float)", "/file")
    x = x[:, np.newaxis] if x.ndim == 1 else x
    if y is None:
        return Samples(x)
    if len(y) != len(x):
        raise InvalidInput(
            f"there are {len(x):,} samples but {len(y):,} targets; send files of the same split", "/file"
        )
    if y.shape[1:] == (1,):
        y = y[:, 0]
    if y.dtype.kind in "US":
        return Samples(x, *_number_labels(y))
    if y.ndim == 2 and all(np.isin(block, (0, 1)).all() and (block.sum(1) == 1).all() for block in blocks(y)):
        y = y.argmax(1)  # one-hot
    return Samples(x, y)


def _label_text(raw: str | bytes) -> str:
    try:
        text = (raw if isinstance(raw, bytes) else raw.encode()).decode().strip()
    except UnicodeError:
        raise InvalidInput("the labels aren't UTF-8; decode them and save `y` as str", "/file") from None
    if len(text) > _LONGEST_LABEL:
        raise InvalidInput(f"the label {brief(text)} has more than {_LONGEST_LABEL} characters; shorten it", "/file")
    return text


def _number_labels(y: Array) -> tuple[Array, list[str]]:
    """Text labels as positions in their sorted list. Numpy pads each to the longest, so they are read by the block."""
    if y.ndim > 1:
        raise InvalidInput(f"`y` holds text with shape {list(y.shape)}; give one label per row", "/file")
    numbers: dict[str, int] = {}
    parts = []
    for block in blocks(y):
        if y.dtype.kind == "U" and np.ascontiguousarray(block).view(f"{y.dtype.byteorder}u4").max() > sys.maxunicode:
            raise InvalidInput("the labels aren't valid text; save the file again", "/file")
        distinct, positions = np.unique(block, return_inverse=True)
        numbered = [numbers.setdefault(_label_text(raw), len(numbers)) for raw in distinct.tolist()]
        parts.append(np.array(numbered, np.int32)[positions])
        if len(numbers) > MAX_CLASSES:
            raise InvalidInput(f"there are more than {MAX_CLASSES:,} different labels, the limit; merge some", "/file")
    first_seen = np.concatenate(parts)
    if "" in numbers:
        row = (first_seen == numbers[""]).argmax()
        raise InvalidInput(f"row {row} of `y` has an empty label; fill it in or drop the row", "/file")
    texts = sorted(numbers)
    return np.argsort([numbers[text] for text in texts]).astype(np.int32)[first_seen], texts


def _survey(array: Array, name: str) -> tuple[float, float, bool]:
    """The lowest and highest value, and whether all are whole. Refuses those that can't be trained on."""
    low, high, whole, start = np.inf, -np.inf, True, 0
    for block in blocks(array):
        block_low, block_high = float(block.min()), float(block.max())
        if not -LARGEST_NUMBER < block_low <= block_high < LARGEST_NUMBER:
            place = np.unravel_index(np.argmin(np.abs(block) < np.float64(LARGEST_NUMBER)), block.shape)
            detail = f"row {start + place[0]} of `{name}` holds {block[place]}; fill it in or drop the row"
            raise InvalidInput(detail, "/file")
        low, high, start = min(low, block_low), max(high, block_high), start + len(block)
        whole = whole and (block.dtype.kind != "f" or bool((block == np.floor(block)).all()))
    return low, high, whole


def _labels(samples: Samples) -> tuple[list[Label] | None, bool]:
    """The distinct targets if they could be classes, and whether they look like classes."""
    if samples.y is None or samples.label_texts:
        return list(samples.label_texts or []) or None, True
    y, whole = samples.y, _survey(samples.y, "y")[2]
    if y.ndim > 1 or len(distinct := np.unique(y)) > (MAX_CLASSES if whole else 2):
        return None, False
    if y.dtype.kind != "f":
        return list(distinct.tolist()), True
    # Labels are often saved as 0.0, 1.0, ...; prices and ages are whole too, but don't count up from 0 or 1.
    counts_up = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    labels: list[Label] = [int(label) if whole and abs(label) < 2**53 else label for label in map(float, distinct)]
    return labels, len(labels) == 2 or (counts_up and len(labels) <= _MOST_CLASSES_AS_FLOATS)


def describe_targets(samples: Samples) -> dict[str, Any]:
    """The fields of `Contents` that are about the targets."""
    labels, are_classes = _labels(samples)
    shape = None if samples.y is None else list(samples.y.shape[1:])
    return {"target_shape": shape, "classes" if are_classes else "possible_classes": labels}


def describe(samples: Samples) -> Contents:
    """Describe tidy samples."""
    x = samples.x
    low, high, integers = _survey(x, "x")
    inputs = {"shape": list(x.shape[1:]), "dtype": x.dtype.name, "low": low, "high": high, "integers": integers}
    return Contents(kind="array", rows=len(x), **inputs | describe_targets(samples))
