"""Using a trained model."""

from typing import Annotated, Self

from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from schemas.base import Model, Number, Omittable, Reply, example, invalid
from schemas.datasets import DatasetId, Label
from schemas.tensors import Array, ReplyTensor, Tensor, TensorRequest
from schemas.training import Scores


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


class EvaluateRequest(Model):
    model_config = example(dataset="digits")

    dataset: DatasetId


class EvaluateReply(Scores):
    rows: int
    loss: Number
    classes: Omittable[list[Label]] = None
    confusion_matrix: Omittable[ReplyTensor] = None
    """A row for each true class, a column for each predicted one."""
