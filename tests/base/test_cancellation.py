"""A failure that comes together with a cancellation must not make its task carry on."""

import asyncio

import pytest

from attemptlog.base.aio import task_group
from attemptlog.base.errors import Unavailable
from attemptlog.base.retry import retrying


async def fail_when_cancelled(begun):
    try:
        begun.set()
        await asyncio.Future()
    finally:
        raise Unavailable("closing failed")


async def in_a_group(begun):
    async with task_group() as group:
        group.create_task(fail_when_cancelled(begun))


async def handling_the_error(begun):
    with pytest.raises(Unavailable):
        await in_a_group(begun)


async def retried(begun):
    await retrying(lambda: asyncio.sleep(0) if begun.is_set() else fail_when_cancelled(begun))


@pytest.mark.parametrize("work", [handling_the_error, retried])
async def test_the_cancellation_wins(work):
    task = asyncio.create_task(work(begun := asyncio.Event()))
    await begun.wait()
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


async def test_a_failure_alone_is_raised_as_it_is_and_can_be_retried():
    failures = iter([Unavailable("first"), Unavailable("second"), ValueError("a verdict")])

    async def fail():
        await asyncio.sleep(0)
        raise next(failures)

    async def work():
        async with task_group() as group:
            group.create_task(fail())
            group.create_task(asyncio.sleep(3600))

    with pytest.raises(ValueError, match="a verdict"):
        await retrying(work, longest_pause=0.01)
    assert asyncio.current_task().cancelling() == 0
