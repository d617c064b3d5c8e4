"""Datasets."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from schemas.base import Omittable, Reply

MAX_CLASSES = 4096  # a confusion matrix of this side is the default limit on numbers

Label = bool | int | float | str
DatasetId = Annotated[str, Field(min_length=1, max_length=64)]


class Column(Reply):
    name: str
    type: Literal["number", "category"]
    missing: int


class Dataset(Reply):
    """A dataset, and how it was read."""

    id: str
    name: str
    kind: Literal["table", "array"]
    builtin: bool
    rows: int
    shape: list[int]
    """Of one sample, channels first."""
    dtype: str
    low: float
    """The smallest input value."""
    high: float
    integers: bool
    """Whether every input is a whole number, as an embedding needs."""
    columns: Omittable[list[Column]] = None
    target: Omittable[str] = None
    """The column that a table's jobs predict."""
    target_shape: list[int] | None
    """Of one sample's target: [] for one label or number, null when the set has no targets."""
    classes: list[Label] | None
    """The distinct labels; null when the targets are quantities."""
    possible_classes: Omittable[list[Label]] = None
    """The distinct targets, when they are taken for quantities but a job could name them as classes."""
    created_at: datetime

    def labels(self) -> list[Label] | None:
        """The classes, for a job that classifies."""
        return self.classes or self.possible_classes

    def features(self) -> list[str]:
        return [column.name for column in self.columns or [] if column.name != self.target]
