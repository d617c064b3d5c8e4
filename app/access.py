"""Who gets in: with a key, whoever sends it; with none, only this machine."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from fastapi import Response
from starlette.routing import get_route_path  # type: ignore[attr-defined]
from starlette.types import ASGIApp, Receive, Scope, Send

from app.errors import problem

GUARDED = ("/v1", "/metrics")
_HEALTH = ("/healthz", "/readyz")
_FORWARDING = (b"forwarded", b"x-forwarded-", b"x-real-ip", b"via")


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@lru_cache(maxsize=256)
def _names_loopback(host_header: bytes) -> bool:
    try:
        return b"@" not in host_header and is_loopback(urlsplit(b"//" + host_header).hostname.decode())  # type: ignore[union-attr]
    except (ValueError, AttributeError):
        return False


@lru_cache(maxsize=256)
def _names_a_proxy(header_names: tuple[bytes, ...]) -> bool:
    return any(name.startswith(_FORWARDING) for name in header_names)


def _sign_of_another_machine(scope: Scope, headers: dict[bytes, bytes]) -> str | None:
    if not scope.get("client") or not is_loopback(scope["client"][0]):
        return "comes from another machine"
    if not _names_loopback(headers.get(b"host", b"")):  # a foreign name that resolves to us is DNS rebinding
        return "has a Host other than localhost"
    if _names_a_proxy(tuple(headers)):
        return "was forwarded by a proxy"
    return None


def _sign_of_another_site(headers: dict[bytes, bytes]) -> str | None:
    origin = headers.get(b"origin")
    is_foreign = origin is not None and origin.partition(b"://")[2].lower() != headers[b"host"].lower()
    return "comes from another site's page" if is_foreign or headers.get(b"sec-fetch-site") == b"cross-site" else None


class AccessRule:
    """ASGI middleware. It answers before any of a body is read."""

    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app, self._key = app, (key or "").strip().encode() or None  # a key read from a file ends in a newline

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        path, headers = get_route_path(scope), dict(scope["headers"])
        is_guarded = path.startswith(GUARDED)
        if self._key is not None:
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            if not is_guarded or (scheme.lower() == b"bearer" and hmac.compare_digest(key.strip(), self._key)):
                return None
            detail = "the key is missing or wrong; send the header `Authorization: Bearer <key>`"
            return problem(401, detail, headers={"WWW-Authenticate": "Bearer"})

        # A link on another site may lead to the workbench or /docs, which hold no data. A frame there may not.
        is_link = not is_guarded and headers.get(b"sec-fetch-dest") == b"document"
        sign = _sign_of_another_machine(scope, headers) or (not is_link and _sign_of_another_site(headers))
        if not sign or path in _HEALTH:
            return None
        return problem(403, f"this request {sign}, and without a key only this machine gets in; set MODELMATH_API_KEY")
