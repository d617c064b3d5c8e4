"""`?format=`: which formats a reply comes in, and how a request asks for one."""

from functools import cache
from typing import Any

from starlette.datastructures import QueryParams
from starlette.requests import Request

from schemas.base import brief
from schemas.errors import InvalidInput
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


def requested_format(request: Request, reply: type) -> str:
    """The format that a request asks for. One that this kind of reply lacks is refused."""
    choices, query = formats_of(reply), request.scope["query_string"]
    name = QueryParams(query).get("format", choices[0]) if query else choices[0]
    if name not in choices:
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
