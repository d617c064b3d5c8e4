"""What a model takes. Raw data becomes `codes`, an array, and `transform()` makes batches of those the inputs."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from torch import nn

from .expansion import Expand
from .features import Feature, Table, TextFeature, code_count, rows_to_table, take_columns
from .scaling import Scale, Scaling
from .spelling import as_text, without_missing
from .tokens import Vocabulary


class AsIndices(nn.Module):
    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        return codes.long()


class ArrayInputs(BaseModel):
    """The codes are the raw samples, or an image's pixels from 0 to 255."""

    kind: Literal["array", "images"]
    shape: list[int]
    scaling: Scaling | None  # None when the samples are an embedding's indices

    @property
    def dtype(self) -> str:
        if self.scaling is None:
            return "int64"
        is_far_from_zero = any(abs(m) > 100 * s for m, s in zip(self.scaling.mean, self.scaling.std, strict=True))
        return "float64" if is_far_from_zero else "float32"

    def transform(self) -> nn.Module:
        return Scale(self.scaling, len(self.shape)) if self.scaling else AsIndices()


class _Columns(BaseModel):
    features: list[Feature]
    missing_values: list[str]

    def _columns(self, table: Table) -> Table:
        taken = take_columns(table, [feature.name for feature in self.features])
        return {name: without_missing(cells, self.missing_values) for name, cells in taken.items()}

    def codes(self, table: Table) -> NDArray[Any]:
        """[rows, codes], in the order of the features."""
        columns = self._columns(table)
        codes = np.column_stack([feature.codes(columns[feature.name]) for feature in self.features])
        return codes.astype(np.float64, copy=False)

    def codes_of_rows(self, rows: Sequence[Mapping[str, object]]) -> NDArray[Any]:
        return self.codes(rows_to_table(rows, self.features))


class TableInputs(_Columns):
    """Columns as one row of numbers."""

    kind: Literal["table"] = "table"
    dtype: ClassVar = "float64"
    robust: bool

    @cached_property
    def shape(self) -> list[int]:
        return [self.transform().width]

    def transform(self) -> Expand:
        return Expand(self.features, self.robust)

    def count_unseen(self, codes: NDArray[Any]) -> dict[str, int]:
        """By column, how many rows have a category like none in training."""
        counts, position = {}, 0
        for feature in self.features:
            if feature.type == "category" and not feature.trains_others:
                counts[feature.name] = int(np.count_nonzero(codes[:, position] == len(feature.values)))
            position += code_count(feature)
        return {name: count for name, count in counts.items() if count}


class TextInputs(_Columns):
    """Columns of text, joined, as one sequence of tokens. The first feature holds the vocabulary of them all."""

    kind: Literal["text"] = "text"
    dtype: ClassVar = "int64"

    @property
    def vocabulary(self) -> Vocabulary:
        assert isinstance(self.features[0], TextFeature)
        return self.features[0].vocabulary

    @property
    def shape(self) -> list[int]:
        return [self.vocabulary.context_length]

    def codes(self, table: Table) -> NDArray[Any]:
        return self.vocabulary.encode_cells(join_cells(self._columns(table)))

    def transform(self) -> nn.Module:
        return AsIndices()


class CorpusInputs(BaseModel):
    """Stretches of a text, as tokens."""

    kind: Literal["corpus"] = "corpus"
    dtype: ClassVar = "int64"
    vocabulary: Vocabulary

    @property
    def shape(self) -> list[int]:
        return [self.vocabulary.context_length]

    def transform(self) -> nn.Module:
        return AsIndices()


Inputs = Annotated[ArrayInputs | TableInputs | TextInputs | CorpusInputs, Field(discriminator="kind")]


def join_cells(table: Table) -> pl.Series:
    return pl.select(pl.concat_str(map(as_text, table.values()), separator=" ", ignore_nulls=True)).to_series()
