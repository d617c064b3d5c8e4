"""Datasets."""

from typing import Annotated

from fastapi import APIRouter, File, Query, Request, Response, UploadFile

from app.runtime import ContextDep
from app.uploads import UploadRoute
from schemas.base import Page, PageQuery
from schemas.datasets import Dataset

router = APIRouter(route_class=UploadRoute, prefix="/datasets", tags=["Datasets"])


@router.post("", status_code=201)
def upload_dataset(
    request: Request,
    response: Response,
    context: ContextDep,
    file: Annotated[UploadFile, File(description="NPZ with arrays `x` and `y`, or IDX samples, gzipped or not.")],
    labels: Annotated[UploadFile | None, File(description="The labels of IDX samples.")] = None,
) -> Dataset:
    """Upload a dataset. One without targets can be predicted, but not trained on."""
    name = (file.filename or "upload")[:200]
    dataset = context.stores.datasets.upload(name, file.file, labels.file if labels else None, context.limits)
    response.headers["Location"] = request.url_for("get_dataset", dataset_id=dataset.id).path
    return dataset


@router.get("")
def list_datasets(page: Annotated[PageQuery, Query()], context: ContextDep) -> Page[Dataset]:
    """List the uploads, newest first, and then the built-in datasets."""
    return context.stores.datasets.page(page)


@router.get("/{dataset_id}")
def get_dataset(dataset_id: str, context: ContextDep) -> Dataset:
    return context.stores.datasets.get(dataset_id)


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, context: ContextDep) -> None:
    """Delete an upload, unless a queued or running job needs it. Finished models keep working."""
    context.stores.datasets.delete(dataset_id)
