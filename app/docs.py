"""The OpenAPI document, and /docs with no CDN."""

from typing import Any

from fastapi import FastAPI
from fastapi_swagger import patch_fastapi

from app.access import GUARDED
from app.errors import MEDIA_TYPE
from schemas.errors import Problem

# Declaring these also stops FastAPI from documenting its own 422, which is never sent.
REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "A refusal that names its cause and the way out"}
}
_KEY = "MODELMATH_API_KEY, or the key that `modelmath serve` printed. Without one, only the service's machine gets in."


def _correct(document: dict[str, Any]) -> dict[str, Any]:
    """Say what FastAPI can't know: the media type of refusals, and the key that the access rule checks."""
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer", "description": _KEY}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if path.startswith(GUARDED):
                operation["security"] = [{"key": []}, {}]
            if "4XX" in operation["responses"]:
                schema = {"$ref": "#/components/schemas/Problem"}
                operation["responses"]["4XX"]["content"] = {MEDIA_TYPE: {"schema": schema}}
    return document


def serve_docs(app: FastAPI) -> None:
    generate = app.openapi
    app.openapi = lambda: app.openapi_schema or _correct(generate())  # type: ignore[method-assign]
    options = {
        "tryItOutEnabled": True,
        "displayRequestDuration": True,
        "defaultModelsExpandDepth": 0,
        "validatorUrl": None,
    }
    patch_fastapi(app, redirect_from_root_to_docs=False, title="modelmath", swagger_ui_parameters=options)
