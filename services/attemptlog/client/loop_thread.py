"""An event loop in a thread of its own, for callers that block."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Generator
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


class LoopThread:
    """It goes on while the caller is busy, and works whether or not the caller's thread has a loop too."""

    def __init__(self) -> None:
        started: Future[asyncio.AbstractEventLoop] = Future()
        self._stopping = asyncio.Event()
        self._pid = os.getpid()

        async def serve() -> None:
            started.set_result(asyncio.get_running_loop())
            await self._stopping.wait()

        self._thread = threading.Thread(target=asyncio.run, args=[serve()], name="attemptlog", daemon=True)
        self._thread.start()
        self._loop = started.result()

    @property
    def running(self) -> bool:
        """False in a forked process, which has none of its parent's threads."""
        return self._pid == os.getpid() and self._thread.is_alive()

    def call(self, work: Awaitable[T]) -> T:
        begun, ended = threading.Event(), threading.Event()

        async def awaited() -> T:
            begun.set()
            try:
                return await work
            finally:
                ended.set()

        if not self.running:
            raise RuntimeError("the client is closed, or belongs to the process that this one was forked from")
        outcome = asyncio.run_coroutine_threadsafe(awaited(), self._loop)
        try:
            return outcome.result()
        finally:
            # After a KeyboardInterrupt the work must not go on unseen, but it may have to tidy up.
            if outcome.cancel() and begun.is_set():
                ended.wait()

    def iterate(self, items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
        async def step() -> T:
            # Called on the loop, which then closes `items` once nothing refers to it.
            return await anext(items)

        while True:
            try:
                yield self.call(step())
            except StopAsyncIteration:
                return

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
