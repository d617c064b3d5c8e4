"""What a job learns: its task, its target and its classes."""

from dataclasses import dataclass, field

from schemas.base import Notice, brief
from schemas.datasets import MAX_CLASSES, Column, Dataset, Label
from schemas.errors import InvalidInput, at
from schemas.limits import Limits
from schemas.training import JobRequest, Task
from services.datasets.encoding import encode_dataset
from services.datasets.files import Source
from services.datasets.targets import Targets, column_targets, distinct_labels, read_targets
from services.preprocessing.encoding import Encoded, Encoder
from services.preprocessing.inputs import Inputs
from services.readers.names import column_named

_FEW_VALUES = 20


@dataclass(frozen=True)
class Goal:
    task: Task
    target: str | None = None  # a table's column
    classes: list[Label] | None = None
    shape: list[int] = field(default_factory=list)  # of one row's target
    warnings: list[Notice] = field(default_factory=list)

    def targets(self, source: Source) -> Targets:
        return read_targets(source, self.target, self.classes, self.shape)

    def encoder(self, inputs: Inputs, limits: Limits) -> Encoder:
        """Encodes new data together with its targets."""
        return Encoder(inputs, limits, target=self.target, target_is_quantity=self.classes is None)

    def labelled(self, source: Source, encoder: Encoder) -> tuple[Encoded, Targets]:
        """A dataset that the model wasn't fitted to, and its targets."""
        encoded = encode_dataset(source, encoder)
        return encoded, self.targets(source) if encoded.targets is None else self.targets_in(encoded)

    def targets_in(self, table: Encoded) -> Targets:
        """The targets of a table that `encoder()` encoded."""
        assert self.target is not None
        assert table.targets is not None
        return column_targets(table.targets, self.target, self.classes)


def _stated_task(job: JobRequest) -> Task | None:
    if job.loss is None:
        return job.task
    by_loss: Task = "regression" if job.loss.goal == "regression" else "classification"
    if job.task and by_loss != job.task.replace("language_model", "classification"):
        raise InvalidInput(
            f"this loss is for {by_loss}, but `task` is {job.task}; change one or leave one out", "/loss"
        )
    return job.task or by_loss


def _target_column(job: JobRequest, dataset: Dataset) -> Column:
    columns = {column.name: column for column in dataset.columns or []}
    marked = [name for name, use in (job.columns or {}).items() if use == "target"]
    if (name := job.target or next(iter(marked), dataset.target)) is None:
        raise InvalidInput(f"name the column to predict, such as {brief(next(reversed(columns)))}", "/target")
    return columns[column_named(name, columns, "/target")]


def _column_goal(job: JobRequest, source: Source, stated: Task | None) -> Goal:
    column = _target_column(job, source.dataset)
    cells, name = source.table[column.name], brief(column.name)
    is_number = cells.dtype.is_numeric()
    task = stated or ("regression" if is_number and column.distinct > 2 else "classification")
    if not column.distinct:
        raise InvalidInput(f"the column {name} is empty; name another, or fill it in", "/target")
    if task == "regression":
        warnings = []
        if not stated and column.distinct <= _FEW_VALUES and all(type(v) is int for v in distinct_labels(cells)):
            detail = (
                f'{name} has only {column.distinct} whole values; if they are classes, set "task": "classification"'
            )
            warnings.append(Notice(code="target_may_be_classes", detail=detail))
        if column.type in ("date", "text") or (not is_number and not cells.str.contains(r"\d").all()):
            found = "dates" if column.type == "date" else "text"
            raise InvalidInput(f"the column {name} holds {found}, but regression needs numbers", _stating_field(job))
        return Goal(task, column.name, warnings=warnings)
    if column.distinct > MAX_CLASSES or (column.type in ("date", "text", "id") and not is_number and not job.task):
        raise InvalidInput(
            f"the column {name} is of type {column.type}, with {column.distinct:,} different values; name a column of "
            f'numbers or categories or, for up to {MAX_CLASSES:,} classes, set "task": "classification"',
            "/target",
        )
    return Goal(task, column.name, distinct_labels(cells))


def _stating_field(job: JobRequest) -> str:
    return "/task" if job.task else "/loss" if job.loss else "/dataset"


def _array_goal(job: JobRequest, dataset: Dataset, stated: Task | None) -> Goal:
    task = stated or ("classification" if dataset.classes else "regression")
    classes = (dataset.labels() or []) if task == "classification" else None
    return Goal(task, None, classes, dataset.target_shape or [])


def find_goal(job: JobRequest, source: Source) -> tuple[Goal, Targets | None]:
    """The goal, and the dataset's targets. A text has none but itself."""
    dataset, stated = source.dataset, _stated_task(job)
    if job.target is not None and dataset.kind != "table":
        way_out = ', or upload the file with the option "kind": "table"' if dataset.kind == "text" else ""
        detail = f"{dataset.id} can't predict {brief(job.target)}: it has no named columns. Leave `target` out{way_out}"
        raise InvalidInput(detail, "/target")
    if dataset.kind == "text":
        if job.task not in (None, "language_model") or (job.loss and job.loss.type not in ("cross_entropy", "nll")):
            detail = "a text trains a language_model, with cross_entropy or nll; leave this out"
            raise InvalidInput(detail, "/task" if job.task not in (None, "language_model") else "/loss")
        return Goal("language_model"), None
    if stated == "language_model":
        raise InvalidInput(f'{dataset.id} is not a text; upload a .txt file, or one with "kind": "text"', "/task")

    goal = _column_goal(job, source, stated) if dataset.kind == "table" else _array_goal(job, dataset, stated)
    with at("dataset" if dataset.kind != "table" and dataset.target_shape is None else _stating_field(job)[1:]):
        targets = goal.targets(source)
    if classes := goal.classes:
        if len(classes) == 1:
            raise InvalidInput(f"every row has the label {brief(classes[0])}; upload at least two classes", "/dataset")
        if len(classes) > max(_FEW_VALUES, dataset.rows / 4) and not isinstance(classes[0], str) and not job.task:
            raise InvalidInput(
                f"the {dataset.rows:,} targets take {len(classes):,} different values, so they may be quantities; "
                'set `task` to "regression" or "classification"',
                "/task",
            )
    return goal, targets
