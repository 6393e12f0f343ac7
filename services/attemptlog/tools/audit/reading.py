"""Reading a partition's chain side by side with its commands, from wherever that is still possible."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress

from attemptlog.base.errors import MissingRecords
from attemptlog.log.decisions import EXPECTED_OFFSET
from attemptlog.log.interface import Log, Record, header
from attemptlog.state import snapshots
from attemptlog.state.sequencer import Progress
from attemptlog.state.store import DiskStore
from attemptlog.tools.audit.report import Damage, Finding
from attemptlog_events.chain import Chain, ChainBroken, Checkpoint, NewerRelease, digest, read_record
from attemptlog_events.decoding import InvalidCommand, decode_command
from attemptlog_events.records import ChainRecord, Decision
from attemptlog_events.task import Task

# An accepted record, its checkpoint, its stored bytes, and the command that it answers.
Answered = tuple[ChainRecord, Checkpoint, bytes, Record]


async def earliest_start(
    log: Log, partition: int, decisions: range, commands: range, store: DiskStore
) -> Progress | None:
    """Genesis, or after expiry the oldest snapshot that both topics continue, loaded into the store."""
    if decisions.start == commands.start == 0:
        return Progress.genesis(partition)
    for manifest in await snapshots.oldest_usable_first(log, partition, decisions):
        if await _commands_continue(log, manifest.progress.head, commands):
            with suppress(snapshots.DamagedSnapshot, MissingRecords):
                await snapshots.restore_snapshot(log, manifest, store)
                return manifest.progress
    return None


async def _commands_continue(log: Log, head: Checkpoint, commands: range) -> bool:
    following = head.command_offset + 1
    return following >= commands.start or await log.past_markers("writer", head.partition, following) >= commands.start


async def oldest_link(log: Log, partition: int, decisions: range) -> Checkpoint | None:
    """The checkpoint that the oldest retained record of the chain claims to follow."""
    if decisions.start == 0:
        return Checkpoint.genesis(partition)
    first: Record | None = None
    async with aclosing(log.scan("decisions", partition, decisions)) as batches:
        async for records in batches:
            for record in records:
                first = first or record
                # Both ends of a batch carry the header, so this tells whether the batch of `first` is on the chain.
                if (expected := header(record, EXPECTED_OFFSET)) == b"%d" % record.offset:
                    _, link = read_record(partition, first.offset, first.value or b"")
                    return Checkpoint(partition, link.sequence - 1, link.parent, first.offset - 1, -1)
                if expected is not None:
                    first = None
    return None


async def answered_commands(log: Log, chain: Chain, stop: int, commands: range) -> AsyncGenerator[list[Answered], None]:
    """Advances the chain to `stop`. At the first fault it yields what came before, and then raises Damage."""
    partition = chain.head.partition
    unread = range(max(commands.start, chain.head.command_offset + 1), commands.stop)
    sources: Iterator[Record] = iter(())
    batch: list[Answered] = []
    async with (
        aclosing(log.scan("decisions", partition, range(chain.next_offset, stop))) as decision_batches,
        aclosing(log.scan("commands", partition, unread)) as command_batches,
    ):

        async def refill() -> Record | None:
            nonlocal sources
            try:
                sources = iter(await anext(command_batches, ()))
            except MissingRecords:
                return None
            return next(sources, None)

        try:
            async for records in decision_batches:
                for stored in records:
                    value = stored.value or b""
                    if (record := chain.read(stored.offset, value)) is not None:
                        source = next(sources, None) or await refill()
                        batch.append((record, chain.head, value, _its_command(record, chain.head, source)))
                yield batch
                batch = []
            if chain.next_offset < stop:
                raise MissingRecords("decisions", partition, chain.next_offset)
        except NewerRelease:
            raise
        except (ChainBroken, MissingRecords) as error:
            yield batch
            raise Damage(chain_finding(error, _task_in(next(sources, None) or await refill()))) from None
        except Damage:
            yield batch
            raise


def chain_finding(error: ChainBroken | MissingRecords, task: Task | None = None) -> Finding:
    problem = error.problem if isinstance(error, ChainBroken) else str(error)
    return Finding("chain", error.partition, error.offset, problem, task)


def task_of(record: ChainRecord) -> Task | None:
    return record.task if isinstance(record, Decision) else None


def _its_command(record: ChainRecord, at: Checkpoint, source: Record | None) -> Record:
    assert record.link is not None
    task, field = task_of(record), "link.command_offset"
    if source is None or source.offset > at.command_offset:
        problem = f"it answers the command at offset {at.command_offset}, which is missing or was answered before"
    elif source.offset < at.command_offset:
        problem, task = f"the command at offset {source.offset} has no decision", _task_in(source)
    elif digest(source.value or b"") != record.link.command_digest:
        problem, field = f"the command at offset {source.offset} is not the one that was decided", "link.command_digest"
    else:
        return source
    raise Damage(Finding("command", at.partition, at.offset, problem, task, field=field))


def _task_in(source: Record | None) -> Task | None:
    try:
        return None if source is None else decode_command(source.value or b"").task
    except InvalidCommand as error:
        return error.task
