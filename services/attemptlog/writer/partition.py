"""Writing one partition's chain."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import aclosing

import structlog

from attemptlog.base.errors import MissingRecords
from attemptlog.log.decisions import EXPECTED_OFFSET, held_offsets, read_chain, verify_checkpoint
from attemptlog.log.interface import Log, Message, Record, in_batches
from attemptlog.state import snapshots
from attemptlog.state.sequencer import CURRENT_RULES, Progress, Rules, Sequencer, Step, forwarded_copy
from attemptlog.state.store import DiskStore
from attemptlog_events.chain import Chain, Checkpoint
from attemptlog_events.records import ChainRecord, Forwarded

_DECIDE_BYTES = 768 * 1024
_COMMIT_AFTER_BYTES = 8 * 1024 * 1024

logger = structlog.get_logger()


class Overtaken(Exception):
    """Someone else appended to the chain, so what this writer believes may be out of date."""


class PartitionWriter:
    """Call `recover` first, and again after `write` raised or was cancelled."""

    def __init__(self, log: Log, partition: int, store: DiskStore, rules: Rules = CURRENT_RULES) -> None:
        self.partition = partition
        self.snapshot_sequence = 0
        self._log = log
        self._store = store
        self._rules = rules
        self._sequencer = self._sequencer_at(Progress.genesis(partition))
        self._next_offset = 0
        # Whether everything in the store, committed or not, is known to lie on the chain.
        self._confirmed = False
        self._uncommitted_bytes = 0

    @property
    def head(self) -> Checkpoint:
        return self._sequencer.head

    @property
    def confirmed(self) -> bool:
        return self._confirmed

    async def recover(self) -> None:
        """Catches up with the chain, from local state or else from a snapshot."""
        progress = self._sequencer.progress if self._confirmed else self._last_committed()
        self._confirmed = False
        held = await held_offsets(self._log, self.partition)
        progress = await self._snapshot_if_nearer(progress, held)
        await verify_checkpoint(self._log, progress.head, held)
        self._sequencer = self._sequencer_at(progress)
        async with aclosing(read_chain(self._log, Chain(progress.head), held.stop)) as batches:
            async for accepted in batches:
                for record, checkpoint, _ in accepted:
                    self._sequencer.restore(record, checkpoint)
                self._commit_when_due(sum(len(item.value) for item in accepted))
        commands = (await self._log.bounds("commands", [self.partition]))[self.partition]
        if not commands.start <= self.head.command_offset + 1 <= commands.stop:
            raise MissingRecords("commands", self.partition, min(self.head.command_offset + 1, commands.stop), commands)
        self._next_offset = held.stop
        self._confirmed = True

    async def write(self, records: Sequence[Record]) -> list[ChainRecord]:
        """Decides the commands that the chain does not have yet, and returns once their records are on it."""
        if not self._confirmed:
            raise RuntimeError("the writer must recover before it writes")
        self._confirmed = False
        written: list[ChainRecord] = []
        size = 0
        undecided = (source for source in records if source.offset > self.head.command_offset)
        while True:
            steps, forwards = self._decide_some(undecided)
            if not steps:
                break
            if forwards:
                await self._forward(forwards)
            for batch in in_batches([Message(value, None if key is None else key.encode()) for _, value, key in steps]):
                await self._extend(list(batch))
            written += [step.record for step in steps]
            size += sum(len(step.value) for step in steps)
        self._confirmed = True
        self._commit_when_due(size)
        return written

    def snapshot_is_due(self, every: int) -> bool:
        behind = self.head.sequence - self.snapshot_sequence
        return behind >= every and behind >= self._store.size() // snapshots.ROWS_PER_DECISION

    async def snapshot(self, keep: int) -> None:
        """Takes a snapshot as of now, unless a batch is in flight. Writing may go on meanwhile."""
        if not self._confirmed:
            return
        progress = self._sequencer.progress
        self._commit()
        self.snapshot_sequence = progress.head.sequence
        await snapshots.write_snapshot(self._log, progress, self._store.committed_rows())
        await snapshots.prune(self._log, self.partition, keep)

    def close(self) -> None:
        if self._confirmed:
            self._commit()
        self._store.close()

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

    async def _extend(self, batch: list[Message]) -> None:
        expected = self._next_offset
        for index in {0, len(batch) - 1}:
            batch[index] = batch[index]._replace(headers=((EXPECTED_OFFSET, b"%d" % (expected + index)),))
        landed = await self._log.append("decisions", self.partition, batch)
        if landed != expected:
            raise Overtaken(f"a batch for offset {expected} landed at {landed}")
        self._next_offset += len(batch)

    async def _snapshot_if_nearer(self, local: Progress, held: range) -> Progress:
        expired = local.head.offset + 1 < held.start
        async with aclosing(snapshots.usable_manifests(self._log, self.partition, held)) as usable:
            async for manifest in usable:
                self.snapshot_sequence = manifest.progress.head.sequence
                # Loading a row costs about a quarter of what restoring a decision does.
                if not expired and self.snapshot_sequence - local.head.sequence <= manifest.rows // 4:
                    break
                try:
                    await snapshots.restore_snapshot(self._log, manifest, self._store)
                except (snapshots.DamagedSnapshot, MissingRecords) as error:
                    logger.warning("passing over a snapshot", partition=self.partition, error=str(error))
                    local, self.snapshot_sequence = self._last_committed(), 0
                    expired = local.head.offset + 1 < held.start
                else:
                    return manifest.progress
        return local

    def _last_committed(self) -> Progress:
        self._store.roll_back()
        return self._store.saved_progress() or Progress.genesis(self.partition)

    def _sequencer_at(self, progress: Progress) -> Sequencer:
        return Sequencer(self._store, progress, self._log.partitions, self._rules)

    def _commit_when_due(self, written: int) -> None:
        self._uncommitted_bytes += written
        if self._uncommitted_bytes >= _COMMIT_AFTER_BYTES:
            self._commit()

    def _commit(self) -> None:
        # A failed commit rolls the store back, so nothing may be decided from it or saved with it.
        confirmed, self._confirmed = self._confirmed, False
        self._store.commit(self._sequencer.progress)
        self._confirmed = confirmed
        self._uncommitted_bytes = 0
