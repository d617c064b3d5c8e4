"""What can go wrong, in the product's own terms. The app turns these into problem+json."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel, Field


class ModelmathError(Exception):
    """A refusal that the caller can act on. `detail` gives the offending value and the way out."""

    def __init__(self, detail: str, pointer: str = "") -> None:
        super().__init__(detail)
        self.detail = detail
        self.pointer = pointer


class InvalidInput(ModelmathError):
    """The field at `pointer` is wrong. Raised inside `at()`, the pointer is relative to that place."""

    others: tuple["InvalidInput", ...] = ()  # further faults of the same request


class TooLarge(ModelmathError):
    """A body or a file is past its size limit."""


class TooSlow(ModelmathError):
    """A client stopped sending in the middle of a body."""


class Busy(ModelmathError):
    """A queue is full; the same request may succeed later."""


class Unavailable(ModelmathError):
    """A server that the service depends on doesn't answer."""


class NotFound(ModelmathError):
    """No such dataset or job."""


class Conflict(ModelmathError):
    """The move makes no sense in the present state."""


def json_pointer(*path: str | int) -> str:
    """Write a path as an RFC 6901 pointer.

    >>> json_pointer("weights", "a/b", 0)
    '/weights/a~1b/0'
    """
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)


@contextmanager
def at(*path: str | int) -> Iterator[None]:
    """Place whatever goes wrong in the block under this part of the request."""
    try:
        yield
    except ModelmathError as error:
        error.pointer = json_pointer(*path) + error.pointer
        raise


class FieldError(BaseModel):
    """One fault in a request."""

    pointer: str = Field(description="A JSON pointer into the body, or `/` and a parameter's name.")
    detail: str


class Problem(BaseModel):
    """An RFC 9457 error."""

    type: str
    title: str
    status: int
    detail: str
    errors: list[FieldError] | None = Field(None, description="Present on every 422.")
    request_id: str | None = Field(None, description="As in the `X-Request-ID` header and the service's log.")
