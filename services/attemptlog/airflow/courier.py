"""The executor's thread. All talk with attemptlog happens here, so that the scheduler's loop never waits for it."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Iterator

from attemptlog.airflow.options import Options
from attemptlog.airflow.records import Database, Job, News
from attemptlog.airflow.rounds import Rounds
from attemptlog.base.errors import AttemptlogError, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.settings import Settings
from attemptlog.client.client import Client

_BUSY_SECONDS = 1.0
_IDLE_SECONDS = 5.0
_STOP_SECONDS = 5.0

logger = logging.getLogger(__name__)


class Courier:
    def __init__(self, settings: Settings, database: Database, options: Options, name: str) -> None:
        self._inbox: deque[Job] = deque()
        self._news: deque[News] = deque()
        self._client = Client.through_api(settings, patience=0)
        self._rounds = Rounds(self._client, database, options, name, self._news.append)
        self._wake = threading.Event()
        self._stopping = False
        self._outage: str | None = None
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name="attemptlog-executor", daemon=True)
        self._thread.start()

    def take(self, jobs: list[Job]) -> None:
        self._inbox.extend(jobs)
        self._wake.set()

    def news(self) -> Iterator[News]:
        """Raises if the thread has died. A scheduler that stops is replaced, and its tasks are adopted."""
        if self._failure is not None:
            raise RuntimeError("the thread of AttemptlogExecutor has failed") from self._failure
        while self._news:
            yield self._news.popleft()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        self._thread.join(_STOP_SECONDS)

    def _run(self) -> None:
        try:
            asyncio.run(self._serve())
        except BaseException as failure:
            self._failure = failure

    async def _serve(self) -> None:
        async with self._client:
            while not self._stopping:
                busy = await retrying(self._round, on_outage=self._note)
                if self._outage is not None and not self._stopping:
                    self._outage = None
                    logger.info("attemptlog answers again")
                # Nothing else runs on this loop.
                self._wake.wait(_BUSY_SECONDS if busy else _IDLE_SECONDS)

    async def _round(self) -> bool:
        self._wake.clear()
        if self._stopping:
            self._wake.set()
            return False
        while self._inbox:
            self._rounds.jobs.append(self._inbox.popleft())
        try:
            return await self._rounds.run()
        except AttemptlogError as error:
            # A refused token, or a server that is too old, is mended from outside, as an outage is.
            raise Unavailable(str(error)) from None

    def _note(self, outage: Unavailable) -> None:
        if str(outage) != self._outage:
            self._outage = str(outage)
            logger.warning("Tasks are waiting for attemptlog: %s", outage)
