"""Whether other data fits what a model is trained on."""

from collections.abc import Sequence

import numpy as np

from schemas.base import brief
from schemas.datasets import MAX_CLASSES, Dataset, Label
from schemas.errors import InvalidInput, json_pointer
from schemas.tensors import Array


def check_sample_shape(shape: Sequence[int], expected: Sequence[int]) -> None:
    """Samples may be flat, or differ by axes of one; any other shape would put values in the wrong places."""
    significant = [size for size in shape if size != 1]
    if significant not in ([size for size in expected if size != 1], [int(np.prod(expected))]):
        raise InvalidInput(
            f"each sample has shape {list(shape)}, but the model takes {list(expected)}; "
            f"give a batch, [rows, {', '.join(map(str, expected))}], also for one sample"
        )


def check_indices(dataset: Dataset, vocabulary: int) -> None:
    if not dataset.integers or dataset.low < 0 or dataset.high >= vocabulary:
        raise InvalidInput(
            f"the embedding takes whole numbers from 0 to {vocabulary - 1}, but {dataset.id} holds "
            f"{'whole numbers' if dataset.integers else 'fractions'} from {dataset.low:g} to {dataset.high:g}"
        )


def check_targets(dataset: Dataset, classes: list[Label] | None, target_shape: list[int]) -> None:
    """Refuse a dataset whose targets can't be scored against these classes or, with none, these quantities."""
    if dataset.target_shape is None:
        raise InvalidInput(f"{dataset.id} has no targets; upload it with a `labels` file or an array `y`")
    if dataset.target_shape != target_shape:
        raise InvalidInput(
            f"each target of {dataset.id} has shape {dataset.target_shape}, but it must be {target_shape}"
        )
    if classes is None:
        if dataset.classes and isinstance(dataset.classes[0], str):
            raise InvalidInput(f"the targets of {dataset.id} are text, but regression needs numbers")
    elif not (labels := dataset.labels()):
        raise InvalidInput(
            f"classification needs one label per row, a whole number or text, of at most {MAX_CLASSES:,} kinds; "
            f"the targets of {dataset.id} are quantities, or too many. Merge labels, or train a regression"
        )
    elif unknown := sorted(set(labels) - set(classes)):
        detail = f"{dataset.id} has labels that the training data lacks, {brief(unknown)}"
        raise InvalidInput(f"{detail}; use {brief(classes)}")


def rows_to_array(rows: list[dict[str, Label | None]], features: list[str]) -> Array:
    """Line a table's rows up by column name. Order, letter case and extra columns don't matter."""
    if not features:
        raise InvalidInput("this model was trained on arrays, which have no column names; send `input`")
    keys = [name.casefold() for name in features]
    array = np.empty((len(rows), len(features)))
    for number, row in enumerate(rows):
        cells = {name.strip().casefold(): value for name, value in row.items()}
        for column, (key, name) in enumerate(zip(keys, features, strict=True)):
            if key not in cells:
                raise InvalidInput(f"the column {name!r} is missing; add it", json_pointer(number, name))
            value = cells[key]
            try:
                array[number, column] = float(str(value).replace("_", "?"))  # Python reads "1_0" as ten
            except ValueError:
                raise InvalidInput(f"{brief(value)} is not a number; give one", json_pointer(number, name)) from None
    return array
