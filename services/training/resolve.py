"""`resolve()`: make every choice that a job leaves open, and refuse now whatever can be known to be wrong."""

from dataclasses import dataclass

from schemas.base import Notice, brief
from schemas.datasets import MAX_CLASSES, Dataset
from schemas.errors import InvalidInput, at
from schemas.jobs import JobRequest, JobSpec, JobSummary, Task
from schemas.layers import LinearLayer
from schemas.limits import Limits
from schemas.losses import BceLoss, BinaryLoss, DistanceLoss, LossSpec
from schemas.schedules import ConstantSchedule
from services import advice
from services.datasets.compatibility import check_targets
from services.datasets.splits import held_out_count
from services.formulas.losses import check_weights
from services.formulas.schedules import fit_schedule
from services.networks.plan import plan, resolved
from services.training import recipes
from services.training.layout import epoch_batches
from services.training.suitability import check_dataset, check_network, check_outputs, size_for_data, written_layers


@dataclass(frozen=True)
class ResolvedJob:
    spec: JobSpec
    summary: JobSummary
    warnings: list[Notice]


def resolve(job: JobRequest, dataset: Dataset, validation: Dataset | None, limits: Limits) -> ResolvedJob:
    """Complete a job for its dataset. Resolving the result again gives the same job."""
    task = _task(job, dataset)
    rows, validation_rows = _row_counts(job, dataset, validation)
    loss = _loss(job, dataset, task)
    outputs = _output_shape(dataset, task, loss)
    with at("loss"):
        check_weights(loss, [1, *outputs])

    recipe = recipes.choose(dataset.shape, rows, outputs, ends_in_sigmoid=isinstance(loss, BceLoss))
    batch_size, epochs = job.batch_size or recipe.batch_size, job.epochs or recipe.epochs
    with at("network"):
        network = size_for_data(job.network or recipe.network, dataset, outputs[-1])
        batch = plan(network, [min(batch_size, rows), *dataset.shape], limits)
        check_network(batch, dataset, loss)
        for size in (batch, plan(network, [batch.input_shape[0] + 1, *dataset.shape], limits)):
            check_outputs(size, outputs, dataset)
    if validation is not None:
        with at("validation"):
            check_dataset(
                validation, batch, dataset.classes if task == "classification" else None, dataset.target_shape
            )

    steps = len(epoch_batches(rows, batch_size, batch))
    schedule = job.schedule or (ConstantSchedule() if job.optimizer else recipes.default_schedule(epochs * steps))
    with at("schedule"):
        fitted = fit_schedule(schedule, epochs * steps, steps)
    names_length = job.epochs is not None or "patience" in job.model_fields_set
    chosen = {
        "target": dataset.target,
        "task": task,
        "network": resolved(network, batch),
        "initializer": job.initializer or (None if job.network else advice.HIDDEN_INITIALIZER),
        "loss": loss,
        "optimizer": job.optimizer or (recipes.CAUTIOUS_OPTIMIZER if job.network else recipe.optimizer),
        "schedule": fitted.spec,
        "epochs": epochs,
        "batch_size": batch_size,
        "patience": job.patience if names_length or not validation_rows else recipes.default_patience(epochs),
        "keep": job.keep or ("best" if validation_rows else "last"),
    }
    summary = JobSummary(
        train_rows=rows, validation_rows=validation_rows, steps_per_epoch=steps, parameter_count=batch.parameter_count
    )
    return ResolvedJob(JobSpec.model_validate(dict(job) | chosen), summary, fitted.warnings())


def _task(job: JobRequest, dataset: Dataset) -> Task:
    if job.target is not None and job.target.strip().casefold() != (dataset.target or "").casefold():
        way_out = f"its target is {dataset.target!r}" if dataset.target else "it has no named columns"
        raise InvalidInput(f"{dataset.id} can't predict {brief(job.target)}: {way_out}. Leave `target` out", "/target")
    by_loss: Task | None = None
    if job.loss is not None:
        by_loss = "regression" if isinstance(job.loss, DistanceLoss) else "classification"
    if job.task and by_loss and job.task != by_loss:
        raise InvalidInput(
            f"this loss is for {by_loss}, but `task` is {job.task}; change one or leave one out", "/loss"
        )

    classes, stated = dataset.classes, job.task or by_loss
    task = stated or ("classification" if classes else "regression")
    with at("dataset" if not stated or dataset.target_shape is None else "task" if job.task else "loss"):
        if task == "classification" and not classes and dataset.target_shape is not None:
            raise InvalidInput(
                f"classification needs one label per row, saved as integers or text, of at most {MAX_CLASSES:,} kinds, "
                f"but the targets of {dataset.id} are quantities; train a regression instead"
            )
        check_targets(dataset, classes if task == "classification" else None, dataset.target_shape or [])
    if classes and task == "classification":
        if len(classes) == 1:
            raise InvalidInput(f"every row has the label {brief(classes[0])}; upload at least two classes", "/dataset")
        if not stated and len(classes) > max(20, dataset.rows / 4) and not isinstance(classes[0], str):
            raise InvalidInput(
                f"the {dataset.rows:,} targets take {len(classes):,} different values, so they may be quantities; "
                'set `task` to "regression" or "classification"',
                "/task",
            )
    return task


def _row_counts(job: JobRequest, dataset: Dataset, validation: Dataset | None) -> tuple[int, int]:
    """How many rows train, and how many validate."""
    held_out = 0 if isinstance(job.validation, str) else held_out_count(dataset.rows, job.validation)
    if dataset.rows - held_out < 2:
        detail = (
            f"this leaves {dataset.rows - held_out} of {dataset.rows} rows to train on; hold fewer out, or add rows"
        )
        raise InvalidInput(detail, "/validation" if dataset.rows > 1 else "/dataset")
    validation_rows = validation.rows if validation else held_out
    if not validation_rows and (job.patience or job.keep == "best"):
        field = "patience" if job.patience else "keep"
        raise InvalidInput(
            f"`{field}` goes by the validation loss; set `validation` above 0, or leave it out", f"/{field}"
        )
    return dataset.rows - held_out, validation_rows


def _loss(job: JobRequest, dataset: Dataset, task: Task) -> LossSpec:
    classes = len(dataset.classes or [])
    if job.loss is None:
        if task == "regression":
            return advice.LOSSES["regression"]
        layers = written_layers(job.network or [])
        last_linear = next((layer for layer in reversed(layers) if isinstance(layer, LinearLayer)), None)
        has_two_logits = last_linear is not None and last_linear.out_features == 2
        return advice.LOSSES["binary" if classes == 2 and not has_two_logits else "multiclass"]
    if job.loss.reduction == "none":
        raise InvalidInput('training needs one number per batch; use "mean" or "sum"', "/loss/reduction")
    if isinstance(job.loss, BinaryLoss) and classes != 2:
        raise InvalidInput(
            f"{job.loss.type} is for two classes, but {dataset.id} has {classes}; use cross_entropy", "/loss"
        )
    return job.loss


def _output_shape(dataset: Dataset, task: Task, loss: LossSpec) -> list[int]:
    if task == "regression":
        return dataset.target_shape or [1]
    return [1 if isinstance(loss, BinaryLoss) else len(dataset.classes or [])]
