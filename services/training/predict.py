"""Predicting with a trained model, and scoring it."""

import math

import numpy as np
import torch

from schemas.datasets import Dataset
from schemas.errors import InvalidInput, at
from schemas.limits import Limits
from schemas.predictions import EvaluateReply, PredictReply, PredictRequest
from schemas.tensors import Array
from services.datasets.compatibility import check_sample_shape, rows_to_array
from services.datasets.samples import Samples
from services.formulas.tensors import are_indices, check_values
from services.networks.build import vocabulary_size
from services.training.model import Scorer, TrainedModel
from services.training.scores import confusion_matrix, probabilities, quantities
from services.training.suitability import check_dataset


def _check_inputs(model: TrainedModel, x: Array) -> None:
    if not x.ndim or len(x):  # an empty list can't show the shape of its samples
        check_sample_shape(x.shape[1:], model.card.preprocessing.input_shape)
    if not x.ndim:
        raise InvalidInput("this is a single number; give a batch, as a list of samples")
    if vocabulary := vocabulary_size(model.card.plan()):
        check_values(x, are_indices(x, vocabulary), f"the embedding takes whole numbers from 0 to {vocabulary - 1}")
    check_values(x, np.isfinite(x), "the model takes only finite numbers; fill it in")


def _outputs(model: TrainedModel, x: Array) -> torch.Tensor:
    outputs = model.outputs(x)
    if (broken := ~outputs.isfinite().flatten(1).all(1)).any():
        row = int(broken.nonzero()[0])
        raise InvalidInput(f"row {row} is so far outside the training data that the network overflows; check its units")
    return outputs


def _predict(model: TrainedModel, x: Array, limits: Limits) -> PredictReply:
    preprocessing = model.card.preprocessing
    classes = preprocessing.classes or []
    limits.check("max_numbers", len(x) * (len(classes) + math.prod(preprocessing.target_shape)))
    outputs = _outputs(model, x)
    if preprocessing.target_scaling is not None:
        values = quantities(model.card.loss, preprocessing.target_scaling, outputs)
        return PredictReply(predictions=values.reshape(len(x), *preprocessing.target_shape).numpy())
    chances = probabilities(model.card.loss, outputs)
    labels = [classes[index] for index in chances.argmax(1).tolist()]
    return PredictReply(predictions=labels, classes=classes, probabilities=chances.numpy())


def predict_inputs(model: TrainedModel, request: PredictRequest, limits: Limits) -> PredictReply:
    """Predict the samples that the request itself holds."""
    with at("input" if request.rows is None else "rows"):
        x = request.input if request.rows is None else rows_to_array(request.rows, model.card.preprocessing.features)
        assert x is not None
        _check_inputs(model, x)
        return _predict(model, x, limits)


def predict_dataset(model: TrainedModel, dataset: Dataset, samples: Samples, limits: Limits) -> PredictReply:
    check_dataset(dataset, model.card.plan(), None, None)
    return _predict(model, samples.x, limits)


def evaluate(model: TrainedModel, dataset: Dataset, samples: Samples) -> EvaluateReply:
    classes = model.card.preprocessing.classes
    check_dataset(dataset, model.card.plan(), classes, model.card.preprocessing.target_shape)
    assert samples.y is not None
    outputs, score = _outputs(model, samples.x), Scorer(model.card, samples.y)
    loss, scores = score(outputs)
    confusion = None
    if classes:
        confusion = confusion_matrix(
            score.encoded, probabilities(model.card.loss, outputs).argmax(1), len(classes)
        ).numpy()
    return EvaluateReply(rows=dataset.rows, loss=loss, classes=classes, confusion_matrix=confusion, **dict(scores))
