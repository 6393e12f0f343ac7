"""Serving an ASGI application on a socket of our own, inside a loop that has other work too."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

from attemptlog.base.errors import AttemptlogError

_DRAIN_SECONDS = 5


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise AttemptlogError(f"cannot listen on {host}:{port}: {error.strerror}; choose another --port") from None


class HttpServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, listener: socket.socket) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                lifespan="off",
                ws="none",
                timeout_keep_alive=75,
                timeout_graceful_shutdown=_DRAIN_SECONDS,
            )
        )
        self._listener = listener
        self._stopping = asyncio.Event()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process handles signals itself, because it must stop its services in order."""
        yield

    async def main_loop(self) -> None:
        """Uvicorn's own wakes ten times a second to look for a stop. Only the Date header needs a tick."""
        while not await self.on_tick(0):
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._stopping.wait()

    async def run_until_cancelled(self) -> None:
        """On cancellation, requests in flight get their answers first."""
        serving = asyncio.create_task(self.serve([self._listener]))
        try:
            await asyncio.shield(serving)
            raise AttemptlogError("the HTTP server stopped by itself")
        finally:
            self.should_exit = True
            self._stopping.set()
            while not serving.done():
                try:
                    await asyncio.wait([serving])
                except asyncio.CancelledError:
                    continue
            serving.result()
