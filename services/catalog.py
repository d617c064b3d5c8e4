"""The catalog, assembled from the text that sits on each spec class."""

import inspect
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from schemas.activations import ActivationSpec
from schemas.averages import AverageSpec
from schemas.base import Page, PageQuery, brief, fold, suggest
from schemas.catalog import CatalogEntry, CatalogExample, CatalogParameter, Kind
from schemas.errors import NotFound
from schemas.initializers import InitializerSpec
from schemas.layers.blocks import LAYER_BASES
from schemas.losses import LossSpec
from schemas.objectives import ObjectiveSpec
from schemas.optimizers import OptimizerSpec
from schemas.schedules import ScheduleSpec
from schemas.specs import Spec, types_of


@dataclass(frozen=True)
class _Shelf:
    """One kind: its types, where torch keeps them, and the request that its examples are made from."""

    bases: tuple[type[Spec], ...]
    torch_module: str
    path: str
    field: str
    request: dict[str, Any]


_DESCENT = {"optimizers": [{"type": "adam", "lr": 0.1}], "objective": "himmelblau", "start": [-1.5, 2], "steps": 10}
_SHELVES: dict[Kind, _Shelf] = {
    "activations": _Shelf(
        (ActivationSpec,), "torch.nn", "/v1/activations/evaluate", "activation", {"input": [-2, -0.5, 0, 0.5, 2]}
    ),
    "losses": _Shelf((LossSpec,), "torch.nn", "/v1/losses/evaluate", "loss", {"input": [0.5, 4], "target": [0, 1]}),
    "initializers": _Shelf(
        (InitializerSpec,), "torch.nn.init", "/v1/initializers/sample", "initializer", {"shape": [64, 32]}
    ),
    "layers": _Shelf(LAYER_BASES, "torch.nn", "/v1/networks/analyze", "network", {"input_shape": [2, 8, 16]}),
    "optimizers": _Shelf((OptimizerSpec,), "torch.optim", "/v1/optimizers/simulate", "optimizers", _DESCENT),
    "schedules": _Shelf(
        (ScheduleSpec,), "torch.optim.lr_scheduler", "/v1/schedules/simulate", "schedule", {"lr": 0.1, "steps": 12}
    ),
    "averages": _Shelf(
        (AverageSpec,), "torch.optim.swa_utils", "/v1/averages/simulate", "average", {"input": [10, 9, 8, 7]}
    ),
    "objectives": _Shelf((ObjectiveSpec,), "", "/v1/optimizers/simulate", "objective", _DESCENT),
}


def _example(shelf: _Shelf, name: str, spec: type[Spec]) -> CatalogExample:
    written: Any = {"type": name, **spec.guide.example}
    if isinstance(shelf.request.get(shelf.field), list):
        written = [written]
    body = {shelf.field: None} | shelf.request | spec.guide.request | {shelf.field: written}
    if axes := getattr(spec, "axes", None):  # one guide serves a layer's 1d, 2d and 3d forms
        body["input_shape"] = [2, 3, *[16] * axes]
    return CatalogExample(path=shelf.path, body=body)


def _accepts(field: FieldInfo) -> dict[str, Any]:
    schema = TypeAdapter(field.rebuild_annotation()).json_schema()
    if "$defs" in schema:  # it holds other specs, which have entries of their own
        return {"type": schema["type"]} if "type" in schema else {}
    return schema


def _entry(kind: Kind, name: str, spec: type[Spec]) -> CatalogEntry:
    shelf, guide = _SHELVES[kind], spec.guide
    parameters = [
        CatalogParameter(
            name=parameter,
            required=field.is_required(),
            default=None if field.is_required() else to_jsonable_python(field.default),
            description=field.description,
            accepts=_accepts(field),
        )
        for parameter, field in spec.model_fields.items()
        if parameter != "type"
    ]
    return CatalogEntry(
        kind=kind,
        type=name,
        aliases=list(spec.aliases),
        summary=inspect.cleandoc(spec.__doc__ or ""),
        formula=guide.formula,
        derivative=guide.derivative,
        range=guide.range,
        parameters=parameters,
        torch=f"{shelf.torch_module}.{spec.torch_name}" if spec.torch_name else None,
        follows=getattr(spec, "follows", None),
        target_form=getattr(spec, "target_form", None),
        when_to_use=guide.use,
        pitfalls=guide.pitfalls,
        example=_example(shelf, name, spec),
    )


@cache
def whole_catalog() -> dict[Kind, list[CatalogEntry]]:
    """Every type by kind. Activations are listed among the layers too."""
    return {
        kind: [_entry(kind, name, spec) for name, spec in types_of(*shelf.bases).items()]
        for kind, shelf in _SHELVES.items()
    }


def _entries(kind: str) -> list[CatalogEntry]:
    for known, entries in whole_catalog().items():
        if known == kind:
            return entries
    raise NotFound(f"there is no kind {brief(kind)}. {suggest(kind, _SHELVES)}")


def list_kind(kind: str, query: PageQuery) -> Page[CatalogEntry]:
    entries, start = _entries(kind), int(query.after or 0)
    stop = start + query.limit
    return Page[CatalogEntry](items=entries[start:stop], next=str(stop) if stop < len(entries) else None)


def find_type(kind: str, name: str) -> CatalogEntry:
    entries = _entries(kind)
    for entry in entries:
        if fold(name) in map(fold, (entry.type, *entry.aliases)):
            return entry
    torch_names = {entry.torch.rpartition(".")[2]: entry.type for entry in entries if entry.torch}
    raise NotFound(f"{kind} has no type {brief(name)}. {suggest(name, [entry.type for entry in entries], torch_names)}")
