"""`resolve()`: make every choice that a job leaves open, and refuse now whatever can be known to be wrong."""

from dataclasses import dataclass

from schemas.averages import EmaAverage
from schemas.base import Notice
from schemas.errors import InvalidInput, at
from schemas.layers.norms import BatchNormLayer
from schemas.limits import Limits
from schemas.losses import LossSpec
from schemas.networks import AnalysisRequest
from schemas.schedules import ConstantSchedule, PlateauSchedule
from schemas.training import JobPlan, JobRequest, JobSpec, JobSummary
from services import advice
from services.datasets.encoding import check_indices, encode_dataset
from services.datasets.files import Source
from services.formulas.losses import check_weights
from services.formulas.optimizers import schedule_warnings
from services.formulas.schedules import FittedSchedule, fit_schedule
from services.networks.analysis import analyze
from services.networks.build import vocabulary_size
from services.networks.plan import plan, resolved
from services.networks.tree import Plan
from services.training import recipes
from services.training.causality import check_causal
from services.training.goals import Goal
from services.training.layout import epoch_batches
from services.training.problems import Problem, pose
from services.training.suitability import check_network, check_outputs, check_tokens, last_sized_layer, size_for_data


@dataclass(frozen=True)
class ResolvedJob:
    spec: JobSpec
    summary: JobSummary
    warnings: list[Notice]

    def analyzed(self, limits: Limits) -> JobPlan:
        shape = [min(self.spec.batch_size, self.summary.train_rows), *self.summary.input_shape]
        request = AnalysisRequest(network=self.spec.network, input_shape=shape, optimizer=self.spec.optimizer)
        return JobPlan(spec=self.spec, summary=self.summary, analysis=analyze(request, limits), warnings=self.warnings)


def resolve(job: JobRequest, source: Source, validation: Source | None, limits: Limits) -> ResolvedJob:
    """Complete a job for its dataset. Resolving the result again gives the same job."""
    problem, dataset = pose(job, source), source.dataset
    goal, rows, shape, vocabulary = problem.goal, problem.samples, problem.inputs.shape, problem.vocabulary
    loss = _loss(job, goal, dataset.id)
    outputs = _output_shape(problem, loss)
    with at("loss"):
        check_weights(loss, [1, outputs[-1]])

    recipe = recipes.choose(problem.inputs, rows, outputs, loss.follows)
    batch_size, epochs = job.batch_size or recipe.batch_size, job.epochs or recipe.epochs
    if batch_size == 1 and job.network is None and BatchNormLayer() in recipe.network:
        raise InvalidInput("the network chosen for this data has batch norm, which needs at least 2", "/batch_size")
    with at("network"):
        indices = vocabulary.size if vocabulary else max(int(dataset.high or 0), 0) + 1
        network = size_for_data(job.network or recipe.network, indices, outputs[-1])
        batch = plan(network, [min(batch_size, rows), *shape], limits)
        if vocabulary:
            check_tokens(batch, vocabulary.size)
        elif embedded := vocabulary_size(batch):
            check_indices(dataset, embedded)
        check_network(batch, loss)
        for sized in (batch, plan(network, [1, *shape], limits)):  # a prediction may be of one row
            check_outputs(network, sized, outputs, dataset)
        if goal.task == "language_model" and job.network:
            check_causal(plan(network, [2, *shape], limits), indices)
    validation_rows = _validation_rows(job, problem, validation, batch, limits)

    steps = len(epoch_batches(rows, batch_size, batch))
    optimizer = job.optimizer or (recipes.CAUTIOUS_OPTIMIZER if job.network else recipe.optimizer)
    with at("schedule"):
        fitted = _schedule(job, epochs, steps, optimizer.lr, validates=validation_rows > 0)
    names_length = job.epochs is not None or "patience" in job.model_fields_set
    names_clipping = job.network is not None or "clip_grad_norm" in job.model_fields_set
    averages = recipe.averages and not (job.network or job.optimizer or "average" in job.model_fields_set)
    chosen = problem.choices | {
        "target": goal.target,
        "task": goal.task,
        "network": resolved(network, batch),
        "initializer": job.initializer or (None if job.network else recipe.initializer),
        "loss": loss,
        "optimizer": optimizer,
        "schedule": fitted.spec,
        "average": recipes.default_average(epochs * steps) if averages else job.average,
        "epochs": epochs,
        "batch_size": batch_size,
        "clip_grad_norm": job.clip_grad_norm if names_clipping else recipe.clip_grad_norm,
        "patience": job.patience if names_length or not validation_rows else recipes.default_patience(epochs),
        "keep": job.keep or ("best" if validation_rows else "last"),
    }
    summary = JobSummary(
        train_rows=rows,
        validation_rows=validation_rows,
        skipped_rows=0 if goal.task == "language_model" else dataset.rows - rows - len(problem.held_out_rows),
        input_shape=shape,
        steps_per_epoch=steps,
        parameter_count=batch.parameter_count,
    )
    warnings = goal.warnings + problem.warnings + fitted.warnings() + schedule_warnings(optimizer, job.schedule)
    warnings += _average_warnings(job, epochs * steps)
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


def _validation_rows(job: JobRequest, problem: Problem, validation: Source | None, batch: Plan, limits: Limits) -> int:
    rows = len(problem.held_out_rows)
    if validation is not None:
        with at("validation"):
            goal, encoder = problem.goal, problem.goal.encoder(problem.inputs, limits)
            if goal.task == "language_model":
                rows = len(encode_dataset(validation, encoder).codes)
            else:
                rows = len(goal.labelled(validation, encoder)[1].rows)
            if validation.dataset.kind == "array" and (embedded := vocabulary_size(batch)):
                check_indices(validation.dataset, embedded)
    if not rows and (job.patience or job.keep == "best"):
        field = "patience" if job.patience else "keep"
        raise InvalidInput(
            f"`{field}` goes by the validation loss; set `validation` above 0, or leave it out", f"/{field}"
        )
    return -(-rows // problem.stride)


def _loss(job: JobRequest, goal: Goal, dataset_id: str) -> LossSpec:
    classes = len(goal.classes or [])
    if job.loss is None:
        if goal.task == "regression":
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
            f"{job.loss.type} is for two classes, but {dataset_id} has {classes}; use cross_entropy", "/loss"
        )
    return job.loss


def _output_shape(problem: Problem, loss: LossSpec) -> list[int]:
    goal = problem.goal
    if goal.task == "language_model" and problem.vocabulary:
        return [problem.vocabulary.context_length, problem.vocabulary.size]
    if goal.task == "regression":
        return goal.shape or [1]
    return [1 if loss.goal == "binary" else len(goal.classes or [])]
