"""What a model takes. Raw data becomes `codes`, an array, and `transform()` makes batches of those the inputs."""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from torch import nn

from schemas.datasets import UploadOptions
from services.preprocessing.expansion import Expand
from services.preprocessing.features import Feature, TextFeature, code_count
from services.preprocessing.scaling import Scale, Scaling
from services.preprocessing.tokens import Vocabulary
from services.readers.cells import Table, as_text
from services.readers.table_format import TableFormat


class AsIndices(nn.Module):
    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        return codes.long()


class ArrayInputs(BaseModel):
    """The codes are the raw samples, or an image's pixels from 0 to 255."""

    kind: Literal["array", "images"]
    shape: list[int]
    scaling: Scaling | None  # None when the samples are an embedding's indices
    white_levels: dict[str, float] = {}  # of the training images that had more than 8 bits
    labelling: UploadOptions = UploadOptions()  # the options that found the training images' labels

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
    table_format: TableFormat

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def quantities(self) -> set[str]:
        return {feature.name for feature in self.features if feature.type in ("number", "date")}

    def codes(self, table: Table) -> NDArray[Any]:
        """[rows, codes], in the order of the features."""
        codes = np.column_stack([feature.codes(table[feature.name]) for feature in self.features])
        return codes.astype(np.float64, copy=False)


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

    def by_feature(self, codes: NDArray[Any]) -> Iterator[tuple[Feature, NDArray[Any]]]:
        """Each feature, and its first code for every row."""
        starts = accumulate(map(code_count, self.features), initial=0)
        return ((feature, codes[:, start]) for feature, start in zip(self.features, starts, strict=False))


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
        return self.vocabulary.encode_cells(join_cells({name: table[name] for name in self.names}))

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
