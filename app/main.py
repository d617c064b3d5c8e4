"""The application: `uvicorn app.main:app`."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import Depends, FastAPI

from app import PRELOADED, __version__
from app.access import AccessRule
from app.docs import REFUSALS, serve_docs
from app.errors import answer_errors_as_problems
from app.formats import check_parameters
from app.monitoring import monitor, take_over_server_logs
from app.routers import calculators, catalog, datasets, devices, health, jobs, metrics, predictions, validation
from app.routes import Shortcut
from app.runtime import Runtime, start_runtime
from app.settings import Settings
from app.traffic import Backlog
from app.workbench import serve_workbench
from services.processes import start_forkserver

log = logging.getLogger(__name__)

DESCRIPTION = """
The math of neural networks. One spec works everywhere: what you simulate is what you train with.

- A **spec** is `{"type": "adam", "lr": 0.01}`, or just `"adam"`. Parameter names and defaults are torch's.
- A **tensor** is a number, nested lists, `{"start", "stop", "count"}` or packed as base64. Non-finite numbers are
  the strings `"NaN"`, `"Infinity"` and `"-Infinity"`.
- An **error** is `application/problem+json`, with a JSON pointer to each field at fault.
"""


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[dict[str, Runtime]]:
        start_forkserver(PRELOADED)
        async with start_runtime(settings) as runtime:
            log.info("data is kept in %s", settings.data_dir)
            yield {"runtime": runtime}

    app = FastAPI(
        title="modelmath",
        version=__version__,
        description=DESCRIPTION,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # merely asking costs a small request 5%
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    for router in (
        calculators.light,
        calculators.heavy,
        catalog.router,
        datasets.router,
        devices.router,
        jobs.router,
        metrics.router,
        predictions.router,
        validation.router,
    ):
        app.include_router(router, prefix="/v1", responses=REFUSALS, dependencies=[Depends(check_parameters)])
    app.include_router(health.router)
    serve_docs(app)
    serve_workbench(app)
    answer_errors_as_problems(app)
    app.add_middleware(Shortcut, router=calculators.light, prefix="/v1")
    app.add_middleware(Backlog, limits=settings.limits())
    app.add_middleware(AccessRule, key=settings.api_key.get_secret_value() if settings.api_key else None)
    monitor(app)
    return app


take_over_server_logs()
app = create_app(Settings())
