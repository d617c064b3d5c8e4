"""A stored dataset as a model's codes."""

from dataclasses import replace

import numpy as np

from schemas.datasets import Dataset
from schemas.errors import InvalidInput
from schemas.limits import Limits
from schemas.tensors import Array
from services.datasets.files import Source
from services.preprocessing.encoding import KINDS, Encoded, Encoder
from services.preprocessing.inputs import ArrayInputs, CorpusInputs, Inputs
from services.readers.formats import is_image, opened


def check_indices(dataset: Dataset, vocabulary: int) -> None:
    low, high = dataset.low or 0, dataset.high or 0
    if not dataset.integers or low < 0 or high >= vocabulary:
        kind = "whole numbers" if dataset.integers else "fractions"
        found = f"{kind} from {low:g} to {high:g}" if dataset.kind == "array" else KINDS[dataset.kind]
        raise InvalidInput(
            f"the embedding takes whole numbers from 0 to {vocabulary - 1}, but {dataset.id} holds {found}"
        )


def _images(source: Source, encoder: Encoder) -> Encoded:
    """The stored pixels if they are as the model takes them, and else the original images, decoded anew."""
    shape, manifest = encoder.image_shape(), source.manifest
    assert isinstance(encoder.inputs, ArrayInputs)
    fits = shape == source.dataset.shape and encoder.inputs.white_levels == manifest.white_levels
    if fits and manifest.files:
        return replace(encoder.array(source.samples.x), files=manifest.files)
    assert source.original is not None
    with opened(source.original, manifest.options.encoding, encoder.limits) as found:
        kept = set(manifest.files or ())
        files = [file for file in found.archive.files if (file.name in kept if kept else is_image(file))]
        if fits:
            return replace(encoder.array(source.samples.x), files=[file.name for file in files])
        return encoder.images(files)


def _table(source: Source, encoder: Encoder) -> Encoded:
    """The uploaded file is read again for the model, so that it gives the same answers as if it were sent now."""
    if source.original is None:
        return encoder.table(source.stored_table)
    options = source.manifest.options.model_copy(update=encoder.options.model_dump())
    with opened(source.original, options.encoding, encoder.limits) as found:
        found.check_options(encoder.options)
        rows = replace(encoder, options=options).opened_file(found)
    kept = set(source.manifest.files or ())  # of an archive's texts, the upload may have skipped some
    return rows.take(np.flatnonzero([name in kept for name in rows.files])) if rows.files else rows


def encode_dataset(source: Source, encoder: Encoder) -> Encoded:
    """Every row, or every token of a text."""
    inputs, kind = encoder.inputs, source.dataset.kind
    if isinstance(inputs, CorpusInputs) and kind == "text":
        if len(tokens := inputs.vocabulary.encode_corpus(source.text)) < 2:
            raise InvalidInput("the text has only one token, so there is nothing to predict; send a longer one")
        return Encoded(tokens)
    if isinstance(inputs, CorpusInputs) or kind == "text":
        raise encoder.wrong_kind(kind)
    if kind == "array":
        return encoder.array(source.samples.x)
    try:
        return _images(source, encoder) if kind == "images" else _table(source, encoder)
    except InvalidInput as error:
        error.pointer = error.pointer.removeprefix("/file")  # this request has no such field
        raise


def training_codes(source: Source, inputs: Inputs, limits: Limits) -> Array:
    """The codes of the dataset that these inputs were fitted to, which needs no second reading."""
    if source.dataset.kind == "table":
        return Encoder(inputs, limits).table(source.stored_table, sends_back=False).codes
    return source.samples.x
