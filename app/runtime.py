"""What a running service holds, and how routes get at it."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import torch
from fastapi import Depends, Request

from app.settings import Settings
from schemas.limits import MIB, Limits
from services.jobs.dispatcher import Dispatcher
from services.jobs.executors import Executor
from services.jobs.local_executor import LocalExecutor
from services.jobs.rounds import Rounds
from services.jobs.stores import StoreOptions, Stores
from services.jobs.worker import Workplace
from services.pool import CalculationPool, FilePool
from services.processes import reuse_freed_memory
from services.scratch import clear_abandoned_scratch
from services.training.devices import find_gpus

_stores_of = cache(Stores)


@dataclass(frozen=True, eq=False)
class Context:
    """What a calculation may use. It travels to the pool, where each process opens the stores for itself."""

    data_dir: Path
    limits: Limits
    store_options: StoreOptions = field(default_factory=StoreOptions)

    @property
    def stores(self) -> Stores:
        return _stores_of(self.data_dir, self.store_options)


@dataclass(frozen=True)
class Runtime:
    context: Context
    pool: CalculationPool
    file_pool: FilePool
    job_pool: FilePool  # checks new jobs, so that they never wait behind uploads or predictions
    executor: Executor
    dispatcher: Dispatcher
    stopping: threading.Event


def _store_options(settings: Settings) -> StoreOptions:
    database_url = settings.database_url.get_secret_value() if settings.database_url else None
    return StoreOptions(database_url, settings.storage_url, settings.storage_cache_bytes, settings.lease_seconds)


def _open_executor(settings: Settings, context: Context) -> Executor:
    workplace = Workplace(
        context.data_dir, context.store_options, settings.checkpoint_seconds, settings.max_job_memory_bytes
    )
    if settings.executor == "local":
        return LocalExecutor(context.stores.attempts, workplace, find_gpus(), settings.shutdown_seconds)
    from services.jobs.ray_executor import RayExecutor  # an extra

    return RayExecutor(context.stores, workplace, settings.ray_address)


def _watch_for_stop() -> threading.Event:
    """The server waits for open responses before it tells the app that it is stopping, and a stream may never end."""
    stopping = threading.Event()

    def pass_on(handler: Callable[..., Any], *arguments: Any) -> None:
        stopping.set()
        handler(*arguments)

    for number in (signal.SIGINT, signal.SIGTERM):
        if callable(handler := signal.getsignal(number)) and threading.current_thread() is threading.main_thread():
            signal.signal(number, partial(pass_on, handler))
    return stopping


@asynccontextmanager
async def start_runtime(settings: Settings) -> AsyncIterator[Runtime]:
    torch.set_num_threads(1)  # only small tensors are computed in this process
    reuse_freed_memory(up_to=64 * MIB)
    context = Context(settings.data_dir, settings.limits(), _store_options(settings))
    stores, pool = context.stores, CalculationPool(context.limits)
    file_pool, job_pool = FilePool(context.limits), FilePool(context.limits)
    async with AsyncExitStack() as stack:
        stack.callback(stores.database.close)
        await asyncio.to_thread(stores.set_up)
        for each in (pool, file_pool, job_pool):
            stack.callback(each.stop)
        await asyncio.to_thread(pool.start)
        executor = await asyncio.to_thread(_open_executor, settings, context)
        stack.callback(executor.close)
        stack.enter_context(Rounds("sweeper", stores.sweeper.sweep))
        stack.enter_context(Rounds("scratch cleaner", clear_abandoned_scratch, seconds=10))
        dispatcher = stack.enter_context(Dispatcher(stores.attempts, executor))
        yield Runtime(context, pool, file_pool, job_pool, executor, dispatcher, _watch_for_stop())


def runtime_of(request: Request) -> Runtime:
    runtime: Runtime = request.scope["state"]["runtime"]
    return runtime


async def _context(request: Request) -> Context:
    return runtime_of(request).context


ContextDep = Annotated[Context, Depends(_context)]
