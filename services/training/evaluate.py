"""Scoring a trained model on data with targets."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from schemas.datasets import UploadOptions
from schemas.errors import InvalidInput, at
from schemas.limits import Limits
from schemas.predictions import EvaluateReply, EvaluateRequest, PredictOptions
from schemas.tensors import Array
from services.datasets.encoding import encode_dataset
from services.datasets.files import Source, as_dataset, save_upload
from services.datasets.targets import Targets, column_targets
from services.datasets.uploads import read_upload
from services.formulas.tensors import check_values
from services.preprocessing.answers import check_finite, check_top_k, input_warnings
from services.preprocessing.encoding import Encoded, Encoder, joined, naming
from services.preprocessing.inputs import ArrayInputs, CorpusInputs
from services.readers.archives import File
from services.readers.cells import Cells
from services.readers.formats import opened
from services.scratch import scratch_folder
from services.storage import FolderStorage
from services.training.goals import Goal
from services.training.judging import RowJudge, TextJudge
from services.training.model import CPU, TrainedModel
from services.training.predict import check_dataset, encode_request, page, rows_of_split, within
from services.training.scores import confusion_matrix


def _goal(model: TrainedModel) -> Goal:
    outputs = model.card.outputs
    return Goal("classification" if outputs.classes else "regression", outputs.target, outputs.classes, outputs.shape)


def _encoder(model: TrainedModel, request: PredictOptions, options: UploadOptions, limits: Limits) -> Encoder:
    check_top_k(model.card.outputs, request.top_k)
    return replace(_goal(model).encoder(model.card.inputs, limits), options=options, include=request.include)


def _score_text(model: TrainedModel, text: Encoded, request: PredictOptions) -> EvaluateReply:
    if len(tokens := text.codes[page(request)]) < 2:
        raise InvalidInput("`offset` and `limit` leave under two tokens to score; take more")
    loss, scores = TextJudge(model.card, tokens, CPU)(model.network)
    return EvaluateReply(rows=len(tokens) - 1, loss=loss, warnings=text.warnings, **dict(scores))


def _score(
    model: TrainedModel, rows: Encoded, targets: Targets, request: PredictOptions, among: Array | None = None
) -> EvaluateReply:
    """Score the page that a request asks for, of all the rows or of those `among` them."""
    card, chosen = model.card, (np.arange(len(rows.codes)) if among is None else among)[page(request)]
    if not len(scored := np.intersect1d(chosen, targets.rows)):
        raise InvalidInput("none of the chosen rows has a target; choose others")
    judge = RowJudge(card, card.feed(rows.codes), targets.y, scored)
    outputs = check_finite(judge.outputs(model.network))
    loss, scores = judge.score(outputs)
    fields = dict(scores)
    if classes := card.outputs.classes:
        values = card.outputs.decode(outputs)
        fields["confusion_matrix"] = confusion_matrix(judge.targets, values.argmax(1), len(classes)).numpy()
        if request.top_k:
            likeliest = values.topk(min(request.top_k, len(classes))).indices
            fields["top_k_accuracy"] = (likeliest == judge.targets[:, None]).any(1).to(torch.float64).mean().item()
    warnings = rows.warnings + (input_warnings(card.inputs, rows.codes[scored]) if rows.lines is not None else [])
    counts = {"rows": len(scored), "skipped_rows": len(chosen) - len(scored)}
    return EvaluateReply(loss=loss, classes=classes, warnings=warnings, **counts, **fields)


def _sent_targets(goal: Goal, sent: Sequence[object], count: int) -> Targets:
    if len(sent) != count:
        raise InvalidInput(f"there are {count:,} samples but {len(sent):,} targets; give one for each")
    if goal.classes:
        return column_targets(Cells.of(sent).values, "target", goal.classes)
    try:
        y = np.array(sent, np.float64).reshape(count, *goal.shape)
    except ValueError:
        shape = f"numbers of shape {goal.shape}" if goal.shape else "one number"
        raise InvalidInput(f"the model predicts {shape} for each sample; give that") from None
    check_values(y, np.isfinite(y), "a target must be finite")
    return Targets(y, np.arange(count))


def evaluate(model: TrainedModel, request: EvaluateRequest, source: Source | None, limits: Limits) -> EvaluateReply:
    """Score the samples that a request holds, or the dataset `source` that it names."""
    goal, encoder = _goal(model), _encoder(model, request, request.options, limits)
    is_for_text = isinstance(model.card.inputs, CorpusInputs)
    if source is not None:
        with within("dataset"):
            if is_for_text:
                return _score_text(model, encode_dataset(source, encoder), request)
            among = rows_of_split(source, request.split) if request.split else None
            check_dataset(model, source)
            return _score(model, *goal.labelled(source, encoder), request, among)
    with within(field := "input" if request.rows is None else "rows"):
        if is_for_text:
            raise InvalidInput("a language model is scored on a text; send a file or a `dataset`")
        rows = encode_request(model, request, encoder)
    with at(field if request.target is None else "target"):
        if rows.targets is not None:
            return _score(model, rows, goal.targets_in(rows), request)
        return _score(model, rows, _sent_targets(goal, request.target or [], len(rows.codes)), request)


@contextmanager
def _as_source(file: File, labels: File | None, options: UploadOptions, limits: Limits) -> Iterator[Source]:
    """A file as a dataset that lasts as long as the block."""
    upload = read_upload(file, labels, options, limits)
    with scratch_folder() as folder:
        save_upload(storage := FolderStorage(folder), "the file", upload)
        yield Source(as_dataset("the file", file.name, upload.contents), storage)


def _labelled_file(model: TrainedModel, file: File, labels: File | None, encoder: Encoder) -> tuple[Encoded, Targets]:
    goal, options = _goal(model), encoder.options
    with opened(file, options.encoding, encoder.limits) as found:
        if found.format not in ("arrays", "image", "images") and labels is None:
            found.check_options(options)
            rows = encoder.opened_file(found)
            return rows, goal.targets_in(rows)
        attempts = [options]
        if found.format == "images" and isinstance(inputs := encoder.inputs, ArrayInputs):
            # Failing the usual way, labels are found as in training; a single class is the folder that holds the files.
            sized = {"image_size": encoder.image_shape()[1:]} | options.model_dump()
            ways: list[dict[str, Any]] = [{}, inputs.labelling.model_dump(), {"class_level": 1}]
            attempts = [UploadOptions.model_validate(way | sized) for way in ways]
            attempts = [attempt for at, attempt in enumerate(attempts) if attempt not in attempts[:at]]
    refusals = []
    for attempt in attempts:
        try:
            with _as_source(file, labels, attempt, encoder.limits) as source:
                check_dataset(model, source)
                rows, targets = goal.labelled(source, encoder)
                return replace(rows, warnings=source.dataset.warnings), targets
        except InvalidInput as refusal:
            refusals.append(refusal)
    raise refusals[0]


def evaluate_files(
    model: TrainedModel,
    files: Sequence[File],
    labels: File | None,
    request: PredictOptions,
    options: UploadOptions,
    limits: Limits,
) -> EvaluateReply:
    encoder = _encoder(model, request, options, limits)
    if len(files) > 1 and (labels or isinstance(model.card.inputs, CorpusInputs)):
        raise InvalidInput("a text, or a file with `labels`, is scored alone; send one", "/file")
    if isinstance(model.card.inputs, CorpusInputs):
        with (
            naming(files[0], 1),
            _as_source(files[0], labels, options.model_copy(update={"kind": "text"}), limits) as source,
        ):
            return _score_text(
                model, replace(encode_dataset(source, encoder), warnings=source.dataset.warnings), request
            )
    parts, targets, start = [], [], 0
    for file in files:
        with naming(file, len(files)):
            rows, found = _labelled_file(model, file, labels, encoder)
        parts.append(rows)
        targets.append(replace(found, rows=found.rows + start))
        start += len(rows.codes)
    together = Targets(np.concatenate([part.y for part in targets]), np.concatenate([part.rows for part in targets]))
    with within("file"):
        return _score(model, joined(parts), together, request)
