"""Using a trained model."""

from typing import Annotated, Literal, Self

from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from schemas.base import Count, Model, NonNegative, Notice, Number, Omittable, Reply, Seed, example, integer, invalid
from schemas.datasets import DatasetId, Label
from schemas.tensors import Array, ReplyTensor, Tensor, TensorRequest
from schemas.training import Scores

ExportFormat = Literal["safetensors", "onnx", "python"]


class PredictRequest(TensorRequest):
    """Give one of `input`, `rows` and `dataset`, raw as in the training data."""

    model_config = example(dataset="digits")

    input: Tensor | None = None
    """A batch of samples."""
    rows: Annotated[list[dict[str, Label | None]], Field(fail_fast=True)] | None = None
    """For a table: an object per row, by column name."""
    dataset: DatasetId | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [name for name in ("input", "rows", "dataset") if getattr(self, name) is not None]
        if len(given) != 1:
            raise invalid("give exactly one of `input`, `rows` and `dataset`", given[-1] if given else "input")
        return self


class PredictReply(Reply):
    predictions: Annotated[
        list[Label] | Array,
        PlainValidator(lambda value: value, json_schema_input_type=list[Label] | ReplyTensor),
        PlainSerializer(lambda value: value),
    ]
    """In the data's own labels or units, in input order."""
    classes: Omittable[list[Label]] = None
    probabilities: Omittable[ReplyTensor] = None
    """[rows, classes]."""
    files: Omittable[list[str]] = None
    """The name of each image or, if several tables were sent, of each row's file."""
    warnings: list[Notice] = Field(default_factory=list)


class EvaluateRequest(Model):
    model_config = example(dataset="digits")

    dataset: DatasetId


class EvaluateReply(Scores):
    rows: int
    """Those scored; for a language model, the tokens."""
    skipped_rows: int = 0
    """Those without a target."""
    loss: Number
    classes: Omittable[list[Label]] = None
    confusion_matrix: Omittable[ReplyTensor] = None
    """A row for each true class, a column for each predicted one."""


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
