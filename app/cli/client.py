"""Talking to a service, and ending a command when that goes wrong."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any

import httpx
import typer

from app.cli.terminal import Json, print_json, say

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_TIMEOUT = httpx.Timeout(None, connect=10)  # the service puts its own deadline on every piece of work


class ExitCode(IntEnum):
    JOB_FAILED = 1
    REFUSED = 2
    UNAVAILABLE = 3
    INTERRUPTED = 130


class Failure(Exception):
    """Ends the command. `problem` is the service's own account, if it gave one."""

    def __init__(self, message: str, code: ExitCode = ExitCode.REFUSED, problem: Json | None = None) -> None:
        super().__init__(message)
        self.code, self.problem = code, problem or {"detail": message}


def _refusal(response: httpx.Response) -> Failure:
    status = response.status_code
    code = ExitCode.UNAVAILABLE if status in (408, 429) or status >= 500 else ExitCode.REFUSED
    if response.headers.get("content-type") != "application/problem+json":
        return Failure(f"{response.url.host} answered {status} {response.reason_phrase}; check --url", code)
    problem = json.loads(response.read())
    faults = [": ".join(filter(None, (fault["pointer"], fault["detail"]))) for fault in problem.get("errors", ())]
    message = "\n".join(faults) or problem["detail"]
    if status == 401:
        message = "the service's key is missing or wrong; set MODELMATH_API_KEY, or pass --key"
    elif status >= 500:
        message += f" (request {problem.get('request_id')})"
    return Failure(message, code, problem)


class Client:
    """Paths are relative to /v1, and arguments are httpx's. Whatever goes wrong is a `Failure`."""

    def __init__(self, url: str, key: str | None) -> None:
        try:
            address = httpx.URL(url.rstrip("/") if "://" in url else f"http://{url.rstrip('/')}")
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise Failure(f"{url!r} isn't an address; give --url in the form http://host:8000")
        if not (key := (key or "").strip()).isprintable():
            raise Failure("the key holds a control character; copy it again")
        self.url, self._is_local = address.copy_with(userinfo=b""), address.host in _THIS_MACHINE
        headers = {b"Authorization": f"Bearer {key}".encode()} if key else {}
        self.http = httpx.Client(
            base_url=f"{address}/v1/", headers=headers, timeout=_TIMEOUT, trust_env=not self._is_local
        )

    @contextmanager
    def stream(self, method: str, path: str, **arguments: Any) -> Iterator[httpx.Response]:
        try:
            with self.http.stream(method, path, **arguments) as response:
                if not response.is_success:
                    raise _refusal(response)
                if codes := response.headers.get("X-Warnings"):
                    say(f"Warning: {codes}. CSV has no place for the details; --json gives them", "yellow")
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            start = "Start one with `modelmath serve`" if self._is_local else "Run `modelmath serve` there"
            message = f"no service answers at {self.url} ({error}). {start}, or name another with --url"
            raise Failure(message, ExitCode.UNAVAILABLE) from None
        except httpx.RequestError as error:
            raise Failure(f"the connection to {self.url} was lost ({error})", ExitCode.UNAVAILABLE) from None

    def read(self, method: str, path: str, **arguments: Any) -> bytes:
        with self.stream(method, path, **arguments) as response:
            return response.read()

    def get(self, path: str, **query: Any) -> Json:
        return self._parse(self.read("GET", path, params=given(**query)))

    def post(self, path: str, **arguments: Any) -> Json:
        return self._parse(self.read("POST", path, **arguments))

    def save(self, target: Path, method: str, path: str, **arguments: Any) -> None:
        """Write a reply to a file, which is touched only once all of it has arrived."""
        with self.stream(method, path, **arguments) as response, tempfile.TemporaryFile() as whole:
            whole.writelines(response.iter_bytes())
            whole.seek(0)
            with target.open("wb") as file:
                shutil.copyfileobj(whole, file)
        say(f"Wrote {target}")

    def _parse(self, content: bytes) -> Json:
        try:
            reply: Json = json.loads(content)
        except ValueError:
            raise Failure(f"what answers at {self.url} isn't modelmath; check --url") from None
        return reply


def given(**fields: Any) -> Json:
    """The fields that aren't None."""
    return {name: value for name, value in fields.items() if value is not None}


def as_body(fields: Json) -> Json:
    """httpx's arguments for a JSON body. Its own `json` refuses NaN, which the service takes."""
    return {"content": json.dumps(fields), "headers": {"Content-Type": "application/json"}}


@contextmanager
def connect(url: str, key: str | None, as_json: bool) -> Iterator[Client]:
    """The frame of every client command: a failure in it becomes a message and an exit code."""
    try:
        client = Client(url, key)
        with client.http:
            yield client
    except BrokenPipeError:  # `| head`, which typer handles
        raise
    except (Failure, OSError) as error:
        failure = error if isinstance(error, Failure) else Failure(str(error))
        say(f"Error: {failure}", "red")
        for note in getattr(error, "__notes__", ()):
            say(note)
        if as_json:
            print_json(failure.problem)
        raise typer.Exit(failure.code) from None
    except KeyboardInterrupt as interrupt:
        say(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", ())]))
        raise typer.Exit(ExitCode.INTERRUPTED) from None


@contextmanager
def if_cut_short(note: str) -> Iterator[None]:
    """Say what became of things, should the block end in a failure or by Ctrl-C."""
    try:
        yield
    except (Failure, OSError, KeyboardInterrupt) as error:
        error.add_note(note)
        raise
