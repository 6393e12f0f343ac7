"""A whole trim."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path

from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.base.errors import Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.settings import Settings
from attemptlog.log import open_log
from attemptlog.log.interface import Log
from attemptlog.tables.database import database_errors, open_database, reading, verify_tables
from attemptlog.tables.identity import verify_stream
from attemptlog.tools.progress import Stage, silently
from attemptlog.tools.rebuild.exclusion import sole_rebuilder
from attemptlog.tools.saved.folder import SavedRecords
from attemptlog.tools.scratch import scratch_folder
from attemptlog.tools.trim import leftovers
from attemptlog.tools.trim.cutting import Cut, find_cut, make_cut
from attemptlog.tools.trim.readers import readers_behind, writers_behind
from attemptlog_events.identity import millisecond_of
from attemptlog_projections.forgotten import count_forgettings

PATIENCE = 30


@dataclass(frozen=True)
class Trim:
    """What a trim deleted, or would delete."""

    commands: int
    decisions: int
    # The tasks that were forgotten before the time, and those forgotten since, which need a later trim.
    tasks_erased: int
    tasks_forgotten_later: int
    # In a preview: the services for which the trim would wait.
    behind: list[str] = field(default_factory=list)
    logs_left: int = 0


async def preview(settings: Settings, before: datetime) -> Trim:
    async with open_log(settings) as log, open_database(settings) as engine:
        await verify_stream(engine, log)
        await verify_tables(engine)
        with scratch_folder() as folder:
            cuts = await _find_cuts(log, before, folder, settings, silently)
        behind = await writers_behind(log, await log.bounds("commands", range(log.partitions)), millisecond_of(before))
        behind += await readers_behind(log, engine, [cut.head for cut in cuts])
        async with reading(engine) as connection:
            return replace(await _summary(connection, cuts), behind=behind)


async def trim(
    settings: Settings,
    before: datetime,
    save: str | None = None,
    *,
    patience: float = PATIENCE,
    stage: Stage = silently,
) -> Trim:
    """Deletes nothing until every reader is past the cut, and everything is saved."""
    async with open_log(settings) as log, open_database(settings) as engine:
        await verify_stream(engine, log)
        await verify_tables(engine)
        with database_errors(), scratch_folder() as folder:
            async with sole_rebuilder(engine) as connection:
                saved = None if save is None else SavedRecords.prepare(save, log)
                # Twice, because deciding a command may forward it to another partition.
                for _ in range(2):
                    commands = await log.bounds("commands", range(log.partitions))
                    await _wait_for(partial(writers_behind, log, commands, millisecond_of(before)), patience)
                cuts = await _find_cuts(log, before, folder, settings, stage)
                await _wait_for(partial(readers_behind, log, engine, [cut.head for cut in cuts]), patience)
                async with connection.begin():
                    done = await _summary(connection, cuts)
                await _cut_all(log, cuts, saved, patience, stage)
                logs_left = await leftovers.clear_tables_and_logs(connection, settings, _sequences(cuts), patience)
        starts = {cut.head.partition: cut.head.offset + 1 for cut in cuts}
        await leftovers.scrub_files(settings, log.stream_id, starts, patience)
    return replace(done, logs_left=logs_left)


async def _wait_for(find_behind: Callable[[], Awaitable[list[str]]], patience: float) -> None:
    async def once() -> None:
        if behind := await find_behind():
            raise Unavailable(f"nothing was deleted, because these still need the records: {', '.join(behind)}")

    await retrying(once, patience=patience, longest_pause=0.5)


async def _find_cuts(log: Log, before: datetime, folder: Path, settings: Settings, stage: Stage) -> list[Cut]:
    cuts, count = [], stage("partitions read", log.partitions)
    for partition in range(log.partitions):
        if cut := await find_cut(log, partition, millisecond_of(before), folder, settings.allow_expiry):
            cuts.append(cut)
        count(1)
    return cuts


async def _cut_all(log: Log, cuts: list[Cut], saved: SavedRecords | None, patience: float, stage: Stage) -> None:
    if not cuts:
        return
    await log.add("trims")
    # The brokers take a moment to learn of a new topic.
    earlier = await retrying(partial(log.bounds, "trims", range(log.partitions)), patience=patience)
    if saved is not None:
        count = stage("partitions saved", len(cuts))
        for cut in cuts:
            if cut.commands or cut.decisions:
                partition = cut.head.partition
                await saved.save(log, "trims", partition, earlier[partition])
                await saved.save(log, "commands", partition, cut.commands)
                await saved.save(log, "decisions", partition, cut.decisions)
            count(1)
    count = stage("partitions trimmed", len(cuts))
    for cut in cuts:
        await make_cut(log, cut, patience)
        count(1)


async def _summary(connection: AsyncConnection, cuts: list[Cut]) -> Trim:
    records = sum(len(cut.commands) for cut in cuts), sum(len(cut.decisions) for cut in cuts)
    return Trim(*records, *await count_forgettings(connection, _sequences(cuts)))


def _sequences(cuts: list[Cut]) -> dict[int, int]:
    return {cut.head.partition: cut.head.sequence for cut in cuts}
