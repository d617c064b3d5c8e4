"""From a job's spec and its data to a trained model."""

import math
from typing import Any

import numpy as np
import psutil
import torch
from numpy.lib.stride_tricks import sliding_window_view

from schemas.limits import GIB
from schemas.losses import PoissonNllLoss
from schemas.tensors import Array
from schemas.training import EpochMetrics, JobSpec, JobSummary
from services.datasets.encoding import encode_dataset, training_codes
from services.datasets.files import Source
from services.datasets.fitting import fit_scaling
from services.datasets.targets import as_columns
from services.networks.build import build, vocabulary_size
from services.networks.plan import plan
from services.networks.tree import Plan
from services.preprocessing.inputs import ArrayInputs
from services.preprocessing.outputs import Outputs
from services.preprocessing.scaling import Scaling
from services.readers.samples import blocks
from services.training.batches import Feed, TrainingSet
from services.training.judging import RowJudge, TextJudge, encode_targets
from services.training.layout import epoch_batches, scaled_axis
from services.training.loop import Observer, Validate, train
from services.training.model import ACCEPTED, ModelCard, TrainedModel
from services.training.problems import Problem, pose
from services.training.scores import link_of
from services.training.tuning import choose_precision, choose_threads, has_fast_bfloat16, tune

_SHARE_OF_FREE_MEMORY_FOR_DATA = 0.25
_MOST_BYTES_TRANSFORMED_ONCE = GIB


def choose_hardware(spec: JobSpec, summary: JobSummary, device: str, cores: int) -> dict[str, Any]:
    """The fields of the spec that depend on where the job runs."""
    batch, precision = _plan_batch(spec, summary.train_rows, summary.input_shape), spec.precision
    if precision == "auto":
        precision = choose_precision(batch, has_fast_bfloat16(torch.device(device)))
    threads = spec.threads or choose_threads(batch, cores)
    return {"device": device, "precision": precision, "threads": threads}


def _plan_batch(spec: JobSpec, rows: int, shape: list[int]) -> Plan:
    return plan(spec.network, [min(spec.batch_size, rows), *shape], ACCEPTED)


def _fits(size: int, device: torch.device) -> bool:
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
    return size <= free * _SHARE_OF_FREE_MEMORY_FOR_DATA


def _fit_targets(spec: JobSpec, y: Array, rows: Array) -> Scaling:
    if isinstance(spec.loss, PoissonNllLoss):  # counts must stay positive, and a new network's rate is about 1
        return Scaling(axis=None, mean=[0], std=[abs(float(y[rows].mean(dtype=np.float64))) or 1])
    return fit_scaling(as_columns(y), rows, 0 if y.ndim < 3 else None)


def _never_negative(y: Array, rows: Array) -> list[bool]:
    """For each column of the targets or, if they have more axes, for all of them."""
    is_negative = np.any([(block < 0).any(0 if y.ndim == 2 else None) for block in blocks(y, rows)], axis=0)
    return list((~np.atleast_1d(is_negative)).tolist())


def _card(spec: JobSpec, problem: Problem, source: Source, batch: Plan) -> ModelCard:
    inputs, goal, rows = problem.inputs, problem.goal, problem.train_rows
    if isinstance(inputs, ArrayInputs) and not vocabulary_size(batch):
        inputs = inputs.model_copy(update={"scaling": fit_scaling(source.samples.x, rows, scaled_axis(batch))})
    outputs = Outputs(target=goal.target, link=link_of(spec.loss), classes=goal.classes, shape=goal.shape)
    if goal.task == "regression":
        outputs.scaling = _fit_targets(spec, problem.y, rows)
        outputs.never_negative = _never_negative(as_columns(problem.y), rows)
    return ModelCard(network=spec.network, loss=spec.loss, inputs=inputs, outputs=outputs)


def _feed(card: ModelCard, codes: Array, device: torch.device) -> Feed:
    size = 4 * len(codes) * math.prod(card.inputs.shape)
    if card.inputs.kind != "table" or size > _MOST_BYTES_TRANSFORMED_ONCE or not _fits(size, device):
        return card.feed(codes, device, _fits(codes.nbytes, device))
    feed = card.feed(codes, device)
    feed.transform_once()
    return feed


def _from_rows(
    card: ModelCard, problem: Problem, source: Source, validation: Source | None, device: torch.device
) -> tuple[Feed, Feed, Array, Validate | None]:
    inputs = _feed(card, training_codes(source, card.inputs, ACCEPTED), device)
    encoded = encode_targets(card, problem.y).numpy()
    targets = Feed(encoded, lambda block: block, device, _fits(encoded.nbytes, device))
    judge = RowJudge(card, inputs, problem.y, problem.held_out_rows) if len(problem.held_out_rows) else None
    if validation is not None:
        rows, labelled = problem.goal.labelled(validation, problem.goal.encoder(card.inputs, ACCEPTED))
        judge = RowJudge(card, _feed(card, rows.codes, device), labelled.y, labelled.rows)
    return inputs, targets, problem.train_rows, judge


def _from_text(
    card: ModelCard, problem: Problem, source: Source, validation: Source | None, device: torch.device
) -> tuple[Feed, Feed, Array, Validate | None]:
    """A row is the stretch that starts at a token, and its targets are the stretch one token on."""
    stretches = sliding_window_view(problem.y, problem.stride)
    encoder = problem.goal.encoder(card.inputs, ACCEPTED)
    held_out = encode_dataset(validation, encoder).codes if validation else problem.y[problem.held_out_rows]
    judge = TextJudge(card, held_out, device) if len(held_out) else None
    starts = np.arange(problem.samples) * problem.stride
    return card.feed(stretches, device), card.feed(stretches[1:], device), starts, judge


def fit(
    spec: JobSpec, source: Source, validation: Source | None, observer: Observer
) -> tuple[TrainedModel, EpochMetrics]:
    """Train a job whose hardware is settled. It sets torch's seed and thread count, so it needs its own process."""
    device = torch.device(spec.device)
    torch.set_num_threads(spec.threads or 1)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False  # float32 means float32, in validation above all

    problem = pose(spec, source)
    batch = _plan_batch(spec, problem.samples, problem.inputs.shape)
    card = _card(spec, problem, source, batch)
    prepare = _from_text if spec.task == "language_model" else _from_rows
    inputs, targets, rows, judge = prepare(card, problem, source, validation, device)
    data = TrainingSet(
        inputs, targets, rows, epoch_batches(len(rows), spec.batch_size, batch), spec.seed, problem.stride
    )

    torch.manual_seed(spec.seed)
    network = tune(build(batch, initializer=spec.initializer).to(device))
    metrics = train(network, card.criterion(device), data, judge, spec, observer)
    return TrainedModel(card, network.eval()), metrics
