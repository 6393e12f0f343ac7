"""Deleting the logs of forgotten tasks. The projector lists them, so it does not matter how `forget` was sent."""

import asyncio

from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.base.settings import Settings
from attemptlog.task_logs.store import open_store
from attemptlog_projections import forgotten

_AT_ONCE = 200


async def sweep_logs(engine: AsyncEngine, settings: Settings) -> None:
    """Until none is left. It is safe to interrupt, and to run in several processes."""
    while True:
        async with engine.connect() as connection:
            if not (attempts := await forgotten.with_logs(connection, _AT_ONCE)):
                return
            attempt_ids = {attempt.attempt_id for attempt in attempts}
            attempt_ids -= await forgotten.in_use(connection, list(attempt_ids))
        store = await asyncio.to_thread(open_store, settings)
        for attempt_id in attempt_ids:
            await asyncio.to_thread(store.delete, attempt_id)
        async with engine.begin() as connection:
            await forgotten.note_logs_deleted(connection, attempts)
