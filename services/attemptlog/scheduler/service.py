"""The scheduler service. It reads the tables and proposes through the API, which is the workers' own way to us."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from datetime import UTC, datetime
from functools import partial

import structlog
from pydantic import SecretStr
from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.base import clock
from attemptlog.base.aio import task_group
from attemptlog.base.errors import BadInput, Misconfigured, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.settings import Settings
from attemptlog.base.tokens import Tokens
from attemptlog.client.client import Client
from attemptlog.scheduler import proposals
from attemptlog.scheduler.availability import Availability
from attemptlog.scheduler.lanes import Lanes, Proposal, situation_of
from attemptlog.scheduler.locks import LockKeeper
from attemptlog.tables.database import database_errors, reading
from attemptlog_projections import due, workloads

# While a task is under way, its replacement or retry may be due at any moment.
_SCHEDULE_SECONDS = 0.1
_SCHEDULE_SECONDS_AT_REST = 0.4
_TIMEOUT_SECONDS = 1.0
_TIDY_SECONDS = 3600
_TOKEN_LIFETIME = 10 * 365 * 86400
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}

logger = structlog.get_logger()


class SchedulerService:
    def __init__(self, settings: Settings, engine: AsyncEngine, own_api: tuple[str, int] | None) -> None:
        self._engine = engine
        token = settings.token
        if settings.jwt_secret is not None or token is None:
            token = SecretStr(Tokens.from_settings(settings).mint("scheduler", "operator", _TOKEN_LIFETIME))
        self._settings = settings.model_copy(update={"url": _api_url(settings, own_api), "token": token})
        self._problems: dict[str, str | None] = dict.fromkeys(("schedule", "locks", "timeouts"), "is starting")
        self._availability = Availability()
        self._tidied_at = time.monotonic()

    def problem(self) -> str | None:
        return next(filter(None, self._problems.values()), None)

    async def run(self) -> None:
        async with Client.through_api(self._settings, patience=0) as client, task_group() as group:
            scheduling = Lanes(client, group, self._to_schedule, self._availability.note_outage, _SCHEDULE_SECONDS)
            timing_out = Lanes(client, group, self._to_time_out, self._availability.note_outage, _TIMEOUT_SECONDS)
            group.create_task(self._repeat("schedule", partial(self._look_for_due, scheduling)))
            group.create_task(self._repeat("timeouts", partial(self._look_for_overdue, client, timing_out)))
            group.create_task(self._repeat("locks", LockKeeper(self._engine, client.send, group).round))

    async def _repeat(self, name: str, one_round: Callable[[], Awaitable[float]]) -> None:
        """A round returns the pause before the next."""

        async def once() -> float:
            try:
                return await one_round()
            except Misconfigured as error:
                # Tables are absent for a moment in a rebuild, or until `init` has run.
                raise Unavailable(str(error)) from error

        def note_outage(error: Unavailable) -> None:
            if self._problems[name] != str(error):
                logger.warning("cannot propose; trying again", round=name, error=str(error))
            self._problems[name] = str(error)
            self._availability.note_outage()

        while True:
            pause = await retrying(once, on_outage=note_outage)
            self._problems[name] = None
            await asyncio.sleep(pause)

    async def _look_for_due(self, lanes: Lanes) -> float:
        async with reading(self._engine) as connection:
            partitions = await due.partitions_to_schedule(connection, clock.now(), lanes.open)
            is_busy = partitions or lanes.open or await due.any_under_way(connection)
        lanes.start(partitions)
        return _SCHEDULE_SECONDS if is_busy else _SCHEDULE_SECONDS_AT_REST

    async def _look_for_overdue(self, client: Client, lanes: Lanes) -> float:
        self._availability.note_answer(await client.api.get("/v1/availability"))
        async with reading(self._engine) as connection:
            lanes.start(await due.partitions_overdue(connection, clock.now(), lanes.open))
        await self._tidy()
        return _TIMEOUT_SECONDS

    async def _to_schedule(self, partition: int) -> AsyncGenerator[Proposal, None]:
        async with (
            reading(self._engine) as connection,
            aclosing(due.tasks_to_schedule(connection, partition, clock.now())) as rows,
        ):
            async for row in rows:
                yield Proposal(situation_of(row), proposals.schedule(row))

    async def _to_time_out(self, partition: int) -> AsyncGenerator[Proposal, None]:
        if (answering_for := self._availability.answering_for(partition)) is None:
            yield Proposal(None, None)
            return
        now, answering_for = clock.now(), answering_for + clock.ahead()
        async with reading(self._engine) as connection, aclosing(due.overdue_tasks(connection, partition, now)) as rows:
            async for it in rows:
                command = proposals.time_out(it, answering_for, now)
                yield Proposal(situation_of(it.row), command, proposals.is_ahead(it.row, now))

    async def _tidy(self) -> None:
        if time.monotonic() - self._tidied_at > _TIDY_SECONDS:
            self._tidied_at = time.monotonic()
            with database_errors():
                async with self._engine.begin() as connection:
                    await due.forget_old_executors(connection, datetime.now(UTC))
                    await workloads.delete_expired_workloads(connection, datetime.now(UTC))


def _api_url(settings: Settings, own_api: tuple[str, int] | None) -> str:
    if own_api is not None:
        host = _WILDCARDS.get(own_api[0], own_api[0])
        return f"http://{f'[{host}]' if ':' in host else host}:{own_api[1]}"
    if settings.url is None:
        raise BadInput("the scheduler needs ATTEMPTLOG_URL: the address at which workers reach the API")
    return settings.url
