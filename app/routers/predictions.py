"""Using a job's model."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError

from app.errors import invalid_input
from app.formats import MEDIA_TYPES, requested_format, warning_headers
from app.routes import LIGHT_BODY_BYTES, Answer, Handler, HeavyRoute, body_type, calculate
from app.runtime import Context, ContextDep, runtime_of
from app.traffic import declared_size, while_connected
from app.uploads import Form, describe_file, describe_form, is_multipart, receive_form
from app.wire import parse, respond
from schemas.errors import InvalidInput
from schemas.predictions import (
    EvaluateReply,
    EvaluateRequest,
    ExportFormat,
    GenerateReply,
    GenerateRequest,
    PredictOptions,
    PredictReply,
    PredictRequest,
)
from services.datasets.files import Source
from services.training import evaluate, export, predict

T = TypeVar("T")

_MOST_FILES = 1000
_FILES = {"type": "array", "items": describe_file("A table, an image, an archive, NPZ or IDX, raw as in training.")}
_FORM = describe_form(file=_FILES)
_FORM_WITH_LABELS = describe_form(file=_FILES, labels=describe_file("The labels of IDX samples or of images."))
_QUERY = [
    {"name": name, "in": "query", "description": f"With files only. {schema['description']}", "schema": schema}
    for name, schema in PredictOptions.model_json_schema()["properties"].items()
]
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

    async def answer(self, request: Request, file_format: str) -> Answer:
        context = runtime_of(request).context
        if declared_size(request.scope) < LIGHT_BODY_BYTES:
            body = await request.body()
            if len(body) < LIGHT_BODY_BYTES and self.is_long(body, context):
                return await _in_file_pool(
                    request, calculate, self.endpoint, body, context, request.path_params, file_format
                )
        return await super().answer(request, file_format)


def _answer_files(
    job_id: str, is_scored: bool, form: Form, query: PredictOptions, context: Context
) -> PredictReply | EvaluateReply:
    model, files = context.stores.jobs.model(job_id), form.files["file"] + form.files["files"]
    if not is_scored:
        return predict.predict_files(model, files, query, form.options, context.limits)
    labels = next(iter(form.files["labels"]), None)
    return evaluate.evaluate_files(model, files, labels, query, form.options, context.limits)


def _reply_to_files(
    job_id: str, is_scored: bool, form: Form, query: PredictOptions, context: Context, file_format: str
) -> Answer:
    reply = _answer_files(job_id, is_scored, form, query, context)
    return Answer(respond(query, reply, file_format), warning_headers(reply, file_format))


def _options_in_query(request: Request) -> PredictOptions:
    query = request.query_params
    fields = {name: query.getlist(name) if name == "include" else query[name] for name in query if name != "format"}
    try:
        return PredictOptions.model_validate(fields, strict=False)
    except ValidationError as error:
        raise invalid_input(error.errors(include_url=False)) from None


class SamplesRoute(ModelRoute):
    """Takes samples as JSON, or as files with the body's options in the query."""

    def is_long(self, body: bytes, context: Context) -> bool:
        return (
            b"dataset" in body
            and getattr(parse(body, body_type(self.endpoint), context.limits), "dataset", None) is not None
        )

    def get_route_handler(self) -> Handler:
        handle_json = super().get_route_handler()

        async def handle(request: Request) -> Response:
            if not is_multipart(request):
                if name := next((name for name in request.query_params if name in PredictOptions.model_fields), None):
                    raise InvalidInput(
                        f"`{name}` goes in the query only when files are sent; put it in the body", f"/{name}"
                    )
                return await handle_json(request)
            file_format = requested_format(request, self._reply_type, PredictOptions.model_fields)
            query, is_scored = _options_in_query(request), self._reply_type is EvaluateReply
            fields = {"file": _MOST_FILES, "files": _MOST_FILES} | ({"labels": 1} if is_scored else {})
            async with receive_form(request, **fields) as form:
                arguments = request.path_params["job_id"], is_scored, form, query, runtime_of(request).context
                content, headers = await _in_file_pool(request, _reply_to_files, *arguments, file_format)
            return Response(content, headers=headers, media_type=MEDIA_TYPES[file_format])

        return handle


def _source(body: PredictRequest, context: Context) -> Source | None:
    return None if body.dataset is None else context.stores.datasets.source(body.dataset, "/dataset")


def predict_with_job(job_id: str, body: PredictRequest, context: ContextDep) -> PredictReply:
    """Predict raw rows, samples, files or a dataset, in the data's own labels or units."""
    return predict.predict(context.stores.jobs.model(job_id), body, _source(body, context), context.limits)


def evaluate_job(job_id: str, body: EvaluateRequest, context: ContextDep) -> EvaluateReply:
    """Score a job's model on rows, samples, files or a dataset that have targets."""
    return evaluate.evaluate(context.stores.jobs.model(job_id), body, _source(body, context), context.limits)


def generate_with_job(job_id: str, body: GenerateRequest, context: ContextDep) -> GenerateReply:
    """Continue a prompt with a language model."""
    return predict.generate(context.stores.jobs.model(job_id), body)


router = APIRouter(prefix="/jobs/{job_id}", tags=["Models"])
for path, endpoint, form in (("/predict", predict_with_job, _FORM), ("/evaluate", evaluate_job, _FORM_WITH_LABELS)):
    described = {"requestBody": {"content": form}, "parameters": _QUERY}
    router.add_api_route(path, endpoint, methods=["POST"], route_class_override=SamplesRoute, openapi_extra=described)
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
