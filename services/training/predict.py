"""Using a trained model: predicting, scoring and generating."""

import math
import zipfile
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from schemas.base import Notice, brief, listed
from schemas.datasets import UploadOptions
from schemas.errors import InvalidInput, at
from schemas.limits import Limits
from schemas.predictions import EvaluateReply, GenerateReply, GenerateRequest, PredictReply, PredictRequest
from schemas.tensors import Array
from services.datasets import encoding
from services.datasets.files import Source
from services.datasets.images import ImageFile, decode_images, images_in
from services.datasets.samples import Samples
from services.datasets.targets import read_targets
from services.datasets.uploads import Upload, find_format, read_upload
from services.formulas.tensors import are_indices, check_values
from services.networks.build import vocabulary_size
from services.preprocessing import generation
from services.preprocessing.features import Feature
from services.preprocessing.inputs import CorpusInputs, Inputs, TableInputs, TextInputs
from services.preprocessing.tokens import UNKNOWN
from services.training.judging import RowJudge, TextJudge
from services.training.model import CPU, TrainedModel
from services.training.scores import confusion_matrix


def _row_inputs(model: TrainedModel) -> Inputs:
    if isinstance(model.card.inputs, CorpusInputs):
        raise InvalidInput("this is a language model, which predicts no rows; use /generate")
    return model.card.inputs


def _array_codes(model: TrainedModel, x: Array) -> Array:
    codes = encoding.encode_array(x, model.card.inputs)
    if vocabulary := vocabulary_size(model.card.plan):
        check_values(x, are_indices(x, vocabulary), f"the embedding takes whole numbers from 0 to {vocabulary - 1}")
    usable = ~np.isinf(x) if model.card.inputs.kind == "table" else np.isfinite(x)  # in a table, NaN is a missing cell
    check_values(x, usable, "the model takes only finite numbers; fill it in")
    return codes


def _dataset_codes(model: TrainedModel, source: Source, limits: Limits) -> Array:
    codes = encoding.encode_dataset(source, model.card.inputs, limits)
    if source.dataset.kind == "array" and (vocabulary := vocabulary_size(model.card.plan)):
        encoding.check_indices(source.dataset, vocabulary)
    return codes


def _finite(outputs: torch.Tensor) -> torch.Tensor:
    if (broken := ~outputs.isfinite().flatten(1).all(1)).any():
        row = int(broken.nonzero()[0])
        raise InvalidInput(f"row {row} is so far outside the training data that the network overflows; check its units")
    return outputs


def _check_size(model: TrainedModel, rows: int, limits: Limits) -> None:
    outputs = model.card.outputs
    limits.check("max_numbers", rows * (len(outputs.classes or []) + math.prod(outputs.shape)))


def _unseen_warnings(inputs: Inputs, codes: Array) -> list[Notice]:
    if not isinstance(inputs, TableInputs) or not (counts := inputs.count_unseen(codes)):
        return []
    total = sum(counts.values())
    detail = f"categories that training never met tell the model nothing: in {listed(counts)} ({total:,} in all)"
    return [Notice(code="unseen_categories", detail=detail)]


def _predict(
    model: TrainedModel, codes: Array, limits: Limits, files: list[str] | None = None, warnings: Sequence[Notice] = ()
) -> PredictReply:
    _check_size(model, len(codes), limits)
    values, classes = model.card.outputs.decode(_finite(model.outputs(codes))).numpy(), model.card.outputs.classes
    reply = partial(PredictReply, files=files, warnings=[*warnings, *_unseen_warnings(model.card.inputs, codes)])
    if classes is None:
        return reply(predictions=values)
    return reply(predictions=[classes[i] for i in values.argmax(1).tolist()], classes=classes, probabilities=values)


def predict_inputs(model: TrainedModel, request: PredictRequest, limits: Limits) -> PredictReply:
    """Predict the samples that the request itself holds."""
    inputs = _row_inputs(model)
    if request.rows is None:
        assert request.input is not None
        with at("input"):
            return _predict(model, _array_codes(model, request.input), limits)
    with at("rows"), encoding.cell_refusals(in_rows=True):
        if not isinstance(inputs, TableInputs | TextInputs):
            raise InvalidInput(f"this model was trained on {inputs.kind}, with no column names; send `input` or files")
        return _predict(model, inputs.codes_of_rows(request.rows), limits)


