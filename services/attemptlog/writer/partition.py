"""Writing one partition's chain."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import aclosing, closing

import structlog

from attemptlog.log.decisions import EXPECTED_OFFSET, held_offsets, read_chain, verify_checkpoint
from attemptlog.log.interface import Log, Message, Record, in_batches
from attemptlog.state import residue, snapshots
from attemptlog.state.cache_file import StoreFailed
from attemptlog.state.sequencer import CURRENT_RULES, Progress, Rules, Sequencer, Step, forwarded_copy
from attemptlog.state.store import DiskStore, LastCommand, Saved
from attemptlog.writer import continuity
from attemptlog.writer.restoring import Restoration
from attemptlog.writer.work_metrics import count_work
from attemptlog_events.chain import Chain, Checkpoint, digest
from attemptlog_events.records import ChainRecord, Forwarded

_DECIDE_BYTES = 768 * 1024
_COMMIT_AFTER_BYTES = 8 * 1024 * 1024
# Replacing a topic and filling it again leaves at least this gap between two commands, so a busy one needs no checks.
_PAUSE_MILLISECONDS = 1000
# A quiet partition is snapshotted this often, so that expiry never overtakes its last snapshot.
_SNAPSHOT_SECONDS = 3600

logger = structlog.get_logger()


class Overtaken(Exception):
    """Someone else appended to the chain, so what this writer believes may be out of date."""


class PartitionWriter:
    """Call `recover` first, and again whenever it is no longer `confirmed`."""

    def __init__(self, log: Log, partition: int, store: DiskStore, rules: Rules = CURRENT_RULES) -> None:
        self.partition = partition
        # As of the last `recover`.
        self.first_undecided = 0
        self._log = log
        self._store = store
        self._rules = rules
        self._sequencer = self._sequencer_at(Progress.genesis(partition))
        self._last_command: LastCommand | None = None
        self._next_offset = 0
        self._confirmed = False
        # The furthest that this writer has seen the chain reach. No roll-back forgets it.
        self._reached = self.head
        self._uncommitted_bytes = 0
        self._disk_in_doubt = False
        self._snapshot_sequence = 0
        self._snapshot_time: float | None = None
        self._writing = asyncio.Lock()

    @property
    def head(self) -> Checkpoint:
        return self._sequencer.head

    @property
    def confirmed(self) -> bool:
        """Whether the store, committed or not, is known to hold exactly what the chain says up to `head`."""
        return self._confirmed and self._store.file.failure is None

    async def recover(self) -> None:
        """Catches up with the chain, from local state or else from a snapshot."""
        async with self._writing:
            known = Saved(self._sequencer.progress, self._log.stream_id, self._last_command) if self.confirmed else None
            self._confirmed = False
        self._disk_in_doubt |= self._store.file.failure is not None
        held = await held_offsets(self._log, self.partition)
        await continuity.verify_stream(self._log, self.partition, held)
        if self._reached.offset >= held.start:
            await verify_checkpoint(self._log, self._reached, held)
        restoration = Restoration(self._log, self.partition, self._store, held)
        await self._catch_up(await restoration.starting_point(known), held)
        self._reached = self.head
        await self._date_snapshot(restoration.latest_snapshot, held)
        commands = await continuity.verify_commands(self._log, self.head, self._last_command)
        self.first_undecided = await continuity.first_undecided(self._log, self.head, commands)
        if self._disk_in_doubt:
            self._commit()
            self._disk_in_doubt = False
        self._next_offset = held.stop
        self._confirmed = True

    async def write(self, records: Sequence[Record], most_bytes: float = float("inf")) -> list[ChainRecord]:
        """Decides the commands that the chain does not have yet, and returns once their records are on it.

        After `most_bytes` of records it leaves the rest. `head` tells how far it came.
        """
        async with self._writing:
            self._store.file.check()
            if not self.confirmed:
                raise RuntimeError("the writer must recover before it writes")
            undecided = [source for source in records if source.offset > self.head.command_offset]
            if self._follows_a_pause(undecided):
                await self.verify_commands()
            self._confirmed = False
            written: list[ChainRecord] = []
            size = 0
            while len(written) < len(undecided) and size < most_bytes:
                steps = await self._write_some(undecided[len(written) :])
                written += [step.record for step in steps]
                size += sum(len(step.value) for step in steps)
            self._commit_when_due(size)
            self._confirmed = True
            return written

    async def verify_commands(self) -> None:
        await continuity.verify_commands(self._log, self.head, self._last_command)

    def snapshot_is_due(self, every: int) -> bool:
        behind = self.head.sequence - self._snapshot_sequence
        if behind > 0 and self._snapshot_time is None:
            self._snapshot_time = time.time()
        # A snapshot that is dated far ahead must not put off the next.
        if behind > 0 and abs(time.time() - (self._snapshot_time or 0)) > _SNAPSHOT_SECONDS:
            return True
        return behind >= every and behind >= self._store.size() // snapshots.ROWS_PER_DECISION

    async def snapshot(self, keep: int) -> None:
        """Takes a snapshot after the batch in flight, unless that fails. Writing may go on meanwhile."""
        async with self._writing:
            if not self.confirmed:
                return
            self._commit()
        progress = self._sequencer.progress
        with closing(self._store.committed_rows()) as pages:
            await snapshots.write_snapshot(self._log, progress, pages, self._last_command)
        self._snapshot_sequence, self._snapshot_time = progress.head.sequence, time.time()
        await snapshots.prune(self._log, self.partition, keep)

    async def remove_residue(self, start: int) -> None:
        """Rewrites the file if the decisions, which now begin at `start`, have lost one that forgot a task."""
        async with self._writing:
            if self.confirmed and residue.is_due(self._store.file.path, start):
                self._commit()
                await asyncio.to_thread(residue.remove, self._store.file.path)

    def close(self) -> None:
        try:
            if self.confirmed:
                self._commit()
        except StoreFailed as error:
            logger.warning("the local state stays at its last commit", partition=self.partition, error=str(error))
        finally:
            self._store.close()

    async def _catch_up(self, start: Saved, held: range) -> None:
        self._sequencer, self._last_command = self._sequencer_at(start.progress), start.last_command
        async with aclosing(read_chain(self._log, Chain(self.head), held.stop)) as batches:
            async for accepted in batches:
                for record, checkpoint, _ in accepted:
                    self._sequencer.restore(record, checkpoint)
                if accepted and (link := accepted[-1].record.link) is not None:
                    self._last_command = LastCommand(link.command_digest)
                self._commit_when_due(sum(len(item.value) for item in accepted))
                await asyncio.sleep(0)
        if self.head.offset in held and (self._last_command is None or self._last_command.log_time is None):
            self._last_command = await continuity.last_command_of(self._log, self.head)

    async def _date_snapshot(self, latest: snapshots.Manifest | None, held: range) -> None:
        """By the log's own times, which no restart or rebalance resets. Without a snapshot, by the oldest decision."""
        if latest is not None:
            self._snapshot_sequence, self._snapshot_time = latest.progress.head.sequence, latest.log_time / 1000
        elif held.start > 0:
            self._snapshot_sequence, self._snapshot_time = 0, 0
        else:
            self._snapshot_sequence, self._snapshot_time = 0, None
            async for records in self._log.scan("decisions", self.partition, held[:1]):
                self._snapshot_time = records[0].timestamp / 1000

    def _follows_a_pause(self, sources: list[Record]) -> bool:
        if (last := self._last_command) is None or not sources:
            return False
        times = [last.log_time or 0, *(source.timestamp for source in sources)]
        return max(times) - min(times) >= _PAUSE_MILLISECONDS

    async def _write_some(self, sources: list[Record]) -> list[Step]:
        steps, forwards = self._decide_some(iter(sources))
        if forwards:
            await self._forward(forwards)
        sent = 0
        for batch in in_batches([Message(value, None if key is None else key.encode()) for _, value, key, _ in steps]):
            sent += len(batch)
            await self._extend(list(batch), sources[sent - 1])
            count_work(steps[sent - len(batch) : sent])
        last = sources[sent - 1]
        self._reached, self._last_command = self.head, LastCommand(digest(last.value or b""), last.timestamp)
        return steps

    def _decide_some(self, sources: Iterator[Record]) -> tuple[list[Step], dict[int, list[Message]]]:
        """Stops at a size, because a large command is slow to read and a small one can have a large decision."""
        steps: list[Step] = []
        forwards: dict[int, list[Message]] = {}
        size = 0
        for source in sources:
            step = self._sequencer.decide(source, self._next_offset + len(steps))
            steps.append(step)
            if type(step.record) is Forwarded and step.key is not None:
                copy = forwarded_copy(source, self.partition, step.key)
                forwards.setdefault(step.record.to_partition, []).append(copy)
            size += max(len(source.value or b""), len(step.value))
            if size >= _DECIDE_BYTES:
                break
        return steps, forwards

    async def _forward(self, forwards: dict[int, list[Message]]) -> None:
        async def send(partition: int, messages: list[Message]) -> None:
            for batch in in_batches(messages):
                await self._log.append("commands", partition, batch)

        for result in await asyncio.gather(*(send(*item) for item in forwards.items()), return_exceptions=True):
            if result is not None:
                raise result

    async def _extend(self, batch: list[Message], last_source: Record) -> None:
        expected = self._next_offset
        for index in {0, len(batch) - 1}:
            batch[index] = batch[index]._replace(headers=((EXPECTED_OFFSET, b"%d" % (expected + index)),))
        batch[-1] = batch[-1]._replace(
            headers=(*batch[-1].headers, *continuity.closing_headers(self._log, last_source))
        )
        landed = await self._log.append("decisions", self.partition, batch)
        if landed != expected:
            raise Overtaken(f"a batch for offset {expected} landed at {landed}")
        self._next_offset += len(batch)

    def _sequencer_at(self, progress: Progress) -> Sequencer:
        return Sequencer(self._store, progress, self._log.partitions, self._rules)

    def _commit_when_due(self, written: int) -> None:
        self._uncommitted_bytes += written
        if self._uncommitted_bytes >= _COMMIT_AFTER_BYTES:
            self._commit()

    def _commit(self) -> None:
        self._store.commit(self._sequencer.progress, self._log.stream_id, self._last_command)
        self._uncommitted_bytes = 0
