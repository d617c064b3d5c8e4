"""`resolve()`: make every choice that a job leaves open, and refuse now whatever can be known to be wrong."""

from dataclasses import dataclass

from schemas.averages import EmaAverage
from schemas.base import Notice, brief
from schemas.datasets import Dataset
from schemas.errors import InvalidInput, at
from schemas.layers.norms import BatchNormLayer
from schemas.limits import Limits
from schemas.losses import LossSpec
from schemas.schedules import ConstantSchedule, PlateauSchedule
from schemas.training import JobRequest, JobSpec, JobSummary, Task
from services import advice
from services.datasets.compatibility import check_targets
from services.datasets.splits import held_out_count
from services.formulas.losses import check_weights
from services.formulas.optimizers import schedule_warnings
from services.formulas.schedules import FittedSchedule, fit_schedule
from services.networks.plan import plan, resolved
from services.training import recipes
from services.training.layout import epoch_batches
from services.training.suitability import check_dataset, check_network, check_outputs, last_sized_layer, size_for_data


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

    recipe = recipes.choose(dataset.shape, rows, outputs, loss.follows)
    batch_size, epochs = job.batch_size or recipe.batch_size, job.epochs or recipe.epochs
    if batch_size == 1 and job.network is None and BatchNormLayer() in recipe.network:
        raise InvalidInput("the network chosen for this data has batch norm, which needs at least 2", "/batch_size")
    with at("network"):
        network = size_for_data(job.network or recipe.network, dataset, outputs[-1])
        batch = plan(network, [min(batch_size, rows), *dataset.shape], limits)
        check_network(batch, dataset, loss)
        for sized in (batch, plan(network, [1, *dataset.shape], limits)):  # a prediction may be of one row
            check_outputs(network, sized, outputs, dataset)
    if validation is not None:
        with at("validation"):
            check_dataset(
                validation, batch, dataset.labels() if task == "classification" else None, dataset.target_shape
            )

    steps = len(epoch_batches(rows, batch_size, batch))
    optimizer = job.optimizer or (recipes.CAUTIOUS_OPTIMIZER if job.network else recipe.optimizer)
    with at("schedule"):
        fitted = _schedule(job, epochs, steps, optimizer.lr, validates=validation_rows > 0)
    names_length = job.epochs is not None or "patience" in job.model_fields_set
    chosen = {
        "target": dataset.target,
        "task": task,
        "network": resolved(network, batch),
        "initializer": job.initializer or (None if job.network else advice.HIDDEN_INITIALIZER),
        "loss": loss,
        "optimizer": optimizer,
        "schedule": fitted.spec,
        "epochs": epochs,
        "batch_size": batch_size,
        "patience": job.patience if names_length or not validation_rows else recipes.default_patience(epochs),
        "keep": job.keep or ("best" if validation_rows else "last"),
    }
    summary = JobSummary(
        train_rows=rows, validation_rows=validation_rows, steps_per_epoch=steps, parameter_count=batch.parameter_count
    )
    warnings = fitted.warnings() + schedule_warnings(optimizer, job.schedule) + _average_warnings(job, epochs * steps)
    return ResolvedJob(JobSpec.model_validate(dict(job) | chosen), summary, warnings)


def _schedule(job: JobRequest, epochs: int, steps: int, lr: float, validates: bool) -> FittedSchedule:
    schedule = job.schedule or (ConstantSchedule() if job.optimizer else recipes.default_schedule(epochs * steps))
    if isinstance(schedule, PlateauSchedule):
        if schedule.unit == "step":
            raise InvalidInput('a job is measured once an epoch, so plateau must count in "epoch"', "/unit")
        if schedule.mode == "max" and not validates:
            raise InvalidInput('"max" watches a validation score; set `validation` above 0, or use "min"', "/mode")
    return fit_schedule(schedule, epochs * steps, steps, lr)


def _average_warnings(job: JobRequest, steps: int) -> list[Notice]:
    average = job.average
    if not isinstance(average, EmaAverage) or average.start == "corrected" or average.decay**steps < 0.01:
        return []
    detail = (
        f"after all {steps} steps, {average.decay**steps:.0%} of the average will still be its start; "
        'lower `decay`, or use "start": "corrected"'
    )
    return [Notice(code="average_barely_moves", detail=detail)]


def _task(job: JobRequest, dataset: Dataset) -> Task:
    if job.target is not None and job.target.strip().casefold() != (dataset.target or "").casefold():
        way_out = f"its target is {dataset.target!r}" if dataset.target else "it has no named columns"
        raise InvalidInput(f"{dataset.id} can't predict {brief(job.target)}: {way_out}. Leave `target` out", "/target")
    by_loss: Task | None = None
    if job.loss is not None:
        by_loss = "regression" if job.loss.goal == "regression" else "classification"
    if job.task and by_loss and job.task != by_loss:
        raise InvalidInput(
            f"this loss is for {by_loss}, but `task` is {job.task}; change one or leave one out", "/loss"
        )

    stated = job.task or by_loss
    task = stated or ("classification" if dataset.classes else "regression")
    classes = dataset.labels() or []
    with at("dataset" if not stated or dataset.target_shape is None else "task" if job.task else "loss"):
        check_targets(dataset, classes if task == "classification" else None, dataset.target_shape or [])
    if task == "classification":
        if len(classes) == 1:
            raise InvalidInput(f"every row has the label {brief(classes[0])}; upload at least two classes", "/dataset")
        is_sparse = len(classes) > max(20, dataset.rows / 4) and not isinstance(classes[0], str)
        if is_sparse and not job.task:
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
    classes = len(dataset.labels() or [])
    if job.loss is None:
        if task == "regression":
            return advice.LOSSES["regression"]
        last = last_sized_layer(job.network or [])
        has_two_logits = 2 in (getattr(last, "out_features", None), getattr(last, "num_classes", None))
        return advice.LOSSES["binary" if classes == 2 and not has_two_logits else "multiclass"]
    if job.loss.goal is None or getattr(job.loss, "log_target", False):
        raise InvalidInput(f"this {job.loss.type} takes targets that no dataset holds; leave `loss` out", "/loss")
    if job.loss.reduction == "none":
        raise InvalidInput('training needs one number per batch; use "mean" or "sum"', "/loss/reduction")
    if job.loss.goal == "binary" and classes != 2:
        raise InvalidInput(
            f"{job.loss.type} is for two classes, but {dataset.id} has {classes}; use cross_entropy", "/loss"
        )
    return job.loss


def _output_shape(dataset: Dataset, task: Task, loss: LossSpec) -> list[int]:
    if task == "regression":
        return dataset.target_shape or [1]
    return [1 if loss.goal == "binary" else len(dataset.labels() or [])]