def predict_dataset(model: TrainedModel, source: Source, limits: Limits) -> PredictReply:
    _row_inputs(model)
    _check_size(model, source.dataset.rows, limits)
    codes = _dataset_codes(model, source, limits)
    return _predict(model, codes, limits, encoding.image_names(source) if source.dataset.kind == "images" else None)


def _file_codes(
    model: TrainedModel, upload: Upload, options: UploadOptions, limits: Limits
) -> tuple[Array, list[str], list[Notice]]:
    """A file's codes, the names of its images, and what was skipped."""
    inputs, form = _row_inputs(model), find_format(upload, limits)
    if form == "images":
        with zipfile.ZipFile(upload.path) as archive:
            files, notices = images_in(archive)
            return _image_codes(inputs, files, limits), [file.name for file in files], notices
    if form == "image" or (inputs.kind == "images" and form == "text"):
        image = ImageFile(upload.name, lambda: upload.path.open("rb"))
        return _image_codes(inputs, [image], limits), [upload.name], []

    features: tuple[Feature, ...] = ()
    if isinstance(inputs, TableInputs | TextInputs) and form != "arrays":
        features = tuple(inputs.features)
        options = UploadOptions(missing_values=inputs.missing_values).model_copy(update=options.model_dump())
    contents, data = read_upload(upload, None, options, limits, features)
    if isinstance(data, str):
        raise encoding.wrong_kind("text", inputs)
    codes = _array_codes(model, data.x) if isinstance(data, Samples) else encoding.encode_table(data, inputs)
    return codes, [], contents.warnings


def _image_codes(inputs: Inputs, files: Sequence[ImageFile], limits: Limits) -> Array:
    return encoding.encode_array(decode_images(files, encoding.image_shape(inputs), limits), inputs)


def predict_files(
    model: TrainedModel, uploads: Sequence[Upload], options: UploadOptions, limits: Limits
) -> PredictReply:
    """Predict the rows or images of these files, in order."""
    parts, names, warnings = [], [], []
    for upload in uploads:
        try:
            codes, images, notices = _file_codes(model, upload, options, limits)
        except InvalidInput as error:
            is_named = len(uploads) == 1 or upload.name in error.detail
            detail = error.detail if is_named else f"in {brief(upload.name)}, {error.detail}"
            raise InvalidInput(detail, error.pointer or "/file") from None
        parts.append(codes)
        names += images or [upload.name] * len(codes)
        warnings += notices
    has_files = len(uploads) > 1 or bool(images)
    codes = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return _predict(model, codes, limits, names if has_files else None, warnings)


def evaluate(model: TrainedModel, source: Source, limits: Limits) -> EvaluateReply:
    card, codes = model.card, _dataset_codes(model, source, limits)
    if isinstance(card.inputs, CorpusInputs):
        loss, scores = TextJudge(card, codes, CPU)(model.network)
        return EvaluateReply(rows=len(codes) - 1, loss=loss, **dict(scores))

    classes = card.outputs.classes
    targets = read_targets(source, card.outputs.target, classes, card.outputs.shape)
    judge = RowJudge(card, card.feed(codes), targets.y, targets.rows)
    outputs = _finite(judge.outputs(model.network))
    loss, scores = judge.score(outputs)
    confusion = None
    if classes:
        confusion = confusion_matrix(judge.targets, card.outputs.decode(outputs).argmax(1), len(classes)).numpy()
    counts = {"rows": len(targets.rows), "skipped_rows": len(codes) - len(targets.rows)}
    return EvaluateReply(loss=loss, classes=classes, confusion_matrix=confusion, **counts, **dict(scores))


def generate(model: TrainedModel, request: GenerateRequest) -> GenerateReply:
    if not isinstance(inputs := model.card.inputs, CorpusInputs):
        raise InvalidInput("only a language model generates text; use /predict, or train on a text file")
    warnings = []
    if unknown := int((inputs.vocabulary.encode_corpus(request.prompt) == UNKNOWN).sum()):
        detail = f"{unknown:,} tokens of the prompt are not in the model's vocabulary, and tell it nothing"
        warnings.append(Notice(code="unknown_tokens", detail=detail))
    completion = generation.generate(model.network, inputs.vocabulary, **dict(request))
    return GenerateReply(text=request.prompt + completion, completion=completion, warnings=warnings)
