"""One rebuild or trim at a time. The lock goes with the process, so an interrupted rebuild leaves none behind."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from filelock import FileLock, Timeout
from sqlalchemy import Connection, event, text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine
from sqlalchemy.util import await_

from attemptlog.base.errors import AttemptlogError
from attemptlog_projections.blockers import allow_idling

# A transaction's lock, because behind a pooler no session is ours for longer than that.
_TRY_LOCK = text("SELECT pg_try_advisory_xact_lock(hashtext('attemptlog rebuild'), hashtext(current_schema()))")
_TAKEN = "another rebuild of these tables is running, or a trim"


@asynccontextmanager
async def sole_rebuilder(engine: AsyncEngine) -> AsyncIterator[AsyncConnection]:
    """All work must go through this connection: it fails once the lock is gone."""
    async with engine.connect() as connection:
        if connection.dialect.name != "postgresql":
            try:
                with FileLock(f"{engine.url.database}.rebuild-lock", blocking=False):
                    yield connection
            except Timeout:
                raise AttemptlogError(_TAKEN) from None
            return
        async with engine.connect() as holder:
            await allow_idling(holder)
            if not await holder.scalar(_TRY_LOCK):
                raise AttemptlogError(_TAKEN)

            @event.listens_for(connection.sync_connection, "begin")
            def still_held(_: Connection) -> None:
                await_(holder.exec_driver_sql("SELECT 1"))

            yield connection
