"""Waiting within a long poll."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from fastapi import Request

from attemptlog.base.aio import task_group

# Less than the time that a stopping server gives to the requests in flight.
LONGEST_WAIT = 4


async def wait_while_asked(request: Request, news: Coroutine[Any, Any, object], patience: float) -> bool:
    """False if the caller hung up first. A poll that nobody awaits any more would hold up the server's stop."""

    async def until_hung_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    async with task_group() as group:
        waits = [hanging_up := group.create_task(until_hung_up()), group.create_task(news)]
        done, _ = await asyncio.wait(waits, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        for each in waits:
            each.cancel()
    return hanging_up not in done
