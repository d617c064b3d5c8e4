"""The catalog, and advice."""

from typing import Annotated, get_args

from fastapi import APIRouter, Path, Query

from schemas.base import Page, PageQuery
from schemas.catalog import Advice, CatalogEntry, Kind
from schemas.losses import Goal
from services import advice, catalog

router = APIRouter(tags=["Catalog"])

# A plain string, so that an unknown kind is a 404 with suggestions.
KindName = Annotated[str, Path(description=", ".join(get_args(Kind)), examples=["activations"])]


@router.get("/catalog")
def get_catalog() -> dict[Kind, list[CatalogEntry]]:
    """Describe every type, by kind."""
    return catalog.whole_catalog()


@router.get("/catalog/{kind}")
def list_catalog_kind(kind: KindName, page: Annotated[PageQuery, Query()]) -> Page[CatalogEntry]:
    """Describe the types of one kind."""
    return catalog.list_kind(kind, page)


@router.get("/catalog/{kind}/{type}")
def get_catalog_entry(kind: KindName, name: Annotated[str, Path(alias="type", examples=["sigmoid"])]) -> CatalogEntry:
    """Describe one type: its formula, parameters, uses and pitfalls, with a working example."""
    return catalog.find_type(kind, name)


@router.get("/advice")
def get_advice(task: Goal) -> Advice:
    """Recommend activations, initializers and a loss for a task."""
    return advice.advise(task)
