"""The executor's thread. All talk with attemptlog happens here, so that the scheduler's loop never waits for it."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from attemptlog.airflow.options import Options
from attemptlog.airflow.records import Database, Job, News
from attemptlog.airflow.rounds import Rounds
from attemptlog.base.errors import AttemptlogError, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.settings import Settings
from attemptlog.client.client import Client

# Rounds are brisk for a while after a dispatch, since the slot of a short task is free only once a round sees its end.
_BRISK_SECONDS, _BRISK_FOR_SECONDS = 0.25, 5.0
# They share the scheduler's interpreter, so long ones get this many times their length as a pause.
_PAUSE_PER_WORK = 10
_BUSY_SECONDS = 1.0
_IDLE_SECONDS = 5.0
_STOP_SECONDS = 5.0

logger = logging.getLogger(__name__)


class Courier:
    def __init__(self, settings: Settings, database: Database, options: Options, name: str) -> None:
        self._news: deque[News] = deque()
        self._client = Client.through_api(settings, patience=0)
        self._rounds = Rounds(self._client, database, options, name, self._news.append)
        self._taken = asyncio.Event()
        self._brisk_until = 0.0
        self._outage: str | None = None
        self._failure: BaseException | None = None
        self._loop = asyncio.new_event_loop()
        self._serving = self._loop.create_task(self._serve())
        self._thread = threading.Thread(target=self._run, name="attemptlog-executor", daemon=True)
        self._thread.start()

    def take(self, jobs: list[Job]) -> None:
        if jobs:
            self._in_the_thread(partial(self._take, jobs))

    def news(self) -> Iterator[News]:
        """Raises if the thread has died. A scheduler that stops is replaced, and its tasks are adopted."""
        if self._failure is not None:
            raise RuntimeError("the thread of AttemptlogExecutor has failed") from self._failure
        while self._news:
            yield self._news.popleft()

    def stop(self) -> None:
        self._in_the_thread(self._serving.cancel)
        self._thread.join(_STOP_SECONDS)

    def _in_the_thread(self, call: Callable[[], object]) -> None:
        # The loop is closed if the thread has died, which `news` reports.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(call)

    def _run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop), suppress(asyncio.CancelledError):
                self._loop.run_until_complete(self._serving)
        except BaseException as failure:
            self._failure = failure

    def _take(self, jobs: list[Job]) -> None:
        self._rounds.take(jobs)
        self._brisk_until = time.monotonic() + _BRISK_FOR_SECONDS
        self._taken.set()

    async def _serve(self) -> None:
        async with self._client:
            try:
                while True:
                    began = time.thread_time()
                    busy = await retrying(self._round, on_outage=self._note)
                    self._note(self._rounds.lanes.problem)
                    await self._pause(busy, worked=time.thread_time() - began)
            finally:
                await self._rounds.lanes.abandon()

    async def _round(self) -> bool:
        self._taken.clear()
        try:
            return await self._rounds.run()
        except AttemptlogError as error:
            # A refused token, or a server that is too old, is mended from outside, as an outage is.
            raise Unavailable(str(error)) from None

    async def _pause(self, busy: bool, worked: float) -> None:
        if time.monotonic() < self._brisk_until:
            longest = min(max(_BRISK_SECONDS, _PAUSE_PER_WORK * worked), _BUSY_SECONDS)
        else:
            longest = _BUSY_SECONDS if busy else _IDLE_SECONDS
        due = time.monotonic() + longest
        with suppress(TimeoutError):
            await asyncio.wait_for(self._taken.wait(), longest)
            # A round at this moment would only compete with the dispatches that are on their way.
            if not self._rounds.has_jobs_that_await_a_round():
                await asyncio.sleep(min(_BRISK_SECONDS, due - time.monotonic()))

    def _note(self, outage: AttemptlogError | None) -> None:
        before, self._outage = self._outage, None if outage is None else str(outage)
        if self._outage is None and before is not None:
            logger.info("attemptlog answers again")
        elif self._outage != before:
            logger.warning("Tasks are waiting for attemptlog: %s", outage)
