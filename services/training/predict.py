"""Using a trained model: predicting and generating."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from schemas.base import Notice
from schemas.datasets import Split, UploadOptions
from schemas.errors import InvalidInput
from schemas.limits import Limits
from schemas.predictions import GenerateReply, GenerateRequest, PredictOptions, PredictReply, PredictRequest
from schemas.tensors import Array
from services.datasets.encoding import check_indices, encode_dataset
from services.datasets.files import Source
from services.formulas.tensors import are_indices, check_values
from services.networks.build import vocabulary_size
from services.preprocessing import generation
from services.preprocessing.answers import answer, check_top_k
from services.preprocessing.encoding import Encoded, Encoder
from services.preprocessing.inputs import CorpusInputs
from services.preprocessing.tokens import UNKNOWN
from services.readers.archives import File
from services.training.model import TrainedModel


@contextmanager
def within(field: str) -> Iterator[None]:
    """Place a refusal under this field of the request, unless it points at an option."""
    try:
        yield
    except InvalidInput as error:
        if not error.pointer.startswith(("/include", "/options", "/split", "/top_k")):
            error.pointer = f"/{field}{error.pointer}"
        raise


def check_samples(model: TrainedModel, x: Array) -> None:
    """Refuse the values of an array that the network can't take."""
    if vocabulary := vocabulary_size(model.card.plan):
        check_values(x, are_indices(x, vocabulary), f"the embedding takes whole numbers from 0 to {vocabulary - 1}")
    if x.dtype.kind == "f":
        has_missing_cells = model.card.inputs.kind == "table"  # which NaN stands for
        usable = ~np.isinf(x) if has_missing_cells else np.isfinite(x)
        check_values(x, usable, "the model takes only finite numbers; fill it in")


def check_dataset(model: TrainedModel, source: Source) -> None:
    if source.dataset.kind == "array" and (vocabulary := vocabulary_size(model.card.plan)):
        check_indices(source.dataset, vocabulary)


def encode_request(model: TrainedModel, request: PredictRequest, encoder: Encoder) -> Encoded:
    """The samples that the request itself holds."""
    if request.rows is not None:
        return encoder.rows(request.rows)
    assert request.input is not None
    encoded = encoder.array(request.input)
    check_samples(model, request.input)
    return encoded


def rows_of_split(source: Source, split: Split) -> Array:
    if split not in (splits := source.dataset.splits or {}):
        way_out = f"choose from {', '.join(splits)}" if splits else "leave `split` out"
        raise InvalidInput(f"{source.dataset.id} has no folder for {split}; {way_out}", "/split")
    return source.rows_of(split)


def page(options: PredictOptions) -> slice:
    return slice(options.offset, options.limit and options.offset + options.limit)


def _encoder(model: TrainedModel, request: PredictOptions, options: UploadOptions, limits: Limits) -> Encoder:
    if isinstance(model.card.inputs, CorpusInputs):
        raise InvalidInput("this is a language model, which predicts no rows; use /generate")
    check_top_k(model.card.outputs, request.top_k)
    return Encoder(model.card.inputs, limits, options, request.include)


def _check_size(model: TrainedModel, rows: int, options: PredictOptions, limits: Limits) -> None:
    classes = len(model.card.outputs.classes or [])
    kept = classes if options.top_k is None else 2 * min(options.top_k, classes)
    if (numbers := rows * (kept + math.prod(model.card.outputs.shape))) > limits.max_numbers:
        fewer = "keep each row's likeliest classes with `top_k`, or " * (kept > 2)
        raise InvalidInput(
            f"the reply would have {numbers:,} numbers; {fewer}take some of the rows with `offset` and `limit`. "
            + limits.describe("max_numbers")
        )


def _predict(model: TrainedModel, rows: Encoded, options: PredictOptions, limits: Limits) -> PredictReply:
    rows = rows.take(page(options)) if options.offset or options.limit else rows
    _check_size(model, len(rows.codes), options, limits)
    return PredictReply(**answer(model.card.inputs, model.card.outputs, model.outputs, rows, options.top_k))


def predict(model: TrainedModel, request: PredictRequest, source: Source | None, limits: Limits) -> PredictReply:
    """Predict the samples that a request holds, or the dataset `source` that it names."""
    encoder = _encoder(model, request, request.options, limits)
    with within("dataset" if source else "input" if request.rows is None else "rows"):
        if source is None:
            return _predict(model, encode_request(model, request, encoder), request, limits)
        chosen = rows_of_split(source, request.split) if request.split else None
        _check_size(
            model, len(range(source.dataset.rows if chosen is None else len(chosen))[page(request)]), request, limits
        )
        rows = encode_dataset(source, encoder)
        check_dataset(model, source)
        return _predict(model, rows if chosen is None else rows.take(chosen), request, limits)


def predict_files(
    model: TrainedModel, files: Sequence[File], request: PredictOptions, options: UploadOptions, limits: Limits
) -> PredictReply:
    """Predict the rows or images of these files, in order."""
    rows = _encoder(model, request, options, limits).files(files)
    with within("file"):
        if model.card.inputs.kind != "text":
            check_samples(model, rows.codes)
        return _predict(model, rows, request, limits)


def generate(model: TrainedModel, request: GenerateRequest) -> GenerateReply:
    if not isinstance(inputs := model.card.inputs, CorpusInputs):
        raise InvalidInput("only a language model generates text; use /predict, or train on a text file")
    warnings = []
    if unknown := int((inputs.vocabulary.encode_corpus(request.prompt) == UNKNOWN).sum()):
        detail = f"{unknown:,} tokens of the prompt are not in the model's vocabulary, and tell it nothing"
        warnings.append(Notice(code="unknown_tokens", detail=detail))
    completion = generation.generate(model.network, inputs.vocabulary, **dict(request))
    return GenerateReply(text=request.prompt + completion, completion=completion, warnings=warnings)
