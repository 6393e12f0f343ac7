"""The heartbeats of one worker's attempts: those that are due together go in one request."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec

from attemptlog.base.aio import task_group
from attemptlog.base.errors import Unavailable
from attemptlog.base.retry import retrying
from attemptlog.client.lease import lease_clock
from attemptlog.client.pace import Pace
from attemptlog.client.stop_watch import StopWatch
from attemptlog.worker.claims import Executor
from attemptlog.worker.execution_client import REQUEST_SECONDS, Answer, ExecutionClient

# A silent partition delays the answer for all, which a shorter lease could not afford.
_SHORTEST_TIMEOUT = 40.0
_GATHERING_SECONDS = 0.005
# Even with the longest tokens, these fit one body.
_MOST_TOGETHER = 250
_ACCEPTED = Answer(204, None)
_Waiting = tuple[Mapping[str, Any], asyncio.Future[bool]]


class _Acceptances(msgspec.Struct):
    accepted: list[bool]


class Heartbeats:
    def __init__(self, executor: Executor) -> None:
        self.stops = StopWatch(lambda: executor.client.api, executor.name)
        self._executor = executor
        self._gathered: list[_Waiting] = []
        self._group: asyncio.TaskGroup

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        async with self.stops.running(), task_group() as self._group:
            yield

    async def send_next(self, client: ExecutionClient, pace: Pace) -> tuple[float, Answer]:
        """Waits until a heartbeat is due and has a verdict. Returns that, and when the one that got it was sent."""

        async def alone() -> tuple[float, Answer]:
            return lease_clock(), await client.heartbeat(min(REQUEST_SECONDS, max(pace.heartbeat_timeout / 3, 0.1)))

        await pace.until_due()
        sent_at, answer = lease_clock(), _ACCEPTED
        if not await self._accepted_together(pace, client.shared_heartbeat):
            sent_at, answer = await retrying(alone, longest_pause=pace.longest_pause)
        pace.answered(sent_at, answer.accepted)
        return sent_at, answer

    async def _accepted_together(self, pace: Pace, heartbeat: Mapping[str, Any] | None) -> bool:
        """False says nothing about the attempt, whose heartbeat must then be sent by itself."""
        if heartbeat is None or not _can_share(pace):
            return False
        if not self._gathered:
            self._group.create_task(self._gather())
            for other in self.stops.paces:
                if other is not pace and _can_share(other):
                    other.fall_in()
        accepted: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._gathered.append((heartbeat, accepted))
        return await accepted

    async def _gather(self) -> None:
        await asyncio.sleep(_GATHERING_SECONDS)
        gathered, self._gathered = self._gathered, []
        for first in range(0, len(gathered), _MOST_TOGETHER):
            self._group.create_task(self._send(gathered[first : first + _MOST_TOGETHER]))

    async def _send(self, waiting: list[_Waiting]) -> None:
        accepted: list[bool] = []
        if len(waiting) > 1:
            body = msgspec.json.encode({"heartbeats": [heartbeat for heartbeat, _ in waiting]})
            with suppress(Unavailable, TimeoutError, msgspec.DecodeError):
                async with asyncio.timeout(REQUEST_SECONDS):
                    answer = await self._executor.client.api.exchange("POST", "/v1/heartbeats", content=body)
                accepted = msgspec.json.decode(answer.content, type=_Acceptances).accepted
        for place, (_, reply) in enumerate(waiting):
            if not reply.done():
                reply.set_result(len(accepted) == len(waiting) and accepted[place])


def _can_share(pace: Pace) -> bool:
    """News of stops shows that the API has the route, and takes our token."""
    return pace.is_relaxed and pace.heartbeat_timeout >= _SHORTEST_TIMEOUT
