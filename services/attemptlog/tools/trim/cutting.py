"""Finding where a partition is cut, and cutting it there."""

from contextlib import aclosing, closing, suppress
from pathlib import Path
from typing import NamedTuple

from attemptlog.base.errors import AttemptlogError, MissingRecords, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.log.decisions import held_offsets
from attemptlog.log.interface import Log, Stream
from attemptlog.notifier.trimming import trim_events
from attemptlog.state import snapshots
from attemptlog.state.sequencer import Sequencer
from attemptlog.state.store import DiskStore, LastCommand
from attemptlog.tools.audit.reading import answered_commands, earliest_start
from attemptlog.tools.audit.report import Damage
from attemptlog_events.chain import Chain, Checkpoint, digest


class Cut(NamedTuple):
    """The last decision that goes, the offsets that go, and a store's file with the state that they leave."""

    head: Checkpoint
    commands: range
    decisions: range
    state: Path


async def find_cut(log: Log, partition: int, before: int, folder: Path, allow_expiry: bool) -> Cut | None:
    """Just before the first command whose log time is not earlier than `before`. None if no trim reaches here.

    It is found again once it is made, so that the next trim finishes one that was interrupted.
    """
    decisions = await held_offsets(log, partition)
    commands = (await log.bounds("commands", [partition]))[partition]
    with closing(DiskStore(folder / f"{partition}.db", scratch=True)) as store:
        start = await earliest_start(log, partition, decisions, commands, store)
        trims = await snapshots.left_by_trims(log, partition, decisions)
        was_trimmed = start is not None and any(it.progress == start for it in trims)
        if start is None or (start.head.sequence and not (was_trimmed or allow_expiry)):
            raise _damaged(f"partition {partition} has lost records that no trim deleted")
        sequencer = Sequencer(store, start, log.partitions)
        last = saved.last_command if (saved := store.saved()) else None
        try:
            async with aclosing(answered_commands(log, Chain(start.head), decisions.stop, commands)) as batches:
                async for batch in batches:
                    for record, at, _, source in batch:
                        if source.timestamp >= before:
                            break
                        sequencer.restore(record, at)
                        last = LastCommand(digest(source.value or b""), source.timestamp)
                    store.commit(sequencer.progress, log.stream_id, last)
                    if batch and sequencer.head != batch[-1][1]:
                        break
        except Damage as error:
            raise _damaged(f"decisions partition {partition}, offset {error.findings[0].offset}: {error}") from None
    head = sequencer.head
    if head == start.head and not was_trimmed:
        return None
    going = range(commands.start, head.command_offset + 1), range(decisions.start, head.offset + 1)
    return Cut(head, *going, store.file.path)


async def make_cut(log: Log, cut: Cut, patience: float) -> None:
    """After any step, every service can start, and an audit finds a snapshot that the records continue."""
    partition = cut.head.partition
    if cut.commands or cut.decisions:
        await _write_state(log, cut.state, "trims")
        await _replace_snapshots(log, cut)
    await trim_events(log, partition, cut.head.sequence)
    if cut.commands:
        await log.trim("commands", partition, cut.commands.stop)
    if cut.decisions:
        await log.trim("decisions", partition, cut.decisions.stop)
    starts = [start async for start, it in snapshots.manifests(log, partition, "trims") if it.progress.head == cut.head]
    await log.trim("trims", partition, max(starts))
    await retrying(lambda: _delete_older_snapshots(log, cut), patience=patience)


async def _replace_snapshots(log: Log, cut: Cut) -> None:
    """Leaves the state at the cut, and after it the writer's latest snapshot if that is of a later state.

    The writer counts on that one: it takes no other of a quiet partition, however many decisions expire.
    """
    partition = cut.head.partition
    start = await _write_state(log, cut.state, "snapshots")
    usable = [it async for it in snapshots.usable_manifests(log, partition, await held_offsets(log, partition))]
    for manifest in sorted(usable, key=lambda it: it.progress.head.sequence, reverse=True):
        if manifest.progress.head.sequence > cut.head.sequence:
            with suppress(snapshots.DamagedSnapshot, MissingRecords):
                with closing(DiskStore(later := cut.state.with_name("later.db"), scratch=True)) as store:
                    await snapshots.restore_snapshot(log, manifest, store)
                await _write_state(log, later, "snapshots")
                break
    await log.trim("snapshots", partition, start)


async def _write_state(log: Log, state: Path, stream: Stream) -> int:
    with closing(DiskStore(state)) as store:
        saved = store.saved()
        assert saved is not None
        with closing(store.committed_rows()) as pages:
            return await snapshots.write_snapshot(log, saved.progress, pages, saved.last_command, stream)


async def _delete_older_snapshots(log: Log, cut: Cut) -> None:
    """A writer may have been in the middle of one, whose records then lie after ours."""
    if not await _holds_only_later_snapshots(log, cut.head):
        await _replace_snapshots(log, cut)
        if not await _holds_only_later_snapshots(log, cut.head):
            raise Unavailable(f"a writer is still taking a snapshot of partition {cut.head.partition}; trim again")


async def _holds_only_later_snapshots(log: Log, head: Checkpoint) -> bool:
    held = (await log.bounds("snapshots", [head.partition]))[head.partition]
    found = [it async for _, it in snapshots.manifests(log, head.partition)]
    later = sum(len(it.chunks) + 1 for it in found if it.progress.head.sequence >= head.sequence)
    return 0 < later == len(held)


def _damaged(problem: str) -> AttemptlogError:
    return AttemptlogError(f"{problem}; nothing was deleted; run `attemptlog audit`")
