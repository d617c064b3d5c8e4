"""Datasets."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.runtime import Context, ContextDep, runtime_of
from app.traffic import while_connected
from app.uploads import Form, describe_file, describe_form, receive_form
from schemas.base import Page, PageQuery
from schemas.datasets import Dataset

router = APIRouter(prefix="/datasets", tags=["Datasets"])

_FORM = describe_form(
    file=describe_file("A table, plain text, a zip or tar of images or of texts, NPZ or IDX."),
    labels=describe_file("The labels of IDX samples, or a table of the images' labels."),
)


def _add(form: Form, context: Context) -> Dataset:
    (file,), labels = form.files["file"], next(iter(form.files["labels"]), None)
    return context.stores.datasets.add(file, labels, form.options, context.limits)


@router.post("", status_code=201, openapi_extra={"requestBody": {"required": True, "content": _FORM}})
async def upload_dataset(request: Request, response: Response, context: ContextDep) -> Dataset:
    """Upload a table, a text, images or arrays. The reply says how the file was read."""
    async with receive_form(request, file=1, labels=1) as form:
        dataset = await while_connected(request, runtime_of(request).file_pool.run(_add, form, context))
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
