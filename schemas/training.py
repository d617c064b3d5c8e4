"""What a job trains, and how well it goes."""

from typing import Annotated, Literal

from pydantic import Field

from schemas.averages import Average
from schemas.base import (
    Count,
    Decay,
    Model,
    Notice,
    Number,
    Omittable,
    Positive,
    Reply,
    Seed,
    example,
    integer,
    written_as,
)
from schemas.datasets import MAX_COLUMNS, ColumnName, DatasetId
from schemas.initializers import Initializer
from schemas.layers.blocks import Network
from schemas.losses import Loss
from schemas.networks import AnalysisReply
from schemas.optimizers import Optimizer
from schemas.schedules import Schedule

Task = Literal["classification", "regression", "language_model"]
ColumnUse = Literal["target", "number", "category", "text", "date", "ignored"]
Precision = Literal["auto", "float32", "bfloat16", "float16"]

Epochs = Annotated[int, *integer(1, 1_000_000)]
Device = Annotated[
    str, Field(pattern=r"^(auto|cpu|cuda(:(0|[1-9][0-9]{0,2}))?)$"), written_as("auto, cpu, cuda or cuda:N")
]
Validation = Annotated[
    Decay | DatasetId, written_as('a share from 0 up to but not including 1, a dataset\'s id, or "folders"')
]
HELD_OUT_SHARE = 0.1
BY_FOLDERS = "folders"  # as `validation`: the split that the dataset's author made


class JobRequest(Model):
    """Only `dataset` is needed: whatever is left out is chosen to suit the data."""

    model_config = example(dataset="digits")

    dataset: DatasetId
    target: ColumnName | None = None
    """The column to predict."""
    exclude: Annotated[list[ColumnName], Field(max_length=MAX_COLUMNS)] = Field(default_factory=list)
    """Columns to leave out. Those of type `id` are left out anyway."""
    columns: dict[ColumnName, ColumnUse] | None = None
    """How each column is used. Those that you don't name go by their type."""
    bins: Annotated[int, *integer(0, 256)] | None = None
    """0 standardizes a table's numbers. More also softens outliers, and adds an input for each of so many quantiles."""
    tokenizer: Literal["char", "word"] | None = None
    context_length: Annotated[int, *integer(1, 2**16)] | None = None
    """How many tokens the network reads."""
    task: Task | None = None
    """Follows from the loss, else from the targets."""
    network: Network | None = None
    initializer: Initializer | None = None
    """Sets the weights of linear, convolution and recurrent layers, and zeroes their biases."""
    loss: Loss | None = None
    optimizer: Optimizer | None = None
    schedule: Schedule | None = None
    """Constant if you name an `optimizer`."""
    average: Average | None = None
    """The averaged weights are the ones validated and kept."""
    epochs: Epochs | None = None
    batch_size: Count | None = None
    clip_grad_norm: Positive | None = None
    validation: Validation | None = None
    """A share of the rows (shuffled and stratified), 0 for none, a dataset's id, or `folders` for the dataset's own
    `splits`. By default `folders` if it has those, and else 0.1."""
    patience: Count | None = None
    """Stop after this many epochs without a better validation loss. None if you name `epochs`."""
    keep: Literal["best", "last"] | None = None
    """`best`, by validation loss, when there is validation."""
    seed: Seed = 0
    device: Device = "auto"
    precision: Precision = "auto"
    threads: Annotated[int, *integer(1, 1024)] | None = None
    """CPU threads. The count changes the last bits of the result."""
    name: Annotated[str, Field(max_length=200)] | None = None

    @property
    def validation_dataset(self) -> str | None:
        return self.validation if isinstance(self.validation, str) and self.validation != BY_FOLDERS else None


class JobSpec(JobRequest):
    """A job with every choice made. The worker settles `device`, `precision` and `threads` when it starts."""

    task: Task
    network: Network
    loss: Loss
    optimizer: Optimizer
    schedule: Schedule
    epochs: Epochs
    batch_size: Count
    validation: Validation = HELD_OUT_SHARE
    keep: Literal["best", "last"]


class JobSummary(Reply):
    """What follows from the spec and the data. A language model's rows are stretches of `context_length` tokens."""

    train_rows: int
    validation_rows: int
    skipped_rows: int
    """Those without a target, and those of a `test` folder that stands beside a `val` one."""
    input_shape: list[int]
    """Of one row, as the network takes it."""
    steps_per_epoch: int
    parameter_count: int


class JobPlan(Reply):
    """What a job would be."""

    spec: JobSpec
    summary: JobSummary
    analysis: AnalysisReply
    """Of the network, for one batch."""
    warnings: list[Notice]


class Progress(Reply):
    epoch: int = 0
    """The epoch under way, from 1."""
    step: int = 0
    """Updates made so far."""
    samples_per_second: float | None = None
    seconds_left: float | None = None


class Scores(Reply):
    """Classification has the first two, and regression the next three, in the target's own units."""

    accuracy: Omittable[Number] = None
    f1: Omittable[Number] = None
    """The mean over classes."""
    rmse: Omittable[Number] = None
    mae: Omittable[Number] = None
    r2: Omittable[Number] = None
    perplexity: Omittable[Number] = None
    """A language model has this, and the `accuracy` of its likeliest token."""


class EpochMetrics(Scores):
    """The scores are those of the validation rows."""

    epoch: int
    train_loss: Number
    validation_loss: Number | None
    lr: Number
    """The rate of the epoch's first update."""
    seconds: float
