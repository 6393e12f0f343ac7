"""Keeping one partition's writer fed, recovered and snapshotted, apart from the other partitions."""

import asyncio
import time
from contextlib import suppress

import structlog

from attemptlog.base.errors import AttemptlogError, Unavailable
from attemptlog.base.settings import Settings
from attemptlog.log.decisions import RETRY_SECONDS
from attemptlog.log.interface import Record, Subscription
from attemptlog.writer import metrics
from attemptlog.writer.partition import Overtaken, PartitionWriter
from attemptlog_events import limits

_BACKLOG_BYTES = 2 * 1024 * 1024
# A quiet partition is snapshotted this often, so that expiry never overtakes its last snapshot.
_SNAPSHOT_SECONDS = 3600

logger = structlog.get_logger()


class Lane:
    """Lives for one assignment. Commands stay in the backlog until the chain has them, so it seeks only once."""

    def __init__(self, writer: PartitionWriter, subscription: Subscription, settings: Settings) -> None:
        self._writer = writer
        self._subscription = subscription
        self._settings = settings
        self._backlog: list[Record] = []
        self._backlog_bytes = 0
        self._paused = False
        self._arrived = asyncio.Event()
        self._snapshotting: asyncio.Task[None] | None = None
        self._snapshotted_at = time.monotonic()
        self.recovered = False
        # Since when there has been work to do and none got done.
        self.stalled_since: float | None = time.monotonic()

    def offer(self, records: list[Record]) -> None:
        self._backlog += records
        self._backlog_bytes += _weight(records)
        self._arrived.set()
        if self.stalled_since is None:
            self.stalled_since = time.monotonic()
        if self._backlog_bytes > _BACKLOG_BYTES and not self._paused:
            self._paused = True
            self._subscription.pause(self._writer.partition)

    async def run(self) -> None:
        partition = self._writer.partition
        try:
            while True:
                try:
                    await self._writer.recover()
                    if not self.recovered:
                        self.recovered = True
                        self._subscription.seek(partition, self._writer.head.command_offset + 1)
                        logger.info("serving", partition=partition, decisions=self._writer.head.sequence)
                    await self._serve()
                except Overtaken as error:
                    logger.info("another writer appended; reading again", partition=partition, detail=str(error))
                except Unavailable as error:
                    logger.warning("the log is unavailable; reading again", partition=partition, error=str(error))
                    await asyncio.sleep(RETRY_SECONDS)
        finally:
            if self._snapshotting is not None:
                self._snapshotting.cancel()
                await asyncio.wait([self._snapshotting])

    async def _serve(self) -> None:
        while True:
            if self._backlog:
                await self._write_batch()
                self.stalled_since = time.monotonic()
            else:
                self.stalled_since = None
                self._arrived.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(60):
                        await self._arrived.wait()
            if self._snapshot_is_due():
                self._snapshotted_at = time.monotonic()
                self._snapshotting = asyncio.create_task(self._snapshot())
                # Lets it fix its point in the chain before the next batch is in flight.
                await asyncio.sleep(0)

    async def _write_batch(self) -> None:
        batch = self._backlog[: limits.BATCH_RECORDS]
        metrics.count_decided(await self._writer.write(batch), batch)
        del self._backlog[: len(batch)]
        self._backlog_bytes -= _weight(batch)
        if self._paused and self._backlog_bytes < _BACKLOG_BYTES // 2:
            self._paused = False
            self._subscription.resume(self._writer.partition)

    def _snapshot_is_due(self) -> bool:
        if self._snapshotting is not None and not self._snapshotting.done():
            return False
        if time.monotonic() - self._snapshotted_at > _SNAPSHOT_SECONDS:
            return self._writer.head.sequence > self._writer.snapshot_sequence
        return self._writer.snapshot_is_due(self._settings.snapshot_every)

    async def _snapshot(self) -> None:
        try:
            await self._writer.snapshot(self._settings.snapshots_kept)
        except AttemptlogError as error:
            # Leaves the partition looking unsaved, so that the hourly snapshot tries again.
            self._writer.snapshot_sequence -= 1
            logger.warning("a snapshot failed", partition=self._writer.partition, error=str(error))


def _weight(records: list[Record]) -> int:
    """Roughly what the records take in memory."""
    return sum(len(record.value or b"") for record in records) + 200 * len(records)
