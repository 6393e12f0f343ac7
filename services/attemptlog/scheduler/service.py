"""The scheduler service. It reads the tables and proposes through the API, which is the workers' own way to us."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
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
from attemptlog.scheduler.alertness import AT_REST_SECONDS, BUSY_SECONDS, Alertness
from attemptlog.scheduler.availability import Availability
from attemptlog.scheduler.lanes import Lanes, Proposal, situation_of
from attemptlog.scheduler.locks import LockKeeper
from attemptlog.tables.database import database_errors, reading
from attemptlog_projections import due, workloads
from attemptlog_projections.locks import any_in_use

_TIMEOUT_SECONDS = 1.0
_SOON = timedelta(seconds=AT_REST_SECONDS)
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
        self._alertness = Alertness()
        self._tidied_at = time.monotonic()

    def problem(self) -> str | None:
        return next(filter(None, self._problems.values()), None)

    async def run(self) -> None:
        async with Client.through_api(self._settings, patience=0) as client, task_group() as group:
            scheduling = Lanes(client, group, self._to_schedule, self._availability.note_outage, BUSY_SECONDS)
            timing_out = Lanes(client, group, self._to_time_out, self._availability.note_outage, _TIMEOUT_SECONDS)
            keeper = LockKeeper(self._engine, client.send, group)
            group.create_task(self._alertness.listen(client, scheduling.wake))
            group.create_task(self._repeat("schedule", partial(self._look_for_due, scheduling)))
            group.create_task(self._repeat("timeouts", partial(self._look_for_overdue, client, timing_out)))
            group.create_task(self._repeat("locks", partial(self._look_at_locks, keeper)))

    async def _repeat(self, name: str, one_round: Callable[[], Awaitable[float | None]]) -> None:
        """A round returns the pause before the next, or None if it has nothing to wait for."""

        async def once() -> float | None:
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
            await (self._alertness.rest() if pause is None else asyncio.sleep(pause))

    async def _look_for_due(self, lanes: Lanes) -> float | None:
        async with reading(self._engine) as connection:
            if not await due.partitions_to_schedule(connection, clock.now() + _SOON, lanes.open):
                return BUSY_SECONDS if lanes.open else None
            lanes.start(await due.partitions_to_schedule(connection, clock.now(), lanes.open))
        return BUSY_SECONDS

    async def _look_at_locks(self, keeper: LockKeeper) -> float | None:
        async with reading(self._engine) as connection:
            if not await any_in_use(connection):
                return None
        return await keeper.round()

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
