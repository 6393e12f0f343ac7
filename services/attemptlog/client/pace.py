"""When an attempt's next heartbeat is due."""

import asyncio
from contextlib import suppress

from attemptlog.base.retry import LONGEST_PAUSE
from attemptlog.client.lease import heartbeat_interval, lease_clock

# By default. Without news of stops, only a refused heartbeat can tell of one.
SECONDS_WITH_NEWS = 35.0
SECONDS_WITHOUT_NEWS = 5.0


class Pace:
    """An interval that is `wanted` holds with news of stops and without."""

    def __init__(self, wanted: float | None) -> None:
        self.heartbeat_timeout = 0.0
        # A heartbeat has told of any stop before this time, or is about to.
        self.checked_at = lease_clock()
        self.expects_refusal = False
        # Set by a holder that waits for something which only a heartbeat brings.
        self.is_eager = False
        self._wanted = wanted
        self._has_news = False
        self._sent_at = self.checked_at
        self._is_hurried = self._is_waiting = False
        self._changed = asyncio.Event()

    @property
    def is_relaxed(self) -> bool:
        return self._has_news and not (self.expects_refusal or self.is_eager)

    @property
    def interval(self) -> float:
        default = SECONDS_WITH_NEWS if self.is_relaxed else SECONDS_WITHOUT_NEWS
        return heartbeat_interval(self._wanted or default, self.heartbeat_timeout)

    @property
    def longest_pause(self) -> float:
        """Between the sends of a heartbeat that gets no answer."""
        return min(self.interval, LONGEST_PAUSE)

    def started(self, sent_at: float, heartbeat_timeout: float) -> None:
        self.heartbeat_timeout, self._sent_at = heartbeat_timeout, sent_at
        if not self._is_hurried:
            self.checked_at = sent_at

    def answered(self, sent_at: float, accepted: bool) -> None:
        # A heartbeat that was sent after a hint and is accepted shows that the hint was false.
        self.expects_refusal = not accepted or (self.expects_refusal and sent_at < self.checked_at)
        self._sent_at, self.checked_at = sent_at, max(self.checked_at, sent_at)

    def set_has_news(self, has_news: bool) -> None:
        if has_news != self._has_news:
            self._has_news = has_news
            self._changed.set()

    def hurry(self, *, expect_refusal: bool = False) -> None:
        self.expects_refusal |= expect_refusal
        self.checked_at, self._is_hurried = lease_clock(), True
        self._changed.set()

    def fall_in(self) -> None:
        """Goes early with another's heartbeat, which brings those of one worker into step."""
        if self._is_waiting and lease_clock() - self._sent_at >= self.interval / 2:
            self.hurry()

    async def until_due(self) -> None:
        self._is_waiting = True
        while not self._is_hurried and (left := self._sent_at + self.interval - lease_clock()) > 0:
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._changed.wait()
        self._is_hurried = self._is_waiting = False
