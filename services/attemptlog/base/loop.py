"""Running a coroutine as the program."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

from attemptlog.base.logging import fatal_error_logged

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    return uvloop.run(main)


def run_until_signalled(main: Coroutine[Any, Any, None]) -> None:
    """SIGINT or SIGTERM cancels `main`, which is a clean stop. A second signal ends the process at once."""

    async def guarded() -> None:
        task, loop = asyncio.create_task(main), asyncio.get_running_loop()

        def stop() -> None:
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.remove_signal_handler(number)
                signal.signal(number, signal.SIG_DFL)
            task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    with fatal_error_logged():
        run(guarded())
