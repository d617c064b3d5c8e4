"""Clients that are many, slow or gone: what the service holds for them stays bounded."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Coroutine
from contextlib import asynccontextmanager
from typing import IO, Any, TypeVar

from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.errors import as_problem
from schemas.errors import Busy, TooSlow
from schemas.limits import MIB, Limits
from services.scratch import scratch_file

T = TypeVar("T")

_SMALL_BYTES = 2**17  # no more than a connection's own buffers


def declared_size(scope: Scope) -> int:
    """The body's length, or −1 when it comes in chunks."""
    headers = dict(scope["headers"])
    return -1 if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))


@asynccontextmanager
async def spooled(request: Request) -> AsyncIterator[IO[bytes]]:
    """A request's body as a file for the pool: a pipe is several times slower, and a waiting file takes no memory."""
    with scratch_file() as file:
        async for chunk in request.stream():
            file.write(chunk)
        file.flush()
        yield file


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def while_connected(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """Do the work for a request whose body has been read, and drop it if the client leaves."""
    working, leaving = asyncio.create_task(work), asyncio.create_task(_departure(request))
    try:
        await asyncio.wait((working, leaving), return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


class Backlog:
    """ASGI middleware that counts the large bodies and replies under way, which take memory or temporary disk.

    Bytes count once they have arrived, so clients that announce much and send little keep nobody out.
    """

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits
        self._received = self._unsent = 0

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] != "http":
            return self._app(scope, receive, send)

        def send_paced(message: Message) -> Awaitable[None]:
            return send(message) if len(message.get("body", b"")) <= MIB else self._send_large(message, send)

        size = declared_size(scope)
        if size and self._unsent:
            try:
                self._limits.check("max_pending_bytes", self._unsent)
            except Busy as error:
                return as_problem(error)(scope, receive, send)
        if 0 <= size <= _SMALL_BYTES:
            return self._app(scope, receive, send_paced)
        return self._take_large(scope, receive, send_paced, size)

    async def _take_large(self, scope: Scope, receive: Receive, send: Send, size: int) -> None:
        limits, own, is_whole = self._limits, 0, False

        async def receive_counted() -> Message:
            nonlocal own, is_whole
            if is_whole:
                return await receive()
            if others := self._received - own:  # alone, a body answers only to its own limit
                limits.check("max_pending_bytes", others + max(own, size))
            try:
                async with asyncio.timeout(limits.max_stall_seconds):
                    message = await receive()
            except TimeoutError:
                detail = f"the body stopped arriving; send it again. {limits.describe('max_stall_seconds')}"
                raise TooSlow(detail) from None
            own += len(message.get("body", b""))
            self._received += len(message.get("body", b""))
            is_whole = not message.get("more_body")
            return message

        try:
            await self._app(scope, receive_counted, send)
        finally:
            self._received -= own

    async def _send_large(self, message: Message, send: Send) -> None:
        """In parts, since the server would take it all at once and keep it for as long as the client likes."""
        body = memoryview(message["body"])
        self._unsent += len(body)
        try:
            for start in range(0, len(body), MIB):
                more = start + MIB < len(body) or message.get("more_body", False)
                async with asyncio.timeout(self._limits.max_stall_seconds):
                    await send({"type": message["type"], "body": body[start : start + MIB], "more_body": more})
        except TimeoutError:
            return  # the server closes a connection whose reply was left unfinished
        finally:
            self._unsent -= len(body)
