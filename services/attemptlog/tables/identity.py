"""Keeping a log away from another stream's tables, whose rows would answer for tasks that it never decided."""

import time
from contextlib import suppress

from sqlalchemy import Connection, event, inspect
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.base.errors import Misconfigured, MissingRecords
from attemptlog.base.settings import Settings
from attemptlog.log.decisions import verify_checkpoint
from attemptlog.log.interface import Log
from attemptlog.tables.database import create_tables, database_errors, reading
from attemptlog_events.chain import ChainBroken, Checkpoint
from attemptlog_projections.identity import store_stream, stored_stream
from attemptlog_projections.migrate import stored_revision
from attemptlog_projections.projection import read_checkpoints
from attemptlog_projections.tables import TABLES

_TRUSTED_SECONDS = 5


class OtherStream(Misconfigured):
    def __init__(self, evidence: str) -> None:
        super().__init__(
            f"the tables belong to another stream ({evidence}). Check ATTEMPTLOG_PREFIX, ATTEMPTLOG_DATABASE_URL and "
            "ATTEMPTLOG_DATABASE_SCHEMA; `attemptlog rebuild --force` replaces the tables with this stream's"
        )


def guard_stream(engine: AsyncEngine, log: Log) -> None:
    """From now on the engine refuses another stream's tables, even if they appear after an outage or a restore."""

    @event.listens_for(engine.sync_engine, "engine_connect")
    def check(connection: Connection) -> None:
        if time.monotonic() < connection.info.get("trusted_until", 0):
            return
        try:
            with connection.begin():
                _refuse_other(stored_stream(connection), log)
        except BaseException:
            connection.close()
            raise
        connection.info["trusted_until"] = time.monotonic() + _TRUSTED_SECONDS


async def verify_stream(engine: AsyncEngine, log: Log) -> bool:
    """Whether the tables name this stream. If they name none, their checkpoints must fit it. Raises OtherStream."""
    async with reading(engine) as connection:
        if (stored := await connection.run_sync(stored_stream)) is not None:
            _refuse_other(stored, log)
            return True
        projected = await connection.run_sync(lambda it: inspect(it).has_table(TABLES.checkpoints.name))
        checkpoints = await read_checkpoints(connection) if projected else {}
    await _verify_fit(log, checkpoints)
    return False


async def claim_tables(engine: AsyncEngine, settings: Settings, log: Log) -> None:
    """Creates or upgrades the tables, and marks them as this stream's. Another stream's are left as they are."""
    with database_errors():
        claimed = await stored_revision(engine) is not None and await verify_stream(engine, log)
    await create_tables(engine, settings)
    if not claimed:
        # Of two that come at once, the first wins.
        with database_errors(), suppress(IntegrityError):
            async with engine.begin() as connection:
                await store_stream(connection, log.stream_id)
        await verify_stream(engine, log)


def _refuse_other(stored: str | None, log: Log) -> None:
    if stored not in (None, log.stream_id):
        raise OtherStream(f"they were made from {stored}, and this log is {log.stream_id}")


async def _verify_fit(log: Log, checkpoints: dict[int, Checkpoint]) -> None:
    if checkpoints and max(checkpoints) >= log.partitions:
        raise OtherStream(f"they have a partition {max(checkpoints)}, and this log has not")
    held = await log.bounds("decisions", range(log.partitions))
    # A checkpoint whose successor has expired can be compared with nothing, so the others must vouch for it.
    comparable = [it for it in checkpoints.values() if it.offset + 1 >= held[it.partition].start]
    try:
        for checkpoint in comparable or checkpoints.values():
            await verify_checkpoint(log, checkpoint, held[checkpoint.partition])
    except (ChainBroken, MissingRecords) as error:
        raise OtherStream(f"their checkpoints do not fit this log: {error}") from None
