"""Deleting the logs of forgotten tasks. The projector lists them, so it does not matter how `forget` was sent."""

import asyncio
from uuid import UUID

from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.base.errors import Unavailable
from attemptlog.base.settings import Settings
from attemptlog.task_logs.store import open_store
from attemptlog_projections import forgotten

_AT_ONCE = 200
# More than this suggest that the whole store is down, and each can take a timeout.
_FAILURES_PASSED_OVER = 10


async def sweep_logs(engine: AsyncEngine, settings: Settings) -> None:
    """Until none is left that can be deleted. It is safe to interrupt, and to run in several processes."""
    failures: dict[UUID, Unavailable] = {}
    while len(failures) <= _FAILURES_PASSED_OVER:
        async with engine.connect() as connection:
            attempts = [it for it in await forgotten.with_logs(connection, _AT_ONCE) if it.attempt_id not in failures]
            if not attempts:
                break
            in_use = await forgotten.in_use(connection, [it.attempt_id for it in attempts])
        store, done = await asyncio.to_thread(open_store, settings), []
        for attempt in attempts:
            try:
                if attempt.attempt_id not in in_use:
                    await asyncio.to_thread(store.delete, attempt.attempt_id)
                done.append(attempt)
            except Unavailable as error:
                failures[attempt.attempt_id] = error
                if len(failures) > _FAILURES_PASSED_OVER:
                    break
        if done:
            async with engine.begin() as connection:
                await forgotten.note_logs_deleted(connection, done)
    if failures:
        raise next(iter(failures.values()))
