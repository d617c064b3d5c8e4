"""Using a job's model."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Request, Response

from app.formats import MEDIA_TYPES, requested_format
from app.routes import LIGHT_BODY_BYTES, Handler, HeavyRoute, calculate
from app.runtime import Context, ContextDep, runtime_of
from app.traffic import declared_size, while_connected
from app.uploads import Form, describe_file, describe_form, is_multipart, receive_form
from app.wire import parse, respond
from schemas.errors import at
from schemas.predictions import (
    EvaluateReply,
    EvaluateRequest,
    ExportFormat,
    GenerateReply,
    GenerateRequest,
    PredictReply,
    PredictRequest,
)
from services.training import export, predict

T = TypeVar("T")

_MOST_FILES = 1000
_FORM = describe_form(
    file={
        "type": "array",
        "items": describe_file("A table, an image, a zip of images, NPZ or IDX, raw as in training."),
    }
)
_EXPORTS = {
    "safetensors": ("safetensors", "application/octet-stream"),
    "onnx": ("onnx", "application/octet-stream"),
    "python": ("zip", "application/zip"),
}
_EXPORTED = {media_type: {"schema": {"type": "string", "format": "binary"}} for _, media_type in _EXPORTS.values()}


async def _in_file_pool(request: Request, function: Callable[..., T], *arguments: Any) -> T:
    return await while_connected(request, runtime_of(request).file_pool.run(function, *arguments))


class ModelRoute(HeavyRoute):
    """Work that grows with a stored dataset or a model, rather than with the body, gets the limits of a file's."""

    def is_long(self, body: bytes, context: Context) -> bool:
        return True

    async def answer(self, request: Request, file_format: str) -> bytes | memoryview:
        context = runtime_of(request).context
        if declared_size(request.scope) < LIGHT_BODY_BYTES:
            body = await request.body()
            if len(body) < LIGHT_BODY_BYTES and self.is_long(body, context):
                return await _in_file_pool(
                    request, calculate, self.endpoint, body, context, request.path_params, file_format
                )
        return await super().answer(request, file_format)


def _predict_files(job_id: str, form: Form, context: Context, file_format: str) -> tuple[bytes, dict[str, str]]:
    """The reply and its headers. A table has no place for warnings, yet one may say that rows were skipped."""
    model, uploads = context.stores.jobs.model(job_id), form.files["file"] + form.files["files"]
    reply = predict.predict_files(model, uploads, form.options, context.limits)
    codes = ", ".join(sorted({warning.code for warning in reply.warnings}))
    return respond(None, reply, file_format), {"X-Warnings": codes} if codes and file_format == "csv" else {}


class PredictRoute(ModelRoute):
    """Takes files too."""

    def is_long(self, body: bytes, context: Context) -> bool:
        return b"dataset" in body and parse(body, PredictRequest, context.limits).dataset is not None

    def get_route_handler(self) -> Handler:
        handle_json = super().get_route_handler()

        async def handle(request: Request) -> Response:
            if not is_multipart(request):
                return await handle_json(request)
            job_id, file_format = request.path_params["job_id"], requested_format(request, PredictReply)
            async with receive_form(request, file=_MOST_FILES, files=_MOST_FILES) as form:
                content, headers = await _in_file_pool(
                    request, _predict_files, job_id, form, runtime_of(request).context, file_format
                )
            return Response(content, headers=headers, media_type=MEDIA_TYPES[file_format])

        return handle


def predict_with_job(job_id: str, body: PredictRequest, context: ContextDep) -> PredictReply:
    """Predict raw rows, samples, files or a dataset, in the data's own labels or units."""
    model = context.stores.jobs.model(job_id)
    if body.dataset is None:
        return predict.predict_inputs(model, body, context.limits)
    with at("dataset"):
        return predict.predict_dataset(model, context.stores.datasets.source(body.dataset, pointer=""), context.limits)


def evaluate_job(job_id: str, body: EvaluateRequest, context: ContextDep) -> EvaluateReply:
    """Score a job's model on a dataset with targets."""
    model = context.stores.jobs.model(job_id)
    with at("dataset"):
        return predict.evaluate(model, context.stores.datasets.source(body.dataset, pointer=""), context.limits)


def generate_with_job(job_id: str, body: GenerateRequest, context: ContextDep) -> GenerateReply:
    """Continue a prompt with a language model."""
    return predict.generate(context.stores.jobs.model(job_id), body)


router = APIRouter(prefix="/jobs/{job_id}", tags=["Models"])
router.add_api_route(
    "/predict",
    predict_with_job,
    methods=["POST"],
    route_class_override=PredictRoute,
    openapi_extra={"requestBody": {"content": _FORM}},
)
router.add_api_route("/evaluate", evaluate_job, methods=["POST"], route_class_override=ModelRoute)
router.add_api_route("/generate", generate_with_job, methods=["POST"], route_class_override=ModelRoute)


def _export(job_id: str, form: ExportFormat, context: Context) -> bytes:
    return export.export(context.stores.jobs.model(job_id), form)


@router.get("/export", response_class=Response, responses={200: {"content": _EXPORTED}})
async def export_job(
    job_id: str,
    request: Request,
    context: ContextDep,
    form: Annotated[ExportFormat, Query(alias="format")] = "safetensors",
) -> Response:
    """Download the model: its weights, an ONNX graph, or a zip that predicts in Python without modelmath."""
    content, (suffix, media_type) = await _in_file_pool(request, _export, job_id, form, context), _EXPORTS[form]
    return Response(
        content, media_type=media_type, headers={"Content-Disposition": f'attachment; filename="{job_id}.{suffix}"'}
    )
