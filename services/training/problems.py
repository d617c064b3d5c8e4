"""A job and its data, up to the network: what is learned, from which rows, and in what form."""

from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np

from schemas.base import Notice
from schemas.datasets import Split, UploadOptions
from schemas.errors import InvalidInput
from schemas.tensors import Array
from schemas.training import BY_FOLDERS, HELD_OUT_SHARE, JobRequest
from services.datasets.files import Source
from services.datasets.fitting import fit_corpus_vocabulary
from services.datasets.splits import held_out_count, split
from services.datasets.targets import Targets
from services.preprocessing.inputs import ArrayInputs, CorpusInputs, Inputs, TableInputs, TextInputs
from services.preprocessing.tokens import Vocabulary
from services.training import recipes
from services.training.columns import column_uses, column_warnings, fit_columns
from services.training.goals import Goal, find_goal

_MOST_CORPUS_TOKENS = 10_000


@dataclass(frozen=True)
class Problem:
    """For a text, the rows are its tokens, and `y` holds them."""

    goal: Goal
    inputs: Inputs  # an array's scaling depends on the network, and is still to be fitted
    y: Array
    train_rows: Array
    held_out_rows: Array
    choices: dict[str, Any] = field(default_factory=dict)  # the fields of the spec that this settles
    warnings: list[Notice] = field(default_factory=list)

    @property
    def vocabulary(self) -> Vocabulary | None:
        return self.inputs.vocabulary if isinstance(self.inputs, TextInputs | CorpusInputs) else None

    @property
    def stride(self) -> int:
        """How many rows make one sample."""
        return self.inputs.shape[0] if self.inputs.kind == "corpus" else 1

    @property
    def samples(self) -> int:
        """In an epoch. A text leaves room for each epoch to cut it at other places."""
        return len(self.train_rows) if self.inputs.kind != "corpus" else len(self.train_rows) // self.stride - 1


def _held_out(job: JobRequest, rows: int, unit: str) -> int:
    held_out = held_out_count(rows, job.validation) if isinstance(job.validation, float | int) else 0
    if rows - held_out < 2:
        detail = f"this leaves {rows - held_out} of {rows} {unit} to train on; hold fewer out, or add {unit}"
        raise InvalidInput(detail, "/validation" if rows > 1 else "/dataset")
    return held_out


def _corpus_problem(job: JobRequest, source: Source, goal: Goal) -> Problem:
    text = source.text
    trained = text[: len(text) - _held_out(job, len(text), "characters")]
    vocabulary = fit_corpus_vocabulary(trained, job.tokenizer or "char", 1, _MOST_CORPUS_TOKENS)
    head, tail = vocabulary.encode_corpus(trained), vocabulary.encode_corpus(text[len(trained) :])
    length = job.context_length or recipes.context_length(len(head))
    if len(head) < 3 * length:
        detail = f"{len(head):,} tokens are too few to train a context of {length} on; send at least {3 * length:,}"
        raise InvalidInput(detail, "/context_length" if job.context_length else "/dataset")
    inputs = CorpusInputs(vocabulary=vocabulary.model_copy(update={"context_length": length}))
    rows = np.arange(len(head) + len(tail), dtype=np.uint32)
    # The last token trained on is the context of the first one held out.
    held_out = rows[len(head) - 1 :] if len(tail) else rows[:0]
    choices = {"tokenizer": vocabulary.tokenizer, "context_length": length}
    return Problem(goal, inputs, np.concatenate([head, tail]), rows[: len(head)], held_out, choices)


def _table_problem(job: JobRequest, source: Source, goal: Goal, targets: Targets, train: Array, held: Array) -> Problem:
    assert goal.target is not None
    uses = column_uses(job, source, goal.target)
    bins = job.bins if job.bins is not None else 0 if job.network else recipes.bins(len(train), len(uses))
    inputs = fit_columns(job, source, uses, goal.task == "regression", train, bins)
    choices: dict[str, Any] = {"columns": uses, "bins": bins if isinstance(inputs, TableInputs) else None}
    for feature in reversed(inputs.features):
        if feature.type == "text":
            choices |= feature.vocabulary.model_dump(include={"tokenizer", "context_length"})
    warnings = column_warnings(job, source, uses)
    if skipped := source.dataset.rows - len(targets.rows):
        detail = f"{skipped:,} of the {source.dataset.rows:,} rows have no target, and are left out"
        warnings.append(Notice(code="rows_without_target", detail=detail))
    return Problem(goal, inputs, targets.y, train, held, choices, warnings)


def _split_by_folders(source: Source, rows: Array) -> tuple[Array, Array]:
    """The author's split of the rows that have a target. A `test` folder validates only if there is no other."""
    train, validation, test = (np.intersect1d(source.rows_of(name), rows) for name in get_args(Split))
    if len(train) < 2:
        raise InvalidInput("the training folder has under two samples; add some, or set `validation`", "/dataset")
    return train, validation if len(validation) else test


def _pose(job: JobRequest, source: Source) -> Problem:
    dataset, (goal, targets) = source.dataset, find_goal(job, source)
    if targets is None:
        return _corpus_problem(job, source, goal)
    rows = targets.rows
    labels = targets.y[rows] if goal.classes else None
    if job.validation == BY_FOLDERS:
        train, held = _split_by_folders(source, rows)
    else:
        train, held = (rows[part] for part in split(len(rows), _held_out(job, len(rows), "rows"), labels, job.seed))
    if dataset.kind == "table":
        return _table_problem(job, source, goal, targets, train, held)
    kind: Any = dataset.kind
    inputs, manifest = ArrayInputs(kind=kind, shape=dataset.shape or [], scaling=None), source.manifest
    inputs.white_levels = manifest.white_levels
    inputs.labelling = UploadOptions(**manifest.options.model_dump(include={"class_level", "label_column"}))
    return Problem(goal, inputs, targets.y, train, held)


def pose(job: JobRequest, source: Source) -> Problem:
    """The same job and data always give the same problem, and so does the job once it is resolved."""
    if job.validation is None:
        job = job.model_copy(update={"validation": BY_FOLDERS if source.dataset.splits else HELD_OUT_SHARE})
    elif job.validation == BY_FOLDERS and not source.dataset.splits:
        detail = f"{source.dataset.id} didn't come in folders such as train and val; give a share, such as 0.1"
        raise InvalidInput(detail, "/validation")
    problem = _pose(job, source)
    problem.choices["validation"] = job.validation
    settled = {name for name, value in problem.choices.items() if value is not None}
    for name in ("columns", "bins", "tokenizer", "context_length"):
        if getattr(job, name) is not None and name not in settled:
            needs = "text" if name in ("tokenizer", "context_length") else "a table with numbers or categories"
            raise InvalidInput(f"`{name}` is for {needs}, which this job doesn't read; leave it out", f"/{name}")
    if job.exclude and "columns" not in settled:
        raise InvalidInput(f"{source.dataset.id} has no named columns; leave `exclude` out", "/exclude")
    return problem
