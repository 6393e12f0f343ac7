"""How much waits in a partition, and since when. Offsets alone would count transaction markers and aborted records."""

import asyncio
import time
from contextlib import aclosing, suppress
from typing import NamedTuple

from attemptlog.base.errors import AttemptlogError
from attemptlog.log.interface import Log, Stream
from attemptlog_events import limits
from attemptlog_events.chain import Checkpoint

_READ_SECONDS = 2
_READ_AT_ONCE = 4


class Backlog(NamedTuple):
    records: int
    # Seconds since the oldest one's log time. 0 if it could not be read.
    waited: float = 0


class Backlogs:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._turns = asyncio.Semaphore(_READ_AT_ONCE)
        # By partition, offsets that turned out to hold no command, so that a stream at rest is not read again.
        self._empty: dict[int, range] = {}

    async def of_commands(self, head: Checkpoint, held: range) -> Backlog:
        """The first batch or so is counted, and every offset after it is taken for a command."""
        first = max(held.start, head.command_offset + 1)
        known = self._empty.get(head.partition, range(0))
        backlog = await self._count(
            "commands", head.partition, range(known.stop if first in known else first, held.stop)
        )
        if not backlog.records:
            self._empty[head.partition] = range(first, held.stop)
        return backlog

    async def of_decisions(self, tables: Checkpoint, head: Checkpoint) -> Backlog:
        if head.sequence <= tables.sequence:
            return Backlog(0)
        oldest = await self._count("decisions", head.partition, range(tables.offset + 1, tables.offset + 2))
        return Backlog(head.sequence - tables.sequence, oldest.waited)

    async def _count(self, stream: Stream, partition: int, offsets: range) -> Backlog:
        if not offsets:
            return Backlog(0)
        counted = size = 0
        waited, unread = 0.0, offsets
        with suppress(AttemptlogError, TimeoutError):
            async with (
                asyncio.timeout(_READ_SECONDS),
                self._turns,
                aclosing(self._log.scan(stream, partition, offsets)) as batches,
            ):
                async for records in batches:
                    waited = waited or time.time() - records[0].timestamp / 1000
                    counted += len(records)
                    size += sum(len(record.value or b"") for record in records)
                    unread = range(records[-1].offset + 1, offsets.stop)
                    if counted >= limits.BATCH_RECORDS or size >= limits.BATCH_BYTES:
                        break
                else:
                    unread = range(0)
        return Backlog(counted + len(unread), waited)
