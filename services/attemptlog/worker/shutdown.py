"""Stopping on a signal without leaving a task running or its end unreported."""

import asyncio
import math
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

from attemptlog.base.aio import cancel
from attemptlog.base.errors import Unavailable

T = TypeVar("T")
_REPORT_SECONDS = 15
_HURRIED_REPORT_SECONDS = 3


class Shutdown:
    """Goes through three stages, one further with each request. A drain also ends by itself."""

    def __init__(self, drain: float = 0) -> None:
        self.drain = drain
        # No more work is taken.
        self.draining = asyncio.Event()
        # Tasks are stopped, with their grace period.
        self.stopping = asyncio.Event()
        # Tasks are killed.
        self.hurried = asyncio.Event()

    def ask(self) -> None:
        if self.draining.is_set():
            (self.hurried if self.stopping.is_set() else self.stopping).set()
            return
        self.draining.set()
        if self.drain == 0:
            self.stopping.set()
        elif math.isfinite(self.drain):
            asyncio.get_running_loop().call_later(self.drain, self.stopping.set)

    async def on_signals(self, work: Coroutine[Any, Any, T], grace: float) -> T:
        """Runs `work`, which is to end once we are asked. It is cancelled if the service keeps it waiting."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # nohup means what it says.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, self.ask)
        working = asyncio.create_task(work)
        await until(working, self.stopping)
        await until(working, self.hurried, grace + _REPORT_SECONDS - _HURRIED_REPORT_SECONDS)
        await asyncio.wait([working], timeout=_HURRIED_REPORT_SECONDS)
        if not working.done():
            await cancel([working])
            raise Unavailable("stopped without an answer from the service, which will time out what was running")
        return working.result()

    async def interrupting(self, work: Coroutine[Any, Any, T]) -> T | None:
        """The result, or None if we are asked to stop first."""
        working = asyncio.create_task(work)
        try:
            await until(working, self.draining)
            return working.result() if working.done() else None
        finally:
            await cancel([working])


async def until(work: "asyncio.Future[Any]", event: asyncio.Event, timeout: float | None = None) -> None:
    """Waits for whichever comes first."""
    waiting = asyncio.create_task(event.wait())
    try:
        await asyncio.wait([work, waiting], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        waiting.cancel()
