"""Running a coroutine as the program."""

import asyncio
import os
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

from attemptlog.base.logging import fatal_error_logged

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    return uvloop.run(main)


def _exit_at_once(number: int, frame: object) -> None:
    os._exit(128 + number)


def run_until_signalled(main: Coroutine[Any, Any, None]) -> None:
    """SIGINT or SIGTERM cancels `main`, which is a clean stop. A second signal ends the process at once."""

    async def guarded() -> None:
        task, loop = asyncio.create_task(main), asyncio.get_running_loop()

        def stop() -> None:
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.remove_signal_handler(number)
                # The kernel gives a container's first process no default action for a signal.
                signal.signal(number, _exit_at_once if os.getpid() == 1 else signal.SIG_DFL)
            task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    with fatal_error_logged():
        run(guarded())
