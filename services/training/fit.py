"""From a job's spec and its samples to a trained model."""

from typing import Any

import numpy as np
import psutil
import torch
from torch import nn

from schemas.datasets import Dataset
from schemas.losses import PoissonNllLoss
from schemas.tensors import Array
from schemas.training import EpochMetrics, JobSpec, Scores
from services.datasets.preprocessing import Preprocessing, Scaling, as_columns
from services.datasets.samples import Samples
from services.datasets.splits import held_out_count, split
from services.networks.build import build, vocabulary_size
from services.networks.plan import plan
from services.networks.tree import Plan
from services.training.batches import Feed, TrainingSet
from services.training.layout import epoch_batches, scaled_axis
from services.training.loop import Observer, Validate, train
from services.training.model import ACCEPTED, ModelCard, Scorer, TrainedModel, run_network
from services.training.tuning import choose_precision, choose_threads, has_fast_bfloat16, tune

_SHARE_OF_FREE_MEMORY_FOR_DATA = 0.25


def _plan_batch(spec: JobSpec, dataset: Dataset) -> Plan:
    return plan(spec.network, [min(spec.batch_size, dataset.rows), *dataset.shape], ACCEPTED)


def choose_hardware(spec: JobSpec, dataset: Dataset, device: str, cores: int) -> dict[str, Any]:
    """The fields of the spec that depend on where the job runs."""
    batch, precision = _plan_batch(spec, dataset), spec.precision
    if precision == "auto":
        precision = choose_precision(batch, has_fast_bfloat16(torch.device(device)))
    threads = spec.threads or choose_threads(batch, cores)
    return {"device": device, "precision": precision, "threads": threads}


def _fits(array: Array, device: torch.device) -> bool:
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
    return array.nbytes <= free * _SHARE_OF_FREE_MEMORY_FOR_DATA


def _fit_targets(spec: JobSpec, y: Array, rows: Array) -> Scaling:
    if isinstance(spec.loss, PoissonNllLoss):  # counts must stay positive, and a new network's rate is about 1
        return Scaling(axis=None, mean=[0], std=[abs(float(y[rows].mean(dtype=np.float64))) or 1])
    return Scaling.fit(as_columns(y), rows, 0 if y.ndim < 3 else None)


def _fit_preprocessing(spec: JobSpec, dataset: Dataset, x: Array, y: Array, rows: Array, batch: Plan) -> Preprocessing:
    classifies = spec.task == "classification"
    return Preprocessing(
        input_shape=dataset.shape,
        features=dataset.features(),
        input_scaling=None if vocabulary_size(batch) else Scaling.fit(x, rows, scaled_axis(batch)),
        classes=dataset.labels() if classifies else None,
        target_shape=list(y.shape[1:]),
        target_scaling=None if classifies else _fit_targets(spec, y, rows),
    )


def _validator(card: ModelCard, inputs: Feed, y: Array, rows: Array) -> Validate:
    planned, score, indices = card.plan(), Scorer(card, y[rows]), torch.from_numpy(rows)

    def validate(network: nn.Module) -> tuple[float, Scores]:
        return score(run_network(network, planned, inputs, indices))

    return validate


def fit(
    spec: JobSpec, dataset: Dataset, samples: Samples, validation: Samples | None, observer: Observer
) -> tuple[TrainedModel, EpochMetrics]:
    """Train a job whose hardware is settled. It sets torch's seed and thread count, so it needs its own process."""
    x, y, device, batch = samples.x, samples.y, torch.device(spec.device), _plan_batch(spec, dataset)
    assert y is not None
    torch.set_num_threads(spec.threads or 1)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False  # float32 means float32, in validation above all

    held_out = 0 if isinstance(spec.validation, str) else held_out_count(len(x), spec.validation)
    train_rows, validation_rows = split(len(x), held_out, y if spec.task == "classification" else None, spec.seed)
    preprocessing = _fit_preprocessing(spec, dataset, x, y, train_rows, batch)
    card = ModelCard(network=spec.network, loss=spec.loss, preprocessing=preprocessing)

    torch.manual_seed(spec.seed)
    network = tune(build(batch, initializer=spec.initializer).to(device))
    inputs = card.feed(x, device, _fits(x, device))
    encoded = preprocessing.encode_targets(y).numpy()
    targets = Feed(encoded, lambda block: block, device, _fits(encoded, device))
    data = TrainingSet(inputs, targets, train_rows, epoch_batches(len(train_rows), spec.batch_size, batch), spec.seed)

    validate = _validator(card, inputs, y, validation_rows) if held_out else None
    if validation is not None:
        assert validation.y is not None
        feed = card.feed(validation.x, device, _fits(validation.x, device))
        validate = _validator(card, feed, validation.y, np.arange(len(validation.y)))

    metrics = train(network, card.criterion(device), data, validate, spec, observer)
    return TrainedModel(card, network.eval()), metrics
