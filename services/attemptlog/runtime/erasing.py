"""The part of deletion that each service does for itself, because only it can reach its files."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog
from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.base.errors import AttemptlogError, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.settings import Settings
from attemptlog.tables.database import database_errors
from attemptlog.task_logs.sweeping import sweep_logs

_ROUND_SECONDS = 1
_LONGEST_PAUSE = 30

logger = structlog.get_logger()


async def keep_erasing(what: str, one_round: Callable[[], Awaitable[None]]) -> None:
    """No fault here is a reason to stop serving, and nothing is lost by trying later."""

    async def once() -> None:
        try:
            await one_round()
        except (AttemptlogError, OSError) as error:
            logger.warning(f"cannot erase {what}; trying again", error=str(error))
            raise Unavailable(str(error)) from error

    while True:
        await asyncio.sleep(_ROUND_SECONDS)
        await retrying(once, longest_pause=_LONGEST_PAUSE)


async def keep_deleting_logs(engine: AsyncEngine, settings: Settings) -> None:
    async def one_round() -> None:
        with database_errors():
            await sweep_logs(engine, settings)

    await keep_erasing("the logs of forgotten tasks", one_round)
