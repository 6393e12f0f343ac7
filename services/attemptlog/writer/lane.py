"""Keeping one partition's writer fed, recovered and snapshotted, apart from the other partitions."""

import asyncio
import time

import structlog

from attemptlog.base import halts
from attemptlog.base.aio import task_group
from attemptlog.base.errors import MissingRecords, NotAllowed, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.settings import Settings
from attemptlog.log.interface import Record, Subscription
from attemptlog.state.cache_file import StoreFailed
from attemptlog.writer import metrics
from attemptlog.writer.continuity import Contradiction
from attemptlog.writer.partition import Overtaken, PartitionWriter
from attemptlog_events import limits
from attemptlog_events.chain import ChainBroken, NewerRelease

_BACKLOG_BYTES = 2 * 1024 * 1024
_WRITE_BYTES = 2 * 1024 * 1024
_STALL_SECONDS = 15
# How often a partition that is idle, halted or unable to take its snapshot is looked at again.
_REVIEW_SECONDS = 60

logger = structlog.get_logger()


class Lane:
    """Lives for one assignment. Commands stay in the backlog until the chain has them, so only a halt seeks again."""

    def __init__(self, writer: PartitionWriter, subscription: Subscription, settings: Settings) -> None:
        self.halted: str | None = None
        self._writer = writer
        self._partition = writer.partition
        self._subscription = subscription
        self._settings = settings
        self._backlog: list[Record] = []
        self._backlog_bytes = 0
        self._sought = False
        self._paused = False
        self._arrived = asyncio.Event()
        self._snapshot_wanted = asyncio.Event()
        self._store_failure: str | None = None
        self._got_on = False
        # Since when there has been work to do and none got done.
        self._stalled_since: float | None = time.monotonic()

    def problem(self) -> str | None:
        """What keeps the partition waiting, other than a halt."""
        if self.halted:
            return None
        if self._store_failure:
            return f"partition {self._partition} is being restored, because {self._store_failure}"
        if not self._sought:
            return f"partition {self._partition} is being restored"
        if self._stalled_since is not None and time.monotonic() - self._stalled_since > _STALL_SECONDS:
            return f"partition {self._partition} has commands waiting and makes no progress"
        return None

    def offer(self, records: list[Record]) -> None:
        if not self._sought:
            return
        self._backlog += records
        self._backlog_bytes += _weight(records)
        self._arrived.set()
        if self._stalled_since is None:
            self._stalled_since = time.monotonic()
        if self._backlog_bytes > _BACKLOG_BYTES and not self._paused:
            self._paused = True
            self._subscription.pause(self._partition)

    async def run(self) -> None:
        try:
            while True:
                await retrying(self._work_or_halt, longest_pause=_REVIEW_SECONDS)
        finally:
            halts.resume("writer", self._partition)
            self._note_store_failure(None)

    async def _work_or_halt(self) -> None:
        try:
            await retrying(self._work)
        except NewerRelease:
            # The process must end, so that the group gives the partition to a writer that can serve it.
            raise
        except (ChainBroken, MissingRecords, Contradiction) as error:
            self._halt(str(error))
            raise Unavailable(str(error)) from error

    async def _work(self) -> None:
        """Until something goes wrong. It returns if it had got on, so that the next pause is a short one again."""
        self._got_on = False
        try:
            await self._writer.recover()
            self._resume()
            async with task_group() as group:
                group.create_task(self._keep_snapshots())
                await self._serve()
        except Overtaken as error:
            logger.info("another writer appended; reading again", partition=self._partition, detail=str(error))
        except (Unavailable, StoreFailed) as error:
            if isinstance(error, StoreFailed):
                self._note_store_failure(str(error))
                logger.error("the local state failed; restoring it", partition=self._partition, error=str(error))
            else:
                logger.warning("the log is unavailable; reading again", partition=self._partition, error=str(error))
            if not self._got_on:
                raise Unavailable(str(error)) from error

    def _resume(self) -> None:
        self.halted = None
        halts.resume("writer", self._partition)
        self._note_store_failure(None)
        if not self._sought:
            self._sought, self._paused = True, False
            self._subscription.seek(self._partition, self._writer.first_undecided)
            logger.info("serving", partition=self._partition, decisions=self._writer.head.sequence)

    def _halt(self, reason: str) -> None:
        if reason != self.halted:
            logger.error("the partition is halted; see docs/operations.md", partition=self._partition, error=reason)
        self.halted, self._sought = reason, False
        halts.halt("writer", self._partition, reason)
        self._note_store_failure(None)
        self._subscription.pause(self._partition)
        self._backlog, self._backlog_bytes = [], 0

    def _note_store_failure(self, failure: str | None) -> None:
        if failure or self._store_failure:
            metrics.DISK_FAILING.labels(str(self._partition)).set(failure is not None)
        self._store_failure = failure

    async def _serve(self) -> None:
        while True:
            if self._writer.snapshot_is_due(self._settings.snapshot_every):
                self._snapshot_wanted.set()
            if self._backlog:
                await self._write_batch()
                self._stalled_since = time.monotonic()
            else:
                self._stalled_since = None
                if await self._commands_arrive():
                    continue
                await self._writer.verify_commands()
            self._got_on = True

    async def _commands_arrive(self) -> bool:
        self._arrived.clear()
        try:
            async with asyncio.timeout(_REVIEW_SECONDS):
                return await self._arrived.wait()
        except TimeoutError:
            return False

    async def _write_batch(self) -> None:
        batch = self._backlog[: limits.BATCH_RECORDS]
        metrics.count_decided(await self._writer.write(batch, _WRITE_BYTES), batch)
        done = [record for record in batch if record.offset <= self._writer.head.command_offset]
        del self._backlog[: len(done)]
        self._backlog_bytes -= _weight(done)
        if self._paused and self._backlog_bytes < _BACKLOG_BYTES // 2:
            self._paused = False
            self._subscription.resume(self._partition)

    async def _keep_snapshots(self) -> None:
        """Any failure but the log's ends the lane's work too."""
        while True:
            await self._snapshot_wanted.wait()
            self._snapshot_wanted.clear()
            await retrying(self._snapshot, longest_pause=10 * _REVIEW_SECONDS)

    async def _snapshot(self) -> None:
        try:
            if self._writer.snapshot_is_due(self._settings.snapshot_every):
                await self._writer.snapshot(self._settings.snapshots_kept)
        except (Unavailable, NotAllowed) as error:
            logger.warning("a snapshot failed", partition=self._partition, error=str(error))
            raise Unavailable(str(error)) from error


def _weight(records: list[Record]) -> int:
    """Roughly what the records take in memory. A publisher can make keys and headers as large as values."""
    return sum(
        200
        + len(record.value or b"")
        + len(record.key or b"")
        + sum(100 + len(name) + len(value or b"") for name, value in record.headers)
        for record in records
    )
