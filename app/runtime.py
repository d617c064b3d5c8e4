"""What a running service holds, and how routes get at it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated

import torch
from fastapi import Depends, Request

from app.settings import Settings
from schemas.limits import MIB, Limits
from services.jobs.dispatcher import Dispatcher
from services.jobs.executors import LocalExecutor
from services.jobs.stores import Stores
from services.pool import CalculationPool, FilePool
from services.processes import reuse_freed_memory
from services.training.devices import find_gpus

_stores_of = cache(Stores)


@dataclass(frozen=True, eq=False)
class Context:
    """What a calculation may use. It travels to the pool, where each process opens the stores for itself."""

    data_dir: Path
    limits: Limits

    @property
    def stores(self) -> Stores:
        return _stores_of(self.data_dir)


@dataclass(frozen=True)
class Runtime:
    context: Context
    pool: CalculationPool
    file_pool: FilePool
    dispatcher: Dispatcher


@asynccontextmanager
async def start_runtime(settings: Settings) -> AsyncIterator[Runtime]:
    torch.set_num_threads(1)  # only small tensors are computed in this process
    reuse_freed_memory(up_to=64 * MIB)
    context = Context(settings.data_dir, settings.limits())
    pool, file_pool = CalculationPool(context.limits), FilePool(context.limits)
    dispatcher = Dispatcher(context.stores.attempts, LocalExecutor(context.data_dir), find_gpus())
    async with AsyncExitStack() as stack:
        stack.callback(context.stores.database.close)
        await asyncio.to_thread(context.stores.set_up)
        stack.callback(pool.stop)
        stack.callback(file_pool.stop)
        await asyncio.to_thread(pool.start)
        dispatcher.start()
        stack.callback(dispatcher.stop)
        yield Runtime(context, pool, file_pool, dispatcher)


def runtime_of(request: Request) -> Runtime:
    runtime: Runtime = request.scope["state"]["runtime"]
    return runtime


async def _context(request: Request) -> Context:
    return runtime_of(request).context


ContextDep = Annotated[Context, Depends(_context)]
