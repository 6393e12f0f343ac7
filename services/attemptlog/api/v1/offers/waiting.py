"""A long poll for something that a decision brings about, and that the tables show a moment later."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from fastapi import Request

from attemptlog.api.shared.polls import wait_while_asked

T = TypeVar("T")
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
        if not await wait_while_asked(request, next_news.wait(), patience):
            return None
        if next_news.is_set():
            if loop.time() - looked_at > _PAUSE_IN_A_FLOOD or is_first_news:
                pause, is_first_news = _FIRST_PAUSE, False
                continue
            await asyncio.sleep(pause := min(pause, _PAUSE_IN_A_FLOOD))
        elif loop.time() >= deadline:
            return None
        pause = min(_GROWTH * pause, _LONGEST_PAUSE)
