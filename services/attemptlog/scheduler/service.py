"""The scheduler service. It reads the tables and proposes through the API, which is the workers' own way to us."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime

import structlog
from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.base import clock
from attemptlog.base.aio import task_group
from attemptlog.base.errors import BadInput, Misconfigured, Unavailable
from attemptlog.base.settings import Settings
from attemptlog.base.tokens import Tokens
from attemptlog.client.http import ApiClient
from attemptlog.scheduler import proposals
from attemptlog.scheduler.locks import LockKeeper
from attemptlog.tables.database import database_errors, reading
from attemptlog_events.commands import Command
from attemptlog_events.state import TaskState
from attemptlog_projections import due

# While a task is under way, its replacement or retry may be due at any moment.
_SCHEDULE_SECONDS = 0.1
_SCHEDULE_SECONDS_AT_REST = 0.4
_TIMEOUT_SECONDS = 1.0
_RETRY_SECONDS = 0.5
# A longer gap between two answers of the API may have hidden an outage.
_LONGEST_GAP = 10.0
# How long a proposal is not repeated for a row that looks the same.
_QUIET_SECONDS = 30.0
_QUIET_IF_EARLY = 0.5
_TIDY_SECONDS = 3600
_TOKEN_LIFETIME = 10 * 365 * 86400
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}

logger = structlog.get_logger()


class SchedulerService:
    def __init__(self, settings: Settings, engine: AsyncEngine, own_api: tuple[str, int] | None) -> None:
        self._engine = engine
        self._url = _api_url(settings, own_api)
        if settings.jwt_secret is None and settings.token is not None:
            self._token = settings.token.get_secret_value()
        else:
            self._token = Tokens.from_settings(settings).mint("scheduler", "operator", _TOKEN_LIFETIME)
        self._problems: dict[str, str | None] = {
            "schedule": "is starting",
            "locks": "is starting",
            "timeouts": "is starting",
        }
        self._quiet_until: dict[tuple[object, ...], float] = {}
        self._answering_since: float | None = None
        self._last_answer = 0.0
        self._tidied_at = time.monotonic()

    def problem(self) -> str | None:
        return next(filter(None, self._problems.values()), None)

    async def run(self) -> None:
        async with ApiClient(self._url, self._token, patience=0) as api, task_group() as group:
            group.create_task(self._repeat("schedule", lambda: self._schedule(api)))
            group.create_task(self._repeat("locks", LockKeeper(self._engine, api.send, group).round))
            group.create_task(self._repeat("timeouts", lambda: self._time_out(api)))

    async def _repeat(self, name: str, one_round: Callable[[], Awaitable[float]]) -> None:
        """A round returns the pause before the next, which is none if it found work."""
        while True:
            try:
                pause = await one_round()
                self._problems[name] = None
            except (Unavailable, Misconfigured) as error:
                if self._problems[name] != str(error):
                    logger.warning("cannot propose; trying again", round=name, error=str(error))
                pause, self._problems[name], self._answering_since = _RETRY_SECONDS, str(error), None
            await asyncio.sleep(pause)

    async def _schedule(self, api: ApiClient) -> float:
        now = clock.now()
        async with reading(self._engine) as connection:
            outlook = await due.outlook(connection, now)
            rows = await due.tasks_to_schedule(connection, now) if outlook.due else []
        if await self._propose(api, ((row, proposals.schedule(row)) for row in rows)):
            return 0
        return _SCHEDULE_SECONDS if outlook.due or outlook.under_way else _SCHEDULE_SECONDS_AT_REST

    async def _time_out(self, api: ApiClient) -> float:
        now = clock.now()
        availability = await api.get("/v1/availability")
        answering_for = min(self._note_answer(), availability["answering_for"]) + clock.ahead()
        async with reading(self._engine) as connection:
            rows = await due.overdue_tasks(connection, now)
            executors = {row.executor for row in rows if row.executor is not None}
            # Executors announce themselves in real time, whatever a test has done to the log's.
            gone = await due.gone_executors(connection, executors, datetime.now(UTC)) if executors else {}
        await self._tidy()
        candidates = ((row, proposals.time_out(row, gone, answering_for)) for row in rows)
        return 0 if availability["tables_current"] and await self._propose(api, candidates) else _TIMEOUT_SECONDS

    def _note_answer(self) -> float:
        """For how long this scheduler has seen the API answer."""
        now = time.monotonic()
        if self._answering_since is None or now - self._last_answer > _LONGEST_GAP:
            self._answering_since = now
        self._last_answer = now
        return now - self._answering_since

    async def _propose(self, api: ApiClient, candidates: Iterable[tuple[TaskState, Command | None]]) -> bool:
        now = time.monotonic()
        fresh = {}
        for row, command in candidates:
            situation = (row.task, row.attempt_id, row.dispatch, row.state, row.state_since, row.due_at)
            if command is not None and self._quiet_until.get(situation, 0) <= now:
                fresh[situation] = command
        if not fresh:
            return False
        for situation, decision in zip(fresh, await api.send_all(fresh.values()), strict=True):
            self._quiet_until[situation] = now + (_QUIET_IF_EARLY if decision.reason == "not_due" else _QUIET_SECONDS)
        return True

    async def _tidy(self) -> None:
        now = time.monotonic()
        self._quiet_until = {situation: until for situation, until in self._quiet_until.items() if until > now}
        if now - self._tidied_at > _TIDY_SECONDS:
            self._tidied_at = now
            with database_errors():
                async with self._engine.begin() as connection:
                    await due.forget_old_executors(connection, datetime.now(UTC))


def _api_url(settings: Settings, own_api: tuple[str, int] | None) -> str:
    if own_api is not None:
        host = _WILDCARDS.get(own_api[0], own_api[0])
        return f"http://{f'[{host}]' if ':' in host else host}:{own_api[1]}"
    if settings.url is None:
        raise BadInput("the scheduler needs ATTEMPTLOG_URL: the address at which workers reach the API")
    return settings.url
