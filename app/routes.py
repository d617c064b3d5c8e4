"""Route classes: they read bodies within the limits, and decide where a calculation runs.

Endpoints stay ordinary typed functions, so FastAPI documents them as usual.
"""

import mmap
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

import numpy as np
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.routing import get_route_path  # type: ignore[attr-defined]
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.errors import as_problem
from app.formats import MEDIA_TYPES, describe_formats, requested_format, warning_headers
from app.runtime import Context, runtime_of
from app.traffic import declared_size, spooled, while_connected
from app.wire import Part, parse, reply_parts
from schemas.errors import ModelmathError
from schemas.limits import Countable, Limits

Handler = Callable[[Request], Coroutine[Any, Any, Response]]
Endpoint = Callable[..., BaseModel | str]
Headers = dict[str, str] | None

# About five milliseconds of work: what the event loop may do itself.
LIGHT_BODY_BYTES = 2**17
LIGHT_NUMBERS = 2**17


class Answer(NamedTuple):
    content: bytes | memoryview
    headers: Headers


def bounded(request: Request, limit: Countable) -> Request:
    """The request with its body capped. FastAPI's `max_body_size` answers in plain text, and names no limit."""
    limits, declared, received = runtime_of(request).context.limits, declared_size(request.scope), 0
    limits.check(limit, declared)
    if declared >= 0:  # the server holds the client to it
        return request

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        limits.check(limit, received)
        return message

    return Request(request.scope, receive)


@cache
def body_type(endpoint: Endpoint) -> type[BaseModel]:
    model: type[BaseModel] = get_type_hints(endpoint)["body"]
    return model


def _reply(
    endpoint: Endpoint, body: bytes, context: Context, path: dict[str, str], file_format: str
) -> tuple[Iterable[Part], Headers]:
    request = parse(body, body_type(endpoint), context.limits)
    with np.errstate(all="ignore"):  # NaN and Infinity are answers here
        reply = endpoint(body=request, context=context, **path)
    return reply_parts(request, reply, file_format), warning_headers(reply, file_format)


def calculate(
    endpoint: Endpoint, body: bytes, context: Context, path: dict[str, str], file_format: str = "json"
) -> Answer:
    """From the bytes of a request to the bytes of its reply."""
    parts, headers = _reply(endpoint, body, context, path, file_format)
    return Answer(b"".join(parts), headers)


def _calculate_in_file(
    endpoint: Endpoint, file: Path, context: Context, path: dict[str, str], file_format: str
) -> Headers:
    with file.open("r+b") as spool:  # never created here: it is deleted as soon as its client leaves
        parts, headers = _reply(endpoint, spool.read(), context, path, file_format)
        spool.seek(0)
        spool.writelines(parts)
        spool.truncate()
    return headers


class HeavyRoute(APIRoute):
    """For `def endpoint(body, context, **path)`. Parsing, computing and writing all happen in the pool.

    It offers every format that the endpoint's reply has.
    """

    def __init__(self, path: str, endpoint: Endpoint, **options: Any) -> None:
        self._reply_type = get_type_hints(endpoint)["return"]
        formats, extra = describe_formats(self._reply_type), options.get("openapi_extra") or {}
        parameters = [*formats.get("parameters", ()), *extra.get("parameters", ())]
        options["openapi_extra"] = formats | extra | ({"parameters": parameters} if parameters else {})
        super().__init__(path, endpoint, **options)

    async def answer(self, request: Request, file_format: str) -> Answer:
        runtime = runtime_of(request)
        runtime.pool.check_room()
        async with spooled(request) as file:  # the reply comes back in it
            arguments = (self.endpoint, Path(file.name), runtime.context, request.path_params, file_format)
            headers = await while_connected(request, runtime.pool.run(_calculate_in_file, *arguments))
            return Answer(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)), headers)

    def get_route_handler(self) -> Handler:
        async def handle(request: Request) -> Response:
            file_format = requested_format(request, self._reply_type)
            content, headers = await self.answer(bounded(request, "max_body_bytes"), file_format)
            return Response(content, headers=headers, media_type=MEDIA_TYPES[file_format])

        return handle


class _TooHeavy(Exception):
    """The request is within the limits, but more than the event loop should take on."""


class _LightLimits(Limits):
    def check(self, limit: Countable, amount: int, pointer: str = "") -> None:
        super().check(limit, amount, pointer)
        if limit == "max_numbers" and amount > LIGHT_NUMBERS:
            raise _TooHeavy

    def expect_long_work(self) -> None:
        raise _TooHeavy


@cache
def _light(context: Context) -> Context:
    return replace(context, limits=_LightLimits(**dict(context.limits)))


class LightRoute(HeavyRoute):
    """For work that grows only with its count of numbers: a small request is answered on the event loop."""

    async def answer(self, request: Request, file_format: str) -> Answer:
        if file_format == "json" and declared_size(request.scope) in range(LIGHT_BODY_BYTES):
            with suppress(_TooHeavy):
                context = _light(runtime_of(request).context)
                return calculate(self.endpoint, await request.body(), context, request.path_params)
        return await super().answer(request, file_format)


class Shortcut:
    """ASGI middleware that hands light routes their requests directly: routing is a quarter of a small one's time."""

    def __init__(self, app: ASGIApp, router: APIRouter, prefix: str) -> None:
        self._app = app
        light = (route for route in router.routes if isinstance(route, LightRoute))
        self._handlers = {("POST", prefix + route.path): route.get_route_handler() for route in light}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (handle := self._handlers.get((scope["method"], get_route_path(scope)))) is None:
            return await self._app(scope, receive, send)
        try:
            response = await handle(Request(scope, receive))
        except (ModelmathError, ClientDisconnect) as error:
            response = as_problem(error)
        return await response(scope, receive, send)


class _ParsedRequest(Request):
    """Hands FastAPI a body that is already validated."""

    parsed: BaseModel

    async def body(self) -> bytes:
        return b"{}"

    async def json(self) -> BaseModel:
        return self.parsed


def _parse_file(file: Path, model: type[BaseModel], limits: Limits) -> BaseModel:
    return parse(file.read_bytes(), model, limits)


async def _read_model(request: Request, model: type[BaseModel]) -> BaseModel:
    pool, limits = runtime_of(request).pool, runtime_of(request).context.limits
    if declared_size(request.scope) in range(LIGHT_BODY_BYTES):
        return parse(await request.body(), model, limits)
    pool.check_room()
    async with spooled(request) as file:
        return await while_connected(request, pool.run(_parse_file, Path(file.name), model, limits))


class JsonRoute(APIRoute):
    """An ordinary route whose `body` is parsed like a calculator's."""

    def get_route_handler(self) -> Handler:
        call_endpoint = super().get_route_handler()

        async def handle(request: Request) -> Response:
            body = await _read_model(bounded(request, "max_body_bytes"), body_type(self.endpoint))
            MutableHeaders(scope=request.scope)["content-type"] = "application/json"
            parsed = _ParsedRequest(request.scope)
            parsed.parsed = body
            return await call_endpoint(parsed)

        return handle if self.body_field else call_endpoint
