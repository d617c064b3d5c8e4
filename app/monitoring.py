"""What operators see: each request's id, its line in the log, and /metrics."""

import logging
import random
import re
from collections.abc import Awaitable, Iterator
from contextlib import suppress
from http import HTTPMethod
from time import perf_counter
from typing import get_args

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.routing import iter_route_contexts
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy.exc import OperationalError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import __version__
from app.docs import REFUSALS
from app.errors import as_problem
from app.runtime import Runtime, runtime_of
from schemas.jobs import Status
from services.logs import request_id, set_up_logs

log = logging.getLogger(__name__)

_is_sane_id = re.compile(rb"[\w.:=+/@-]{1,128}").fullmatch
_random_bits = random.Random().getrandbits  # seeding the shared generator must not repeat ids
_METHODS = frozenset(HTTPMethod.__members__)
_BUCKETS = (0.00025, 0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 300)


def take_over_server_logs() -> None:
    """Put uvicorn's records in our log, and our line for a request in place of its own, which has no id."""
    server, access = logging.getLogger("uvicorn"), logging.getLogger("uvicorn.access")
    set_up_logs()
    log.setLevel(logging.INFO if access.handlers else logging.WARNING)
    server.handlers, server.propagate = [], True
    access.handlers, access.propagate = [], False


class RequestMonitor:
    """ASGI middleware, the outermost. Every request passes here, so it takes only a few microseconds."""

    def __init__(self, app: ASGIApp, api: FastAPI, seconds: Histogram) -> None:
        self._app, self._seconds = app, seconds
        self._templates = {id(context.route): context.path for context in iter_route_contexts(api.routes)}
        self._paths = frozenset(self._templates.values())
        self._series: dict[tuple[str, str | None, int], Histogram] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = perf_counter(), 0
        given = dict(scope["headers"]).get(b"x-request-id")
        identifier = given if given and _is_sane_id(given) else b"%016x" % _random_bits(64)
        request_id.set(identifier.decode())

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", identifier)]
            return send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except Exception as error:
            if status:  # too late for a problem; the server logs it and closes the connection
                raise
            log.exception("the request failed")
            await as_problem(error)(scope, receive, send_with_id)
        finally:
            self._record(scope, status, perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Labels come from fixed sets. A request that was answered before routing has no route, only its path.
        method, path = scope["method"] if scope["method"] in _METHODS else "other", scope["path"]
        route = path if path in self._paths else self._templates.get(id(scope.get("route")), "other")
        if (series := self._series.get(labels := (method, route, status))) is None:
            series = self._series[labels] = self._seconds.labels(*labels)
        series.observe(seconds)

        level = logging.INFO if status < 400 else logging.WARNING if status < 500 else logging.ERROR
        if log.isEnabledFor(level):
            client = scope["client"][0] if scope.get("client") else None
            fields = {"method": method, "path": path, "status": status, "seconds": round(seconds, 6), "client": client}
            log.log(level, "request", extra=fields)


class _ServiceState(Collector):
    """Read afresh at each scrape."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def collect(self) -> Iterator[Metric]:
        yield InfoMetricFamily("modelmath", "The running version.", {"version": __version__})
        yield from self._pools()
        yield from self._jobs()

    def _pools(self) -> Iterator[Metric]:
        processes = GaugeMetricFamily("modelmath_pool_processes", "Tasks that can run at once.", labels=["pool"])
        tasks = GaugeMetricFamily("modelmath_pool_tasks", "Tasks in a pool now.", labels=["pool", "state"])
        stopped = CounterMetricFamily("modelmath_pool_stopped", "Tasks that were cut short.", labels=["pool", "cause"])
        runtime = self._runtime
        for name, pool in (("calculations", runtime.pool), ("files", runtime.file_pool), ("jobs", runtime.job_pool)):
            processes.add_metric([name], pool.size)
            tasks.add_metric([name, "running"], pool.running)
            tasks.add_metric([name, "waiting"], pool.waiting)
            for cause, count in pool.stopped.items():
                stopped.add_metric([name, cause], count)
        yield from (processes, tasks, stopped)

    def _jobs(self) -> Iterator[Metric]:
        jobs = GaugeMetricFamily("modelmath_jobs", "Jobs in the database, of all replicas.", labels=["status"])
        with suppress(OperationalError):  # the other metrics matter most when the database is down
            counts = self._runtime.context.stores.jobs.counts()
            for status in get_args(Status):
                jobs.add_metric([status], counts.get(status, 0))
        yield jobs
        yield GaugeMetricFamily("modelmath_database_up", "Whether the database answered.", int(bool(jobs.samples)))


def monitor(app: FastAPI) -> None:
    """Call this last, so that the refusals of other middleware are seen too."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    seconds = Histogram(
        "modelmath_request_duration_seconds",
        "From a request's headers to the end of its reply.",
        ["method", "route", "status"],
        registry=registry,
        buckets=_BUCKETS,
    )

    @app.get("/metrics", response_class=PlainTextResponse, responses=REFUSALS, tags=["Health"])
    def scrape_metrics(request: Request) -> Response:
        """Give the counts and times of requests, and the state of the pools and jobs, for Prometheus."""
        text = generate_latest(registry) + generate_latest(_ServiceState(runtime_of(request)))
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    app.add_middleware(RequestMonitor, api=app, seconds=seconds)
