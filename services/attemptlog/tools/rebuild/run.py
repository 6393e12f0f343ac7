"""A whole rebuild."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import func, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.base.errors import AttemptlogError, MissingRecords, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.settings import Settings
from attemptlog.log import open_log
from attemptlog.log.decisions import verify_checkpoint
from attemptlog.log.interface import Log
from attemptlog.state.snapshots import left_by_trims
from attemptlog.tables.database import create_tables, database_errors, open_database, verify_tables
from attemptlog.tables.errors import LockNotGiven
from attemptlog.tables.identity import verify_stream
from attemptlog.tools.progress import Stage, silently
from attemptlog.tools.rebuild.exclusion import sole_rebuilder
from attemptlog.tools.rebuild.filling import Filler
from attemptlog_events.chain import ChainBroken
from attemptlog_projections.blockers import end_frozen_projectors
from attemptlog_projections.changes import TablesDiverged
from attemptlog_projections.identity import store_stream, stored_stream
from attemptlog_projections.migrate import stored_revision
from attemptlog_projections.projection import read_checkpoints
from attemptlog_projections.staging import Staging
from attemptlog_projections.tables import TABLES

# The projectors wait while the last records are projected, so the swap begins once a round is this short.
_NEARLY_LEVEL = 1000


@dataclass(frozen=True)
class Rebuilt:
    tasks: int
    archived_attempts: int
    # The partitions whose first decisions have expired, and the expired decisions kept from the old tables.
    from_snapshots: list[int]
    decisions_kept: int


async def rebuild(
    settings: Settings, *, force: bool = False, stage: Stage = silently, say: Callable[[str], None] = lambda text: None
) -> Rebuilt:
    async with open_log(settings) as log, open_database(settings) as engine:
        with database_errors():
            # `init` does not upgrade tables that are not this stream's, so a forced rebuild must.
            if force or await stored_revision(engine) is None:
                await create_tables(engine, settings)
            if not force:
                await verify_stream(engine, log)
            await verify_tables(engine)
            try:
                async with sole_rebuilder(engine) as connection:
                    return await _Rebuild(log, connection, stage, say).run(force, settings.allow_expiry)
            except TablesDiverged as error:
                raise AttemptlogError(f"the decisions contradict each other; run `attemptlog audit`: {error}") from None


class _Rebuild:
    def __init__(self, log: Log, connection: AsyncConnection, stage: Stage, say: Callable[[str], None]) -> None:
        self._log, self._connection, self._stage, self._say = log, connection, stage, say
        self._staging = Staging(connection)
        self._filler = Filler(log, connection, self._staging.tables)

    async def run(self, force: bool, allow_expiry: bool) -> Rebuilt:
        await self._refuse_dependents()
        if not force:
            await self._refuse_other_history()
        held = await self._log.bounds("decisions", range(self._log.partitions))
        expired = {partition: offsets for partition, offsets in held.items() if offsets.start}
        for partition, offsets in sorted(expired.items()):
            if not (allow_expiry or await left_by_trims(self._log, partition, offsets)):
                error = MissingRecords("decisions", partition, 0, offsets)
                raise AttemptlogError(f"{error}; set ATTEMPTLOG_ALLOW_EXPIRY=true to start from a snapshot")
        async with self._connection.begin():
            await self._staging.create()
        starts = {p: (await self._filler.start_from_snapshot(p, offsets)).sequence for p, offsets in expired.items()}
        async with self._connection.begin():
            is_ours = await self._connection.run_sync(stored_stream) in (None, self._log.stream_id)
        async with self._connection.begin():
            kept = await self._staging.keep_decisions(starts if is_ours else {})
            await self._keep_forgotten(starts if is_ours else {})
        await self._filler.catch_up(self._stage("decisions projected", sum(map(len, held.values()))))
        async with self._connection.begin():
            await self._staging.prepare()
        await self._swap()
        async with self._connection.begin():
            tasks = await self._connection.scalar(select(func.sum(TABLES.counts.c.tasks)))
            archived = await self._connection.scalar(select(func.count()).select_from(TABLES.history))
        return Rebuilt(int(tasks or 0), archived or 0, sorted(expired), kept)

    async def _keep_forgotten(self, starts: dict[int, int]) -> None:
        """Where the decision that forgot an attempt is gone, nothing else says that its log is yet to be deleted."""
        if starts and (serving := TABLES.forgotten) in await self._staging.serving():
            for partition, last in starts.items():
                rows = select(serving).where(serving.c.log_partition == partition, serving.c.sequence <= last)
                await self._connection.execute(
                    insert(self._staging.tables.forgotten).from_select(serving.c.keys(), rows)
                )

    async def _refuse_dependents(self) -> None:
        async with self._connection.begin():
            if dependents := await self._staging.dependents():
                raise AttemptlogError(
                    f"the tables cannot be replaced while these depend on them: {', '.join(dependents)}; "
                    "drop those, rebuild, and create them again"
                )

    async def _refuse_other_history(self) -> None:
        """Tables that know more than the log may be the only record of it."""
        async with self._connection.begin():
            exists = TABLES.checkpoints in await self._staging.serving()
            checkpoints = await read_checkpoints(self._connection) if exists else {}
        held = await self._log.bounds("decisions", range(self._log.partitions))
        for partition, checkpoint in checkpoints.items():
            try:
                offsets = held.get(partition, range(0))
                if checkpoint.offset >= offsets.start:
                    await verify_checkpoint(self._log, checkpoint, offsets)
            except (ChainBroken, MissingRecords) as error:
                raise AttemptlogError(
                    f"the tables hold decisions that this log does not ({error}); "
                    "--force replaces the tables all the same"
                ) from None

    async def _swap(self) -> None:
        said = False

        def keep_waiting(error: Unavailable) -> None:
            nonlocal said
            if not isinstance(error, LockNotGiven):
                raise error
            if not said:
                self._say("the new tables are ready; waiting for a long transaction on the old ones to end")
                said = True

        await retrying(self._try_swap, on_outage=keep_waiting)

    async def _try_swap(self) -> None:
        behind = math.inf
        while _NEARLY_LEVEL < (projected := await self._filler.catch_up()) < behind:
            behind = projected
        with database_errors():
            async with self._connection.begin():
                await end_frozen_projectors(self._connection)
                await self._staging.hold_projectors()
                # Level with the log, the new tables are not behind the old ones: no reader sees time go back.
                await self._filler.catch_up()
                await self._staging.swap()
                await store_stream(self._connection, self._log.stream_id, "replace")
