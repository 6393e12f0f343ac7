"""Applying accepted decisions to the tables, together with the checkpoints, in one transaction."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import chain
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from attemptlog_events.chain import Checkpoint
from attemptlog_events.events import TaskImported, TaskRegistered
from attemptlog_events.records import ChainRecord, Decision, LockDecision
from attemptlog_events.state import TaskState
from attemptlog_projections.bulk import in_portions, select_rows, update_rows, write_rows
from attemptlog_projections.changes import Changes, TablesDiverged
from attemptlog_projections.forgotten import delete_tasks
from attemptlog_projections.generation import table_generation
from attemptlog_projections.rows import Row, key_hash, state_of, task_columns
from attemptlog_projections.tables import TABLES, TASK_COLUMNS, Tables
from attemptlog_projections.task_cache import TaskCache

# A small decision can be about a large row, so the rows that a batch needs are read in portions.
_PORTION_BYTES = 8 * 2**20
_TOO_FEW_TO_WEIGH = 16
_Entry = tuple[int, int, str, Decision, bytes]
_POSITION = ("sequence", "hash", "decision_offset", "command_offset")


class Advance(NamedTuple):
    """A partition's next accepted records, each with its checkpoint and stored bytes, and where they follow on."""

    previous: Checkpoint
    accepted: Sequence[tuple[ChainRecord, Checkpoint, bytes]]


class StaleCheckpoint(Exception):
    """The tables are not where the projector thought, and nothing was written. It must read them again."""


async def read_checkpoints(connection: AsyncConnection, tables: Tables = TABLES) -> dict[int, Checkpoint]:
    return {row[0]: Checkpoint(*row) for row in await connection.execute(select(tables.checkpoints))}


def checkpoint_row(checkpoint: Checkpoint) -> Row:
    return (checkpoint.partition, checkpoint.sequence, checkpoint.hash, checkpoint.offset, checkpoint.command_offset)


