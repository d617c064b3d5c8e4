"""The workbench: static files in `web/`, which use the public API like any other client."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

# With no Trusted Types policy, the browser refuses to parse any string as HTML: users' text can only stay text.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # revalidate, so that an upgrade never mixes old and new modules
}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def serve_workbench(app: FastAPI) -> None:
    files = _Files(directory=Path(__file__).with_name("web"))
    app.mount("/web", files)

    @app.get("/", include_in_schema=False)
    async def show_workbench(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)
