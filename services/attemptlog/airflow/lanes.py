"""Work on each task goes on by itself, so that a silent partition holds up only its own tasks."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from attemptlog.base.aio import cancel
from attemptlog.base.errors import AttemptlogError
from attemptlog_events.task import Task

_AT_ONCE = 16
# After this long, a step no longer counts among those that run at once.
_PATIENCE_SECONDS = 0.5
_REST_SECONDS = 1.0

Step = Callable[[], Awaitable[None]]


class Lanes:
    """A task has one step at a time. Those whose last step failed share room of their own."""

    def __init__(self) -> None:
        self._running: dict[Task, asyncio.Task[None]] = {}
        self._failed: dict[Task, tuple[float, AttemptlogError]] = {}
        self._room = asyncio.Semaphore(_AT_ONCE)
        self._room_for_failed = asyncio.Semaphore(_AT_ONCE)

    @property
    def problem(self) -> AttemptlogError | None:
        """Why the task that has been in trouble for longest is."""
        return next((problem for _, problem in self._failed.values()), None)

    def is_free(self, task: Task) -> bool:
        if task in self._running and not self._running[task].done():
            return False
        return task not in self._failed or time.monotonic() >= self._failed[task][0]

    def start(self, task: Task, step: Step) -> None:
        if (earlier := self._running.get(task)) is not None:
            earlier.result()
        self._running[task] = asyncio.create_task(self._take(task, step))

    def keep_only(self, tasks: set[Task]) -> None:
        """Raises what a step has raised that is no AttemptlogError."""
        for task in [task for task, it in self._running.items() if it.done()]:
            self._running.pop(task).result()
        self._failed = {task: it for task, it in self._failed.items() if task in tasks}

    async def finish(self) -> None:
        await asyncio.gather(*self._running.values())

    async def abandon(self) -> None:
        await cancel(self._running.values())

    async def _take(self, task: Task, step: Step) -> None:
        try:
            if task in self._failed:
                async with self._room_for_failed:
                    await step()
            else:
                await self._take_in_turn(step)
        except AttemptlogError as problem:
            self._failed[task] = time.monotonic() + _REST_SECONDS, problem
        else:
            self._failed.pop(task, None)

    async def _take_in_turn(self, step: Step) -> None:
        await self._room.acquire()
        passed_on = False

        def pass_on() -> None:
            nonlocal passed_on
            if not passed_on:
                passed_on = True
                self._room.release()

        timer = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, pass_on)
        try:
            await step()
        finally:
            timer.cancel()
            pass_on()
