"""The query: which formats a reply comes in, how `?format=` asks for one, and refusing unknown parameters."""

from collections.abc import Collection
from functools import cache
from typing import Any

from pydantic import BaseModel
from starlette.requests import Request

from schemas.base import brief, suggest
from schemas.errors import InvalidInput, json_pointer
from services.plots.views import VIEWS

MEDIA_TYPES = {
    "json": "application/json",
    "svg": "image/svg+xml",
    "png": "image/png",
    "csv": "text/csv",
    "python": "text/x-python",
}


@cache
def formats_of(reply: type) -> tuple[str, ...]:
    """The default comes first. A reply that is a string is Python source."""
    if reply not in VIEWS:
        return ("python",) if reply is str else ("json",)
    return ("json", "svg", "png", "csv") if VIEWS[reply].draw else ("json", "csv")


def refuse_unknown_parameters(request: Request, known: Collection[str]) -> None:
    for name in request.query_params:
        if name not in known:
            way_out = suggest(name, known) if known else "This operation takes none"
            raise InvalidInput(f"unknown query parameter {brief(name)}. {way_out}", json_pointer(name[:100]))


async def check_parameters(request: Request) -> None:
    """A dependency that refuses the query parameters that a route doesn't declare."""
    if request.scope["query_string"]:
        route = request.scope["route"]
        known = [parameter["name"] for parameter in (route.openapi_extra or {}).get("parameters", ())]
        for parameter in route.dependant.query_params:
            group = getattr(parameter.field_info.annotation, "model_fields", None)
            known += group or [parameter.alias]
        refuse_unknown_parameters(request, known)


def warning_headers(reply: BaseModel | str, file_format: str) -> dict[str, str] | None:
    """A table has no place for warnings, yet one may say that rows were skipped."""
    if file_format != "csv":
        return None
    codes = ", ".join(sorted({warning.code for warning in getattr(reply, "warnings", ())}))
    return {"X-Warnings": codes} if codes else None


def requested_format(request: Request, reply: type, other_parameters: Collection[str] = ()) -> str:
    """The format that a request asks for. Refuses one that this kind of reply lacks, and any unknown parameter."""
    choices = formats_of(reply)
    if not request.scope["query_string"]:
        return choices[0]
    refuse_unknown_parameters(request, ["format", *other_parameters])
    if (name := request.query_params.get("format", choices[0])) not in choices:
        raise InvalidInput(f"this reply has no format {brief(name)}. Choose from {', '.join(choices)}", "/format")
    return name


def describe_formats(reply: type) -> dict[str, Any]:
    """The `openapi_extra` of a route that calls `requested_format`."""
    default, *others = choices = formats_of(reply)
    if not others:
        return {}
    parameter = {
        "name": "format",
        "in": "query",
        "description": f"Gives {'a plot or ' if 'svg' in others else ''}a table in place of JSON.",
        "schema": {"type": "string", "enum": list(choices), "default": default},
    }
    content = {MEDIA_TYPES[name]: {"schema": {"type": "string", "format": "binary"}} for name in others}
    return {"parameters": [parameter], "responses": {"200": {"content": content}}}
