"""The part of deletion that each service does for itself, because only it can reach its files."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import structlog
from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.base.errors import AttemptlogError, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.settings import Settings
from attemptlog.log.gateway import Gateway
from attemptlog.tables.database import database_errors
from attemptlog.task_logs.sweeping import sweep_logs
from attemptlog_events.records import Decision

_ROUND_SECONDS = 1
_IDLE_ROUND_SECONDS = 15
# The tables list a task's logs only once the projector has the decision too.
_ROUNDS_AFTER_A_FORGET = 15
_LONGEST_PAUSE = 30

logger = structlog.get_logger()


async def keep_erasing(what: str, one_round: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(_ROUND_SECONDS)
        await _erase(what, one_round)


async def keep_deleting_logs(engine: AsyncEngine, settings: Settings, gateway: Gateway) -> None:
    """Asks the tables often only at the start and after a `forget`, so that an idle API costs little."""
    forgot = asyncio.Event()

    def hear(decisions: Sequence[Decision]) -> None:
        if any(decision.type == "forget" for decision in decisions):
            forgot.set()

    async def one_round() -> None:
        with database_errors():
            await sweep_logs(engine, settings)

    gateway.listeners.append(hear)
    quick_rounds = 1
    while True:
        if quick_rounds:
            quick_rounds -= 1
            await asyncio.sleep(_ROUND_SECONDS)
        else:
            with suppress(TimeoutError):
                await asyncio.wait_for(forgot.wait(), _IDLE_ROUND_SECONDS)
        if forgot.is_set():
            forgot.clear()
            quick_rounds = _ROUNDS_AFTER_A_FORGET
        await _erase("the logs of forgotten tasks", one_round)


async def _erase(what: str, one_round: Callable[[], Awaitable[None]]) -> None:
    """No fault here is a reason to stop serving, and nothing is lost by trying later."""

    async def once() -> None:
        try:
            await one_round()
        except (AttemptlogError, OSError) as error:
            logger.warning(f"cannot erase {what}; trying again", error=str(error))
            raise Unavailable(str(error)) from error

    await retrying(once, longest_pause=_LONGEST_PAUSE)
