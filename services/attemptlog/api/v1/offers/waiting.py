"""A long poll for something that a decision brings about, and that the tables show a moment later."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from fastapi import Request

from attemptlog.base.aio import task_group

T = TypeVar("T")
# Less than the time that a stopping server gives to the requests in flight.
LONGEST_WAIT = 4
# About what the projector takes for one decision.
_FIRST_PAUSE = 0.004
_GROWTH = 1.3
# A flood of news that is for others must not make a poll a busy loop.
_PAUSE_IN_A_FLOOD = 0.02
_LONGEST_PAUSE = 0.5


async def long_poll(
    request: Request,
    seconds: float,
    look: Callable[[], Awaitable[T | None]],
    news: Callable[[], asyncio.Event],
    awaits_the_tables: Callable[[], bool],
) -> T | None:
    """Looks now, after each piece of news, and less and less often while the tables lack some."""
    loop = asyncio.get_running_loop()
    deadline, pause, is_first_news = loop.time() + seconds, _FIRST_PAUSE, True
    while True:
        next_news, awaited = news(), awaits_the_tables()
        if found := await look():
            return found
        if (looked_at := loop.time()) >= deadline:
            return None
        # While the tables lag, no news will say that they have caught up.
        patience = min(deadline - looked_at, pause if awaited or awaits_the_tables() else seconds)
        if not await _is_still_asking(request, next_news, patience):
            return None
        if next_news.is_set():
            if loop.time() - looked_at > _PAUSE_IN_A_FLOOD or is_first_news:
                pause, is_first_news = _FIRST_PAUSE, False
                continue
            await asyncio.sleep(pause := min(pause, _PAUSE_IN_A_FLOOD))
        elif loop.time() >= deadline:
            return None
        pause = min(_GROWTH * pause, _LONGEST_PAUSE)


async def _is_still_asking(request: Request, news: asyncio.Event, patience: float) -> bool:
    """Waits for news. A poll that nobody awaits any more would hold up the server's stop."""

    async def until_hung_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        hung_up.set()

    hung_up = asyncio.Event()
    async with task_group() as group:
        waits = [group.create_task(until_hung_up()), group.create_task(news.wait())]
        await asyncio.wait(waits, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        for each in waits:
            each.cancel()
    return not hung_up.is_set()
