"""A dataset's targets, as class indices or quantities."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from schemas.base import brief, listed
from schemas.datasets import MAX_CLASSES, Dataset, Label
from schemas.errors import InvalidInput
from schemas.tensors import Array
from services.datasets.encoding import cell_refusals
from services.datasets.files import Source
from services.preprocessing.features import NumberFeature, take_columns
from services.preprocessing.spelling import as_text, find_labels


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


def _unknown_labels(dataset: Dataset, unknown: list[Label], classes: list[Label]) -> InvalidInput:
    return InvalidInput(
        f"{dataset.id} has labels that the training data lacks, {listed(unknown)}; use {listed(classes)}"
    )


def _column_targets(source: Source, target: str, classes: list[Label] | None) -> Targets:
    with cell_refusals():
        cells = take_columns(source.table, [target])[target]
        if classes is None:
            y = NumberFeature(name=target).codes(cells)
            return Targets(np.nan_to_num(y), np.flatnonzero(~np.isnan(y)))
    indices = find_labels(cells, list(map(str, classes)))
    if unknown := distinct_labels(cells.filter(indices < 0)):
        raise _unknown_labels(source.dataset, unknown, classes)
    return Targets(indices.to_numpy().clip(min=0), np.flatnonzero(indices.to_numpy() >= 0))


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
        raise _unknown_labels(dataset, unknown, classes)
    indices = np.array([index.get(label, index.get(str(label))) for label in labels], np.int64)
    return indices[np.unique(y, return_inverse=True)[1]]


def read_targets(source: Source, target: str | None, classes: list[Label] | None, shape: list[int]) -> Targets:
    """Indices in `classes` or, with none, quantities of this shape. In a table they are the column `target`."""
    if source.dataset.kind != "table":
        return Targets(_array_targets(source, classes, shape), np.arange(source.dataset.rows))
    assert target is not None
    targets = _column_targets(source, target, classes)
    if not len(targets.rows):
        raise InvalidInput(f"no row of {source.dataset.id} has a value in the column {brief(target)}; fill it in")
    return targets


def as_columns(y: Array) -> Array:
    """Quantities as a network puts them out: [rows, 1], never [rows]."""
    return y[:, np.newaxis] if y.ndim == 1 else y
