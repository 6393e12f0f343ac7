"""Filling the staged tables from the log."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress

from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.base.errors import MissingRecords
from attemptlog.log.decisions import read_chain
from attemptlog.log.interface import Log
from attemptlog.state import snapshots
from attemptlog.state.table_rows import TableRows
from attemptlog_events.chain import Chain, Checkpoint
from attemptlog_projections.bulk import write_rows
from attemptlog_projections.projection import Advance, Projection, checkpoint_row, read_checkpoints
from attemptlog_projections.tables import Tables


class Filler:
    """Works in the connection's transaction if there is one, and otherwise commits batch by batch."""

    def __init__(self, log: Log, connection: AsyncConnection, tables: Tables) -> None:
        self._log = log
        self._connection = connection
        self._tables = tables
        self._projection = Projection(connection.engine, tables)

    async def start_from_snapshot(self, partition: int, held: range) -> Checkpoint:
        """Takes the oldest one that the retained decisions continue, so that the least is taken on trust."""
        for manifest in await snapshots.oldest_usable_first(self._log, partition, held):
            with suppress(snapshots.DamagedSnapshot, MissingRecords):
                await self._load(manifest)
                return manifest.progress.head
        raise MissingRecords("decisions", partition, 0, held)

    async def heads(self) -> dict[int, Checkpoint]:
        async with self._transaction():
            stored = await read_checkpoints(self._connection, self._tables)
        return {p: stored.get(p) or Checkpoint.genesis(p) for p in range(self._log.partitions)}

    async def catch_up(self, on_records: Callable[[int], None] = lambda count: None) -> int:
        """Projects what the log holds now, and returns how many records that was."""
        heads = await self.heads()
        total = 0
        for partition, held in (await self._log.bounds("decisions", heads)).items():
            previous = heads[partition]
            async with aclosing(read_chain(self._log, Chain(previous), held.stop)) as batches:
                async for accepted in batches:
                    async with self._transaction():
                        await self._projection.apply([Advance(previous, accepted)], self._connection)
                    previous = accepted[-1].checkpoint if accepted else previous
                    total += len(accepted)
                    on_records(len(accepted))
        return total

    async def _load(self, manifest: snapshots.Manifest) -> None:
        head = manifest.progress.head
        rows = TableRows(head.partition, self._tables)
        async with self._transaction(), aclosing(snapshots.read_snapshot(self._log, manifest)) as pages:
            async for page in pages:
                await write_rows(self._connection, *rows.of_page(*page))
            await write_rows(self._connection, *rows.counts())
            await write_rows(self._connection, self._tables.checkpoints, [checkpoint_row(head)])

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[None]:
        if self._connection.in_transaction():
            yield
        else:
            async with self._connection.begin():
                yield
