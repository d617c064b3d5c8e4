"""A dataset's targets, as class indices or quantities."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from schemas.base import brief, listed
from schemas.datasets import MAX_CLASSES, Label
from schemas.errors import InvalidInput
from schemas.tensors import Array
from services.datasets.files import Source
from services.datasets.tables import retype
from services.preprocessing.labels import find_labels
from services.readers.cells import as_text


@dataclass(frozen=True)
class Targets:
    y: Array  # for every row of the dataset
    rows: Array  # those that have one


def distinct_labels(cells: pl.Series) -> list[Label]:
    """A column's values as classes, in order."""
    distinct = cells.drop_nulls().unique().sort()
    if not cells.dtype.is_numeric():
        return sorted(as_text(distinct), key=lambda label: (label.lower(), label))
    return [int(label) if label.is_integer() else label for label in distinct.cast(pl.Float64)]


def _unknown_labels(unknown: list[Label], classes: list[Label]) -> InvalidInput:
    return InvalidInput(f"this has labels that the training data lacks, {listed(unknown)}; use {listed(classes)}")


def column_targets(cells: pl.Series, name: str, classes: list[Label] | None) -> Targets:
    """A column as indices in `classes` or, with none, as quantities."""
    if classes is None:
        y = cells.to_numpy()
        targets = Targets(np.nan_to_num(y), np.flatnonzero(~np.isnan(y)))
    else:
        indices = find_labels(cells, list(map(str, classes)))
        if unknown := distinct_labels(cells.filter(indices < 0)):
            raise _unknown_labels(unknown, classes)
        targets = Targets(indices.to_numpy().clip(min=0), np.flatnonzero(indices.to_numpy() >= 0))
    if not len(targets.rows):
        raise InvalidInput(f"no row has a value in the column {brief(name)}; fill it in")
    return targets


def _array_targets(source: Source, classes: list[Label] | None, shape: list[int]) -> Array:
    dataset = source.dataset
    if dataset.target_shape is None:
        way_out = "a folder per class" if dataset.kind == "images" else "a `labels` file or an array `y`"
        raise InvalidInput(f"{dataset.id} has no targets; upload it with {way_out}")
    if dataset.target_shape != shape:
        raise InvalidInput(f"each target of {dataset.id} has shape {dataset.target_shape}, but it must be {shape}")
    y = source.samples.y
    assert y is not None
    if classes is None:
        if dataset.classes and isinstance(dataset.classes[0], str):
            raise InvalidInput(f"the targets of {dataset.id} are text, but regression needs numbers")
        return y
    if not (labels := dataset.labels()):
        raise InvalidInput(
            f"classification needs one label per row, a whole number or text, of at most {MAX_CLASSES:,} kinds; "
            f"the targets of {dataset.id} are quantities, or too many. Merge labels, or train a regression"
        )
    index = {key: number for number, label in enumerate(classes) for key in (str(label), label)}  # a folder "7" is 7
    if unknown := [label for label in labels if label not in index and str(label) not in index]:
        raise _unknown_labels(unknown, classes)
    indices = np.array([index.get(label, index.get(str(label))) for label in labels], np.int64)
    return indices[np.unique(y, return_inverse=True)[1]]


def read_targets(source: Source, target: str | None, classes: list[Label] | None, shape: list[int]) -> Targets:
    """Indices in `classes` or, with none, quantities of this shape. In a table they are the column `target`."""
    if source.dataset.kind != "table":
        return Targets(_array_targets(source, classes, shape), np.arange(source.dataset.rows))
    assert target is not None
    cells = source.table[target]
    if classes is None and not cells.dtype.is_numeric():
        cells = retype(source, target, "number").values
    return column_targets(cells, target, classes)


def as_columns(y: Array) -> Array:
    """Quantities as a network puts them out: [rows, 1], never [rows]."""
    return y[:, np.newaxis] if y.ndim == 1 else y
