"""A model's answer for some rows, as the service and the exported package both give it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from schemas.base import Notice, listed
from schemas.errors import InvalidInput
from schemas.tensors import Array
from services.preprocessing.encoding import Encoded
from services.preprocessing.inputs import Inputs, TableInputs
from services.preprocessing.outputs import Outputs

_OUTPUTS_PER_CHUNK = 2**22


def check_finite(outputs: torch.Tensor, first_row: int = 0) -> torch.Tensor:
    if (broken := ~outputs.isfinite().flatten(1).all(1)).any():
        row = first_row + int(broken.nonzero()[0])
        raise InvalidInput(f"row {row} is so far outside the training data that the network overflows; check its units")
    return outputs


def input_warnings(inputs: Inputs, codes: Array) -> list[Notice]:
    """Say which rows are unlike any that the model was trained on."""
    unseen: dict[str, int] = {}
    outside: dict[str, Array] = {}
    for feature, values in inputs.by_feature(codes) if isinstance(inputs, TableInputs) else ():
        if feature.type == "category" and not feature.trains_others:
            if count := int(np.count_nonzero(values == len(feature.values))):
                unseen[feature.name] = count
        elif bounds := getattr(feature, "bounds", None):
            outside[feature.name] = (values < bounds[0]) | (values > bounds[1])
    outside = {name: rows for name, rows in outside.items() if rows.any()}
    warnings = []
    if unseen:
        total = sum(unseen.values())
        detail = f"categories that training never met tell the model nothing: in {listed(unseen)} ({total:,} in all)"
        warnings.append(Notice(code="unseen_categories", detail=detail))
    if outside:
        count = int(np.logical_or.reduce(list(outside.values())).sum())
        detail = (
            f"{count:,} of the {len(codes):,} rows have values outside the range of the training data, in "
            f"{listed(outside)}, so their predictions are extrapolations"
        )
        warnings.append(Notice(code="outside_training_range", detail=detail))
    return warnings


def check_top_k(outputs: Outputs, top_k: int | None) -> None:
    if top_k is not None and not outputs.classes:
        raise InvalidInput(
            "this model predicts quantities, so it has no likeliest classes; leave `top_k` out", "/top_k"
        )


def answer(
    inputs: Inputs, outputs: Outputs, network: Callable[[Array], torch.Tensor], rows: Encoded, top_k: int | None
) -> dict[str, Any]:
    """The fields of a prediction's reply. `network` takes codes. With `top_k`, no row keeps all its probabilities."""
    check_top_k(outputs, top_k)
    classes, parts = outputs.classes, []
    size = max(_OUTPUTS_PER_CHUNK // (len(classes or []) or math.prod(outputs.shape)), 1)
    for start in range(0, max(len(rows.codes), 1), size):
        values = outputs.decode(check_finite(network(rows.codes[start : start + size]), start))
        kept = (values,) if top_k is None else values.topk(min(top_k, values.shape[1]))
        parts.append((values.argmax(1), *kept) if classes else kept)
    fields = [(torch.cat(field) if len(field) > 1 else field[0]).numpy() for field in zip(*parts, strict=True)]

    reply: dict[str, Any] = {"predictions": fields[0]}
    if classes:
        labels = np.array(classes, dtype=object)
        reply["predictions"] = labels[fields[0]].tolist()
        if top_k is None:
            reply |= {"classes": classes, "probabilities": fields[1]}
        elif top_k:
            reply |= {"classes": classes, "top_classes": labels[fields[2]].tolist(), "top_probabilities": fields[1]}
    joins = {"files": rows.files, "lines": None if rows.lines is None else rows.lines.tolist(), "columns": rows.columns}
    reply |= {name: value for name, value in joins.items() if value is not None}
    return reply | {"warnings": rows.warnings + input_warnings(inputs, rows.codes)}
