"""Other data as a model's codes, or the reason that it doesn't fit."""

import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from schemas.datasets import Dataset
from schemas.errors import InvalidInput, json_pointer
from schemas.limits import Limits
from schemas.tensors import Array
from services.datasets.files import Source
from services.datasets.images import decode_images, images_in
from services.preprocessing.features import BadCell, Table
from services.preprocessing.inputs import ArrayInputs, CorpusInputs, Inputs, TableInputs, TextInputs
from services.preprocessing.spelling import numbers_among

_KINDS = {"table": "a table", "text": "a text", "images": "images", "array": "arrays"}
_TRAINED_ON = _KINDS | {"text": "a table", "corpus": "a text"}


@contextmanager
def cell_refusals(in_rows: bool = False) -> Iterator[None]:
    """Refuse a missing column or an unreadable cell. `in_rows`, the cell has a place in the request."""
    try:
        yield
    except BadCell as bad:
        if in_rows and bad.row is not None:
            raise InvalidInput(str(bad), json_pointer(bad.row, bad.column)) from None
        raise InvalidInput(str(bad) if bad.row is None else f"in row {bad.row + 1:,}, {bad}") from None


def check_sample_shape(shape: Sequence[int], expected: Sequence[int]) -> None:
    """Samples may be flat, or differ by axes of one; any other shape would put values in the wrong places."""
    significant = [size for size in shape if size != 1]
    if significant not in ([size for size in expected if size != 1], [math.prod(expected)]):
        raise InvalidInput(
            f"each sample has shape {list(shape)}, but the model takes {list(expected)}; "
            f"give a batch, [rows, {', '.join(map(str, expected))}], also for one sample"
        )


def check_indices(dataset: Dataset, vocabulary: int) -> None:
    low, high = dataset.low or 0, dataset.high or 0
    if not dataset.integers or low < 0 or high >= vocabulary:
        kind = "whole numbers" if dataset.integers else "fractions"
        found = f"{kind} from {low:g} to {high:g}" if dataset.kind == "array" else _KINDS[dataset.kind]
        raise InvalidInput(
            f"the embedding takes whole numbers from 0 to {vocabulary - 1}, but {dataset.id} holds {found}"
        )


def wrong_kind(found: str, inputs: Inputs) -> InvalidInput:
    return InvalidInput(
        f"this holds {_KINDS[found]}, but the model was trained on {_TRAINED_ON[inputs.kind]}; send that"
    )


def encode_array(x: Array, inputs: Inputs) -> Array:
    """Samples as codes. For a table they are its columns of numbers, in order."""
    if isinstance(inputs, ArrayInputs):
        shape = inputs.shape
    elif isinstance(inputs, TableInputs) and all(feature.type == "number" for feature in inputs.features):
        shape = [len(inputs.features)]
    else:
        raise InvalidInput("the model reads more than numbers, which a tensor can't hold; send `rows` or a file")
    if not x.ndim:
        raise InvalidInput(f"this is a single number; give a batch, [rows, {', '.join(map(str, shape))}]")
    if len(x):  # an empty list can't show the shape of its samples
        check_sample_shape(x.shape[1:], shape)
    x = x.reshape(len(x), *shape)
    if isinstance(inputs, ArrayInputs):
        return x
    if markers := numbers_among(inputs.missing_values):
        x = np.where(np.isin(x, markers), np.nan, x)
    return x.astype(np.float64, copy=False)


def encode_table(table: Table, inputs: Inputs) -> Array:
    if not isinstance(inputs, TableInputs | TextInputs):
        raise wrong_kind("table", inputs)
    with cell_refusals():
        return inputs.codes(table)


def image_shape(inputs: Inputs) -> list[int]:
    """What images must become for a model. One trained on arrays takes them if those look like images."""
    shape = [1] * (3 - len(inputs.shape)) + inputs.shape
    is_like_an_image = len(inputs.shape) in (2, 3) and shape[0] in (1, 3)
    if not (isinstance(inputs, ArrayInputs) and inputs.scaling and is_like_an_image):
        raise wrong_kind("images", inputs)
    return shape


def image_names(source: Source) -> list[str]:
    with zipfile.ZipFile(source.path("images.zip")) as archive:
        return [file.name for file in images_in(archive)[0]]


def encode_dataset(source: Source, inputs: Inputs, limits: Limits) -> Array:
    """The codes of every row, or of every token of a text."""
    dataset = source.dataset
    if isinstance(inputs, CorpusInputs) and dataset.kind == "text":
        if len(tokens := inputs.vocabulary.encode_corpus(source.text)) < 2:
            raise InvalidInput("the text has only one token, so there is nothing to predict; send a longer one")
        return tokens
    if isinstance(inputs, CorpusInputs) or dataset.kind == "text":
        raise wrong_kind(dataset.kind, inputs)
    if dataset.kind == "table":
        return encode_table(source.table, inputs)
    if dataset.kind == "images" and (shape := image_shape(inputs)) != dataset.shape:
        with zipfile.ZipFile(source.path("images.zip")) as archive:
            return encode_array(decode_images(images_in(archive)[0], shape, limits), inputs)
    return encode_array(source.samples.x, inputs)
