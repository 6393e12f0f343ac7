"""When to read the tables: often just after the API has told of a pending attempt, and otherwise seldom."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from attemptlog.base.errors import AttemptlogError
from attemptlog.client.client import Client

BUSY_SECONDS = 0.1
AT_REST_SECONDS = 1.0
# What follows from a pending attempt, such as a wish for locks, comes a moment later.
_ALERT_SECONDS = 0.5
# An API that is stopping waits for this poll.
_POLL_SECONDS = 2
_WITHOUT_NEWS_SECONDS = 0.4
# With more, one query finds out faster which of them need a lane.
_FEW_PARTITIONS = 2


class Alertness:
    """The news only saves time. Whatever it misses is found within AT_REST_SECONDS."""

    def __init__(self) -> None:
        self._stirred = asyncio.Event()
        self._alert_until = 0.0

    async def rest(self) -> None:
        """The pause after a round that found nothing."""
        if time.monotonic() > self._alert_until:
            self._stirred.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stirred.wait(), AT_REST_SECONDS - BUSY_SECONDS)
        await asyncio.sleep(BUSY_SECONDS)

    async def listen(self, client: Client, wake: Callable[[Sequence[int]], None]) -> None:
        cursor, in_a_row = "", 0
        while True:
            asked_at = time.monotonic()
            try:
                answer = await client.api.get("/v1/pending", {"cursor": cursor, "wait": _POLL_SECONDS})
            except AttemptlogError:
                # An outage, which the other rounds report, or an earlier release.
                self._stirred.set()
                cursor = ""
                await asyncio.sleep(_WITHOUT_NEWS_SECONDS)
                continue
            cursor, partitions = answer["cursor"], answer["partitions"]
            if partitions:
                self._alert_until = time.monotonic() + _ALERT_SECONDS
                self._stirred.set()
                wake(partitions[:_FEW_PARTITIONS])
            # In a flood, the rounds are busy anyway, and hearing of each attempt would only cost time.
            in_a_row = in_a_row + 1 if time.monotonic() - asked_at < BUSY_SECONDS / 4 else 0
            if in_a_row > 2:
                await asyncio.sleep(BUSY_SECONDS)
