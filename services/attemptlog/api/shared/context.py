"""What every route can use."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Annotated
from uuid import UUID

import structlog
from fastapi import Depends, Request
from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.api.shared.attempt_tasks import AttemptTasks
from attemptlog.base.errors import AttemptlogError
from attemptlog.base.settings import Settings
from attemptlog.base.tokens import Tokens
from attemptlog.log.gateway import Gateway
from attemptlog.log.interface import Log
from attemptlog.log.placement import partition_of
from attemptlog.tables.database import reading, wait_for_tables
from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_events.task import Task
from attemptlog_projections.queries import find_attempt, get_task

_PATIENCE_SECONDS = 1

logger = structlog.get_logger()


@dataclass(frozen=True)
class ApiContext:
    settings: Settings
    log: Log
    gateway: Gateway
    engine: AsyncEngine
    tokens: Tokens
    # Why this process is not ready: one line for each service in it that is not.
    problems: Callable[[], Awaitable[list[str]]]
    _catching_up: set[asyncio.Task[None]] = field(default_factory=set)
    _attempt_tasks: AttemptTasks = field(default_factory=AttemptTasks)

    def __post_init__(self) -> None:
        self.gateway.listeners.append(self._attempt_tasks.note)

    async def catch_up(self, task: Task | None = None) -> None:
        """Waits until the tables show every decision made so far, on one task or on all."""
        count = self.log.partitions
        partitions = range(count) if task is None else [partition_of(task.key, count)]
        await wait_for_tables(self.engine, await self.gateway.heads(partitions), self.settings.decision_timeout)

    async def freshen(self, fresh: bool | None, task: Task | None = None) -> None:
        """Honours `fresh`. By default a caller reads its own writes, yet an outage of the log stops no read."""
        if fresh:
            await self.catch_up(task)
        elif fresh is None:
            # Left to finish, because a request cancelled halfway costs its Kafka or database connection.
            waiting = asyncio.create_task(self._catch_up_if_possible(task))
            self._catching_up.add(waiting)
            waiting.add_done_callback(self._catching_up.discard)
            await asyncio.wait([waiting], timeout=_PATIENCE_SECONDS)

    async def _catch_up_if_possible(self, task: Task | None) -> None:
        try:
            if task is None:
                # A partition that cannot be reached is no reason not to wait for the others.
                heads = {partition: it for partition, it in (await self.gateway.reachable_heads()).items() if it}
            else:
                heads = await self.gateway.heads([partition_of(task.key, self.log.partitions)])
            await wait_for_tables(self.engine, heads, _PATIENCE_SECONDS)
        except AttemptlogError:
            pass
        except Exception:
            # The request may have been answered long ago, so nobody else would hear of it.
            logger.exception("waiting for the tables failed")

    async def task_of(self, attempt_id: UUID) -> Task | None:
        """The task that the attempt has or had. It may have been forgotten since."""
        if (task := self._attempt_tasks.get(attempt_id)) is None and (found := await self.find_attempt(attempt_id)):
            self._attempt_tasks.put(attempt_id, task := found[0])
        return task

    async def find_attempt(self, attempt_id: UUID, reach: Reach = EVERYTHING) -> tuple[Task, int] | None:
        """An attempt's task and try. "Unknown" is never said from tables that lag."""
        if found := await self._find_attempt(attempt_id, reach):
            return found
        await self.catch_up()
        return await self._find_attempt(attempt_id, reach)

    async def _find_attempt(self, attempt_id: UUID, reach: Reach) -> tuple[Task, int] | None:
        async with reading(self.engine) as connection:
            found = await find_attempt(connection, attempt_id)
        return found if found and await self.reaches(reach, found[0]) else None

    async def reaches(self, reach: Reach, task: Task) -> bool:
        """A task that is not registered is in no queue. "No" is never said from tables that lag."""
        if not (has_dag := reach.has_dag(task.dag_id)) or not reach.queues:
            return has_dag
        async with reading(self.engine) as connection:
            if (live := await get_task(connection, task)) and reach.has(live):
                return True
        await self.catch_up(task)
        async with reading(self.engine) as connection:
            return (live := await get_task(connection, task)) is not None and reach.has(live)


async def _context(request: Request) -> ApiContext:
    context: ApiContext = request.app.state.context
    return context


Context = Annotated[ApiContext, Depends(_context)]
