"""Every refusal leaves as RFC 9457 problem+json."""

import errno
import sqlite3
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from schemas.base import brief
from schemas.errors import (
    Busy,
    Conflict,
    FieldError,
    InvalidInput,
    ModelmathError,
    NotFound,
    Problem,
    TooLarge,
    TooSlow,
    Unavailable,
    json_pointer,
)
from services.logs import request_id

MEDIA_TYPE = "application/problem+json"

_STATUSES = {NotFound: 404, Conflict: 409, TooLarge: 413, InvalidInput: 422, Busy: 429, TooSlow: 408, Unavailable: 503}
_MOST_ERRORS = 20


def problem(
    status: int, detail: str, errors: list[FieldError] | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    title = HTTPStatus(status).phrase
    body = Problem(
        type="about:blank", title=title, status=status, detail=detail, errors=errors, request_id=request_id.get()
    )
    return Response(body.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def _message(error: Mapping[str, Any]) -> str:
    match error["type"]:
        case "invalid":
            return str(error["msg"])
        case "missing":
            return f"`{error['loc'][-1]}` is required; add it"
        case "model_type" | "dict_type":
            return f"expected a JSON object, but got {brief(error['input'])}"
        case "value_error":
            return str(error["ctx"]["error"])[:200]
    return f"{error['msg'].replace('Input should be', 'expected', 1)}, but got {brief(error['input'])}"


def invalid_input(errors: Sequence[Mapping[str, Any]], skip: int = 0) -> InvalidInput:
    """pydantic's errors as ours, which never echo a whole input. `skip` drops the start of each location."""
    first, *others = [InvalidInput(_message(e), json_pointer(*e["loc"][skip:])) for e in errors[:_MOST_ERRORS]]
    first.others = tuple(others)
    return first


def as_problem(error: Exception) -> Response:
    match error:
        case RequestValidationError():
            return as_problem(invalid_input(error.errors(), skip=1))  # locations start with "query", "body", ...
        case InvalidInput():
            errors = [FieldError(pointer=fault.pointer, detail=fault.detail) for fault in (error, *error.others)]
            return problem(422, f"{error.pointer}: {error.detail}" if error.pointer else error.detail, errors)
        case ModelmathError():
            return problem(
                _STATUSES[type(error)],
                error.detail,
                headers={"Retry-After": "5"} if isinstance(error, Busy | Unavailable) else None,
            )
        case HTTPException(status_code=404 | 405):
            return problem(
                error.status_code, "no operation has this path and method; /docs lists them", headers=error.headers
            )
        case HTTPException():
            return problem(error.status_code, error.detail, headers=error.headers)
        case ClientDisconnect():
            return problem(400, "the connection closed before the request was answered; send it again")
        case OSError(errno=errno.ENOSPC) | OperationalError(orig=sqlite3.Error(sqlite_errorcode=sqlite3.SQLITE_FULL)):
            return problem(507, "the server's disk is full; delete old jobs or datasets, and try again")
        case OperationalError():
            return problem(503, "the database is busy or can't be reached; try again", headers={"Retry-After": "5"})
    return problem(500, "the service failed on this request; its log has the details, under this request's id")


async def _handle(_request: Request, error: Exception) -> Response:
    return as_problem(error)


def answer_errors_as_problems(app: FastAPI) -> None:
    """The expected ones. `RequestMonitor` logs and answers the rest."""
    for kind in (ModelmathError, RequestValidationError, HTTPException, ClientDisconnect, OperationalError):
        app.add_exception_handler(kind, _handle)
