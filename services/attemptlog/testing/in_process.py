"""Running a stack's services in a thread of the test's own process, which then imports them only once."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import httpx

from attemptlog.base import clock
from attemptlog.base.aio import cancel
from attemptlog.base.settings import Settings
from attemptlog.client.loop_thread import LoopThread
from attemptlog.runtime.http import listen
from attemptlog.runtime.services import ALL_ROLES, running

_READY_SECONDS = 120


@contextmanager
def serving_in_process(settings: Settings) -> Iterator[None]:
    """For one stack at a time, since a process follows one clock. What ended a service is raised at the exit."""
    address = httpx.URL(str(settings.url))
    with ExitStack() as resources:
        listener = resources.enter_context(listen(address.host, address.port or 0))
        clock.follow(settings.data)
        resources.callback(clock.follow, None)
        loop = LoopThread()
        resources.callback(loop.stop)

        async def serve(ready: asyncio.Future[None]) -> None:
            async with running(settings, ALL_ROLES, listener) as process:
                await asyncio.wait_for(process.ready(), _READY_SECONDS)
                ready.set_result(None)
                await asyncio.Future()

        async def start() -> asyncio.Task[None]:
            ready = asyncio.Future[None]()
            serving = asyncio.create_task(serve(ready))
            await asyncio.wait([ready, serving], return_when=asyncio.FIRST_COMPLETED)
            return serving

        serving = loop.call(start())
        if not serving.done():
            resources.callback(lambda: loop.call(cancel([serving])))
            yield
    if not serving.cancelled():
        serving.result()
