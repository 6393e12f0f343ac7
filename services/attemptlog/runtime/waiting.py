"""Starting while Kafka is down."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from attemptlog.api.probes import probes_app
from attemptlog.base.aio import cancel
from attemptlog.base.errors import Unavailable
from attemptlog.runtime.http import HttpServer

T = TypeVar("T")
_RETRY_SECONDS = 1

logger = structlog.get_logger()


async def wait_for_log(open_it: Callable[[], Awaitable[T]], listener: socket.socket | None) -> T:
    """Tries until the log answers. Meanwhile the probes say why, so that nothing restarts us for being silent."""
    reasons: list[str] = []
    serving: list[asyncio.Task[None]] = []

    async def problems() -> list[str]:
        return reasons

    try:
        while True:
            try:
                return await open_it()
            except Unavailable as error:
                if reasons != [f"log: {error}"]:
                    logger.warning("waiting for the log", error=str(error))
                reasons = [f"log: {error}"]
            if listener is not None and not serving:
                server = HttpServer(probes_app(problems, starting=True), listener.dup())
                serving.append(asyncio.create_task(server.run_until_cancelled()))
            await asyncio.sleep(_RETRY_SECONDS)
    finally:
        await cancel(serving)
