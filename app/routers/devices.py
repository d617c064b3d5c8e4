"""Devices."""

from fastapi import APIRouter, Request

from app.runtime import runtime_of
from schemas.devices import Devices

router = APIRouter(tags=["Jobs"])


@router.get("/devices")
def list_devices(request: Request) -> Devices:
    """List the CPUs and GPUs that jobs can run on, with their free memory and the jobs that run on each."""
    runtime = runtime_of(request)
    leases = runtime.context.stores.attempts.board().leases.items()
    return Devices(
        items=[
            device.model_copy(
                update={"jobs": [attempt.job_id for attempt, lease in leases if lease.place == device.id]}
            )
            for device in runtime.executor.devices()
        ]
    )
