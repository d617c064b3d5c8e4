"""A table's columns as codes: numbers that need no more than arithmetic to become a network's inputs."""

from typing import Annotated, Any, Literal

import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from services.preprocessing.labels import find_labels
from services.preprocessing.tokens import Vocabulary
from services.readers.cells import as_text


class _Feature(BaseModel):
    name: str


class _Quantity(_Feature):
    """One code: the value, or NaN if it is missing."""

    mean: float = 0
    std: float = 1
    bounds: tuple[float, float] | None = None  # the least and the greatest value in the training file
    flags_missing: bool = False
    knots: list[float] = []  # standardized quantiles; the network also gets how far the value is from each to the next
    periods: list[float] = []  # the network also gets the sine and cosine of the value's phase in each


class NumberFeature(_Quantity):
    type: Literal["number"] = "number"

    def codes(self, values: pl.Series) -> NDArray[Any]:
        return values.to_numpy()


class DateFeature(_Quantity):
    """Its value is the seconds since 1970."""

    type: Literal["date"] = "date"

    def codes(self, values: pl.Series) -> NDArray[Any]:
        return (values.dt.epoch("ms") / 1000).to_numpy()


class CategoryFeature(_Feature):
    """One code: the position in `values`, where None stands for a missing cell, or one past their end."""

    type: Literal["category"] = "category"
    values: list[str | None]
    trains_others: bool  # whether training met values too rare to be listed

    def codes(self, cells: pl.Series) -> NDArray[Any]:
        return find_labels(cells, self.values).replace(-1, len(self.values)).to_numpy()

    def slots(self) -> list[float]:
        """What each code sets its input to. An input that never trained stays 0, since its weights are random."""
        return [1.0] * len(self.values) + [float(self.trains_others)]


class TextFeature(_Feature):
    """A code for each of the first tokens."""

    type: Literal["text"] = "text"
    vocabulary: Vocabulary

    def codes(self, cells: pl.Series) -> NDArray[Any]:
        return self.vocabulary.encode_cells(as_text(cells))

    def slots(self) -> list[float]:
        return [0.0, 0.0] + [1.0] * len(self.vocabulary.tokens)


Feature = Annotated[NumberFeature | DateFeature | CategoryFeature | TextFeature, Field(discriminator="type")]


def code_count(feature: Feature) -> int:
    return feature.vocabulary.context_length if feature.type == "text" else 1
