"""Small helpers for asyncio tasks."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

import structlog

from attemptlog.base.errors import AttemptlogError

logger = structlog.get_logger()


class _Group(asyncio.TaskGroup):
    def __init__(self) -> None:
        super().__init__()
        self.running: set[asyncio.Task[Any]] = set()

    def create_task(self, *arguments: Any, **options: Any) -> asyncio.Task[Any]:
        task = super().create_task(*arguments, **options)
        self.running.add(task)
        task.add_done_callback(self.running.discard)
        return task


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """A TaskGroup that raises its first failure as it is, so that callers can tell errors apart by type."""
    earlier = cancellations()
    try:
        async with _Group() as group:
            yield group
            # Before Python 3.13, a failure during the group's own wait would count as a cancellation from outside.
            while group.running:
                await asyncio.wait(group.running)
    except BaseExceptionGroup as failures:
        first = failures.exceptions[0]
        prefer_cancellation(first, earlier)
        raise first from first.__cause__


def cancellations() -> int:
    task = asyncio.current_task()
    return 0 if task is None else task.cancelling()


def prefer_cancellation(error: BaseException, earlier: int) -> None:
    """An error can take the place of a cancellation. Whoever handled it would carry on, and be waited for in vain."""
    if cancellations() > earlier:
        is_expected = isinstance(error, AttemptlogError)
        logger.warning("work failed while it was being stopped", error=repr(error), exc_info=not is_expected and error)
        raise asyncio.CancelledError from error


async def cancel(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancels the tasks and waits until they have ended."""
    while running := [task for task in tasks if not task.done()]:
        for task in running:
            task.cancel()
        # aiokafka swallows a cancellation that arrives while it closes, so it may take a second one.
        await asyncio.wait(running, timeout=2)
