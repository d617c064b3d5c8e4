"""Using a trained model."""

from typing import Annotated, Literal, Self

from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from schemas.base import (
    Count,
    Model,
    NonNegative,
    Notice,
    Number,
    Omittable,
    Reply,
    Seed,
    Size,
    example,
    integer,
    invalid,
    written_as,
)
from schemas.datasets import MAX_CLASSES, MAX_COLUMNS, ColumnName, DatasetId, Label, Split, UploadOptions
from schemas.tensors import Array, ReplyTensor, Tensor, TensorRequest
from schemas.training import Scores

ExportFormat = Literal["safetensors", "onnx", "python"]


class PredictOptions(TensorRequest):
    """Which rows to answer, and with what. When files are sent, these go in the query."""

    top_k: Annotated[int, *integer(0, MAX_CLASSES)] | None = None
    """Give each row's so many likeliest classes in place of every probability. 0 gives the labels alone."""
    include: Annotated[list[ColumnName], Field(max_length=MAX_COLUMNS)] = Field(default_factory=list)
    """Columns to send back in `columns`, beside the ids."""
    offset: Size = 0
    """How many rows to pass over."""
    limit: Count | None = None
    """The most rows to take."""


class PredictRequest(PredictOptions):
    """Give one of `input`, `rows` and `dataset`, raw as in the training data."""

    model_config = example(dataset="digits")

    input: Tensor | None = None
    """A batch of samples."""
    rows: Annotated[list[dict[str, Label | None]], Field(fail_fast=True)] | None = None
    """For a table: an object per row, by column name."""
    dataset: DatasetId | None = None
    split: Split | None = None
    """Take only the rows of one of a dataset's `splits`."""
    options: UploadOptions = UploadOptions()
    """Settles what is ambiguous in `rows` or a `dataset`, as it does for a file."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [name for name in ("input", "rows", "dataset") if getattr(self, name) is not None]
        if len(given) != 1:
            raise invalid("give exactly one of `input`, `rows` and `dataset`", given[-1] if given else "input")
        if self.split and not self.dataset:
            raise invalid("only a `dataset` has splits; leave this out", "split")
        allowed = {"decimal", "day_first", "missing_values"} if self.rows is not None else set()
        if not self.dataset and (name := min(self.options.model_dump().keys() - allowed, default=None)):
            raise invalid(f"`{name}` doesn't apply to `{given[0]}`; leave it out", "options", name)
        return self


def _unchecked(shown_as: object) -> tuple[PlainValidator, PlainSerializer]:
    """Annotations for a long list of a reply, which pydantic needn't walk through."""
    return PlainValidator(lambda value: value, json_schema_input_type=shown_as), PlainSerializer(lambda value: value)


class PredictReply(Reply):
    predictions: Annotated[list[Label] | Array, *_unchecked(list[Label] | ReplyTensor)]
    """In the data's own labels or units, in input order."""
    classes: Omittable[list[Label]] = None
    probabilities: Omittable[ReplyTensor] = None
    """[rows, classes]."""
    top_classes: Omittable[Annotated[list[list[Label]], *_unchecked(list[list[Label]])]] = None
    """With `top_k`: each row's likeliest classes, the likeliest first."""
    top_probabilities: Omittable[ReplyTensor] = None
    files: Omittable[list[str]] = None
    """The name of each image or text or, if several tables were sent, of each row's file."""
    lines: Omittable[Annotated[list[int], *_unchecked(list[int])]] = None
    """For a table: each row's line in its file, or its place among the rows, from 1."""
    columns: Omittable[dict[str, Annotated[list[Label | None], *_unchecked(list[Label | None])]]] = None
    """For a table: the cells of its id columns and of those in `include`, as they were sent."""
    warnings: list[Notice] = Field(default_factory=list)


class EvaluateRequest(PredictRequest):
    """As for a prediction, with targets: `rows` and tables hold them in the target's column."""

    target: (
        Annotated[list[Label] | list[list[float]], written_as("a label, a number or a list of numbers for each sample")]
        | None
    ) = None
    """For `input`: each sample's label, number or list of numbers."""

    @model_validator(mode="after")
    def _target_with_input(self) -> Self:
        if (self.input is None) != (self.target is None):
            raise invalid("`input` and `target` go together; `rows` and a `dataset` hold their own targets", "target")
        return self


class EvaluateReply(Scores):
    rows: int
    """Those scored; for a language model, the tokens."""
    skipped_rows: int = 0
    """Those without a target."""
    loss: Number
    classes: Omittable[list[Label]] = None
    confusion_matrix: Omittable[ReplyTensor] = None
    """A row for each true class, a column for each predicted one."""
    top_k_accuracy: Omittable[Number] = None
    """With `top_k`: the share of rows whose class is among so many likeliest."""
    warnings: list[Notice] = Field(default_factory=list)


class GenerateRequest(Model):
    model_config = example(prompt="The ", length=100, temperature=0.8)

    prompt: Annotated[str, Field(max_length=1_000_000)] = ""
    length: Annotated[int, *integer(0, 100_000)] = 200
    """How many tokens to add."""
    temperature: NonNegative = 1.0
    """Lower is tamer; 0 always takes the likeliest token."""
    top_k: Count | None = None
    """Draw from only so many of the likeliest tokens."""
    seed: Seed = 0


class GenerateReply(Reply):
    text: str
    """The prompt, and what follows it."""
    completion: str
    """What follows it."""
    warnings: list[Notice]
