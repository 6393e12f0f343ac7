"""Which of our own services still need the records that a trim would delete."""

from collections.abc import Iterable, Mapping
from contextlib import aclosing

from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.log.decisions import current_head
from attemptlog.log.interface import Log
from attemptlog.notifier.trimming import who_is_behind
from attemptlog.state.snapshots import oldest_usable_first
from attemptlog.tables.database import reading
from attemptlog_events.chain import Checkpoint
from attemptlog_projections.projection import read_checkpoints


async def writers_behind(log: Log, commands: Mapping[int, range], before: int) -> list[str]:
    """Those that have yet to decide one of these commands from before that log time."""
    behind = []
    for partition, decisions in (await log.bounds("decisions", commands)).items():
        head, held = await current_head(log, partition, decisions), commands[partition]
        if head is None:
            usable = await oldest_usable_first(log, partition, decisions)
            head = usable[-1].progress.head if usable else None
        undecided = held if head is None else range(max(held.start, head.command_offset + 1), held.stop)
        async with aclosing(log.scan("commands", partition, undecided)) as batches:
            if (records := await anext(batches, None)) and records[0].timestamp < before:
                behind.append(f"the writer (partition {partition})")
    return behind


async def readers_behind(log: Log, engine: AsyncEngine, heads: Iterable[Checkpoint]) -> list[str]:
    async with reading(engine) as connection:
        projected = await read_checkpoints(connection)
    behind = []
    for head in heads:
        names = await who_is_behind(log, head.partition, head.sequence)
        if projected.get(head.partition, Checkpoint.genesis(head.partition)).sequence < head.sequence:
            names.append("the projector")
        behind += [f"{name} (partition {head.partition})" for name in names]
    return behind