class Projection:
    def __init__(self, engine: AsyncEngine, tables: Tables = TABLES) -> None:
        self._engine = engine
        self._tables = tables
        # The rows that this projection wrote last. They are current while its checkpoints hold and no rebuild ends.
        self._cache = TaskCache()
        self._written: dict[int, Checkpoint] = {}
        self._generation: object = None

    async def checkpoints(self, partitions: Iterable[int]) -> dict[int, Checkpoint]:
        async with self._engine.connect() as connection:
            stored = await read_checkpoints(connection, self._tables)
        return {partition: stored.get(partition) or Checkpoint.genesis(partition) for partition in partitions}

    async def apply(self, advances: Iterable[Advance], within: AsyncConnection | None = None) -> None:
        """Commits, unless it is given a transaction to work within."""
        moving = sorted((advance for advance in advances if advance.accepted), key=lambda it: it.previous.partition)
        if not moving:
            return
        if any(self._written.get(previous.partition, previous) != previous for previous, _ in moving):
            self._cache, self._written = TaskCache(), {}
        try:
            async with self._engine.begin() if within is None else nullcontext(within) as connection:
                await self._move_checkpoints(connection, moving)
                if (generation := await table_generation(connection, self._tables.live)) != self._generation:
                    self._cache, self._generation = TaskCache(), generation
                await self._change_rows(connection, moving)
        except BaseException:
            # It may hold rows that were never committed.
            self._cache = TaskCache()
            raise
        self._written.update({previous.partition: accepted[-1][1] for previous, accepted in moving})

    async def _move_checkpoints(self, connection: AsyncConnection, advances: list[Advance]) -> None:
        """Comes first, because its row locks are what shuts out a second projector."""
        table = self._tables.checkpoints
        first = [checkpoint_row(accepted[-1][1]) for previous, accepted in advances if previous.sequence == 0]
        later = [
            (previous.partition, previous.hash, *checkpoint_row(accepted[-1][1])[1:])
            for previous, accepted in advances
            if previous.sequence > 0
        ]
        try:
            await write_rows(connection, table, first)
        except IntegrityError:
            raise StaleCheckpoint from None
        if await update_rows(connection, table, ("log_partition", "hash"), _POSITION, later) != len(later):
            raise StaleCheckpoint

    async def _change_rows(self, connection: AsyncConnection, advances: list[Advance]) -> None:
        entries: dict[str, list[_Entry]] = {}
        locks: list[tuple[int, LockDecision]] = []
        before: dict[str, TaskState] = {}
        to_load: dict[Row, str] = {}
        seen: set[str] = set()
        for _, accepted in advances:
            for decision, checkpoint, stored in accepted:
                if type(decision) is LockDecision:
                    locks.append((checkpoint.partition, decision))
                if type(decision) is not Decision or decision.task is None or decision.live is None:
                    continue
                key = decision.task.key
                entries.setdefault(key, []).append((checkpoint.partition, checkpoint.sequence, key, decision, stored))
                if key not in seen and decision.events:
                    seen.add(key)
                    if (state := self._cache.get(key)) is not None:
                        before[key] = state
                    elif type(decision.events[0]) not in (TaskRegistered, TaskImported):
                        to_load[task_columns(decision.task)] = key
        portions = [list(to_load)]
        if len(to_load) > _TOO_FEW_TO_WEIGH:
            portions = await in_portions(connection, self._tables.live, portions[0], _PORTION_BYTES)
        for portion in portions[1:]:
            own = [entries.pop(to_load[row]) for row in portion]
            await self._fold(connection, await self._read(connection, portion), own, [])
        await self._fold(connection, before | await self._read(connection, portions[0]), entries.values(), locks)

    async def _read(self, connection: AsyncConnection, keys: list[Row]) -> dict[str, TaskState]:
        try:
            states = [state_of(row) for row in await select_rows(connection, self._tables.live, keys)]
        except (ValueError, TypeError) as error:
            raise TablesDiverged(f"a row holds a value that no projector wrote: {error}") from None
        return {state.task.key: state for state in states}

    async def _fold(
        self,
        connection: AsyncConnection,
        before: dict[str, TaskState],
        entries: Iterable[list[_Entry]],
        locks: list[tuple[int, LockDecision]],
    ) -> None:
        changes = Changes(before)
        for entry in chain.from_iterable(entries):
            changes.add(*entry)
        for lock in locks:
            changes.add_lock(*lock)
        try:
            await self._write(connection, changes)
        except IntegrityError as error:
            raise TablesDiverged(f"the tables refused a decision: {str(error.orig).splitlines()[0]}") from None
        for forgetting in changes.forgotten:
            self._cache.drop(forgetting.task.key)
        for key, state in changes.after.items():
            self._cache.put(key, state)

    async def _write(self, connection: AsyncConnection, changes: Changes) -> None:
        tables = self._tables
        await delete_tasks(connection, tables, changes.forgotten)
        await write_rows(connection, tables.live, changes.live_rows(new=True))
        await write_rows(connection, tables.live, changes.live_rows(new=False), "replace")
        await write_rows(connection, tables.history, changes.history)
        await write_rows(connection, tables.decisions, changes.decisions)
        await write_rows(connection, tables.counts, changes.count_rows(), "add")
        await write_rows(connection, tables.slots, list(changes.taken_slots.values()))
        for lock, token in changes.freed_slots:
            await connection.execute(delete(tables.slots).filter_by(lock=lock, token=token))
        for task, try_number, kind, key in changes.deleted_values:
            wanted = dict(zip(TASK_COLUMNS, task_columns(task), strict=True), try_number=try_number, kind=kind)
            if key is not None:
                wanted["key_hash"] = key_hash(key)
            await connection.execute(delete(tables.values).filter_by(**wanted))
        await write_rows(connection, tables.values, list(changes.stored_values.values()), "replace")
