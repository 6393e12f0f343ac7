"""Starting while Kafka is down."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from attemptlog.api.probes import probes_app
from attemptlog.base.aio import cancel, task_group
from attemptlog.base.errors import Unavailable
from attemptlog.base.retry import retrying
from attemptlog.runtime.http import HttpServer

T = TypeVar("T")

logger = structlog.get_logger()


async def wait_for_log(open_it: Callable[[], Awaitable[T]], listener: socket.socket | None) -> T:
    """Tries until the log answers. Meanwhile the probes say why, so that nothing restarts us for being silent."""
    reasons: list[str] = []
    serving: list[asyncio.Task[None]] = []

    async def problems() -> list[str]:
        return reasons

    def report(error: Unavailable) -> None:
        if reasons != [f"log: {error}"]:
            logger.warning("waiting for the log", error=str(error))
        reasons[:] = [f"log: {error}"]
        if listener is not None and not serving:
            server = HttpServer(probes_app(problems, starting=True), listener.dup())
            serving.append(group.create_task(server.run_until_cancelled()))

    async with task_group() as group:
        opened = await retrying(open_it, on_outage=report)
        await cancel(serving)
    return opened
