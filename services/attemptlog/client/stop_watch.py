"""One long poll that tells of the stops of all the attempts that we hold.

What it says is only a hint to heartbeat now. So one that is lost costs time, and one that is false costs a heartbeat.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from uuid import UUID

import msgspec

from attemptlog.base.aio import cancel
from attemptlog.base.errors import AttemptlogError, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.client.http import ApiClient
from attemptlog.client.lease import lease_clock
from attemptlog.client.pace import Pace

_WAIT_SECONDS = 4.0
_LATE_SECONDS = 3.0
# Between the beginnings of two polls, whatever the API answers and however quickly attempts begin.
_LEAST_SECONDS = 0.03


class _Held(msgspec.Struct, frozen=True):
    attempt_id: UUID
    dispatch: int


class _Stops(msgspec.Struct):
    attempts: list[_Held]
    incomplete: bool


class StopWatch:
    """A poll that names an `executor` also covers what that claims meanwhile. Without one, it is asked anew."""

    def __init__(self, api: Callable[[], ApiClient], executor: str | None = None) -> None:
        self.paces: dict[Pace, _Held] = {}
        self._api = api
        self._executor = executor
        self.has_news = False
        self._joined = asyncio.Event()
        self._users = 0
        self._polling: list[asyncio.Task[None]] = []

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """It polls while anybody is within this."""
        self._users += 1
        self._polling = self._polling or [asyncio.create_task(self._keep_polling())]
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                polling, self._polling = self._polling, []
                self._set_has_news(False)
                await cancel(polling)

    @contextmanager
    def watching(self, attempt_id: UUID, dispatch: int, pace: Pace) -> Iterator[None]:
        self.paces[pace] = _Held(attempt_id, dispatch)
        pace.set_has_news(self.has_news)
        if self._executor is None:
            self._joined.set()
        try:
            yield
        finally:
            del self.paces[pace]

    async def _keep_polling(self) -> None:
        try:
            # Spares the shortest attempts a request.
            await asyncio.sleep(_LEAST_SECONDS)
            while True:
                began = lease_clock()
                stops = await retrying(self._poll, on_outage=lambda _: self._set_has_news(False))
                self._set_has_news(True)
                stopped = set(stops.attempts)
                for pace, held in self.paces.items():
                    if not pace.expects_refusal and (stops.incomplete or held in stopped):
                        pace.hurry(expect_refusal=held in stopped)
                await asyncio.sleep(began + _LEAST_SECONDS - lease_clock())
        except Exception:
            self._set_has_news(False)
            raise

    async def _poll(self) -> _Stops:
        """Asking anew does not put off its end, so that an API which never answers is always found out."""
        ends_at = lease_clock() + _WAIT_SECONDS
        while True:
            self._joined.clear()
            wait = max(0, ends_at - lease_clock())
            asking, joined = asyncio.create_task(self._ask(wait)), asyncio.create_task(self._joined.wait())
            try:
                # The last question is left to be answered.
                await asyncio.wait([asking, joined] if wait else [asking], return_when=asyncio.FIRST_COMPLETED)
                if not asking.done():
                    await asyncio.wait([asking], timeout=_LEAST_SECONDS)
                if asking.done():
                    return asking.result()
            finally:
                await cancel([asking, joined])

    async def _ask(self, wait: float) -> _Stops:
        unwarned = [pace for pace in self.paces if not pace.expects_refusal]
        now = lease_clock()
        question = {
            "attempts": [self.paces[pace] for pace in unwarned],
            "executor": self._executor,
            "unchecked_for": now - min((pace.checked_at for pace in unwarned), default=now),
            "wait": min(wait, _WAIT_SECONDS),
        }
        try:
            async with asyncio.timeout(wait + _LATE_SECONDS):
                answer = await self._api().exchange("POST", "/v1/stops", content=msgspec.json.encode(question))
            # A refusal, as of a token that has expired, does not have this shape either.
            return msgspec.json.decode(answer.content, type=_Stops)
        except (AttemptlogError, TimeoutError, msgspec.DecodeError) as error:
            raise Unavailable(f"no news of stops: {error}") from None

    def _set_has_news(self, has_news: bool) -> None:
        self.has_news = has_news
        for pace in self.paces:
            pace.set_has_news(has_news)
