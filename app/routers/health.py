"""Health routes. They need no key."""

from typing import Literal

from fastapi import APIRouter

from app.runtime import ContextDep
from schemas.base import Reply

router = APIRouter(tags=["Health"])


class Health(Reply):
    status: Literal["ok"]


@router.get("/healthz")
async def check_liveness() -> Health:
    """Answer as long as the process does."""
    return Health(status="ok")


@router.get("/readyz", responses={503: {"description": "The database doesn't answer"}})
def check_readiness(context: ContextDep) -> Health:
    """Answer when the database does."""
    context.stores.attempts.installation()
    return Health(status="ok")
