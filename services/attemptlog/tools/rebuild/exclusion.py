"""One rebuild at a time. The lock goes with the process, so an interrupted rebuild leaves none behind."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from filelock import FileLock, Timeout
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from attemptlog.base.errors import AttemptlogError

_TRY_LOCK = text("SELECT pg_try_advisory_lock(hashtext('attemptlog rebuild'), hashtext(current_schema()))")
_TAKEN = "another rebuild of these tables is running"


@asynccontextmanager
async def sole_rebuilder(engine: AsyncEngine) -> AsyncIterator[AsyncConnection]:
    """All work must go through this connection: if it breaks, the lock is gone too."""
    async with engine.connect() as connection:
        if connection.dialect.name != "postgresql":
            try:
                with FileLock(f"{engine.url.database}.rebuild-lock", blocking=False):
                    yield connection
            except Timeout:
                raise AttemptlogError(_TAKEN) from None
            return
        async with connection.begin():
            if not await connection.scalar(_TRY_LOCK):
                raise AttemptlogError(_TAKEN)
        try:
            yield connection
        finally:
            # Back in the pool, the session would keep its lock.
            await connection.invalidate()
