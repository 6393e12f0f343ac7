"""Turning one partition's accepted decisions into events."""

import asyncio
from collections.abc import Sequence

import structlog

from attemptlog.base import halts
from attemptlog.base.errors import MissingRecords, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.log.decisions import anchor_at, held_offsets, verify_checkpoint
from attemptlog.log.interface import Record, Subscription
from attemptlog.notifier.positions import PositionKeeper
from attemptlog.notifier.topic import EventsPartition
from attemptlog_events.chain import Chain, ChainBroken, Checkpoint, NewerRelease, read_record
from attemptlog_events.cloud_events import CloudEvent
from attemptlog_events.happenings import cloud_events
from attemptlog_events.records import ChainRecord

_LONGEST_PAUSE = 30

logger = structlog.get_logger()


class Publisher:
    def __init__(self, events: EventsPartition, keeper: PositionKeeper, source: Subscription, deployment: str) -> None:
        self.has_begun = False
        self.halted: str | None = None
        self._events = events
        self._partition = events.partition
        self._keeper = keeper
        self._source = source
        self._deployment = deployment
        self._chain: Chain | None = None
        self._offered: asyncio.Queue[Sequence[Record]] = asyncio.Queue()
        self._paused = True

    def offer(self, records: Sequence[Record]) -> None:
        """Fetching stops while a batch is waiting, so a backlog stays in the log."""
        if not self._offered.empty():
            self._pause()
        self._offered.put_nowait(records)

    async def run(self) -> None:
        try:
            await retrying(self._follow, longest_pause=_LONGEST_PAUSE)
        finally:
            halts.resume("notifier", self._partition)

    async def _follow(self) -> None:
        try:
            await self._seek()
            while True:
                if self._paused and self._offered.empty():
                    self._paused = False
                    self._source.resume(self._partition)
                await self._publish(await self._offered.get())
                self._set_halted(None)
        except NewerRelease:
            raise
        except (ChainBroken, MissingRecords) as damage:
            self._pause()
            self._set_halted(str(damage))
            # To us it is an outage, which lasts until an operator has mended the partition.
            raise Unavailable(str(damage)) from damage

    async def _seek(self) -> None:
        held = await held_offsets(self._events.log, self._partition)
        head = self._keeper.position.published or (Checkpoint.genesis(self._partition) if held.start == 0 else None)
        if head is not None:
            await verify_checkpoint(self._events.log, head, held)
        start = held.start if head is None else head.offset + 1
        if start == held.stop:
            self._set_halted(None)
        self._chain, self._offered = None if head is None else Chain(head), asyncio.Queue()
        self._source.seek(self._partition, start)
        self.has_begun, self._paused = True, False

    async def _publish(self, records: Sequence[Record]) -> None:
        events: list[CloudEvent] = []
        damage = None
        try:
            for stored in records:
                if (record := self._accept(stored)) is not None and self._chain is not None:
                    events += cloud_events(record, self._chain.head, self._deployment)
        except ChainBroken as error:
            damage = error
        await self._events.append(events)
        if self._chain is not None:
            self._keeper.advance(published=self._chain.head)
        if damage is not None:
            raise damage

    def _accept(self, stored: Record) -> ChainRecord | None:
        if self._chain is not None:
            return self._chain.read(stored.offset, stored.value or b"")
        # The chain's beginning was gone before the first notifier ran, so it is taken up at its next anchor.
        if (anchor := anchor_at(self._partition, stored)) is None:
            return None
        self._chain = Chain(anchor)
        return read_record(self._partition, stored.offset, stored.value or b"")[0]

    def _pause(self) -> None:
        self._paused = True
        self._source.pause(self._partition)

    def _set_halted(self, reason: str | None) -> None:
        if reason is None:
            halts.resume("notifier", self._partition)
        elif reason != self.halted:
            logger.error("halting a partition's events; the others go on", partition=self._partition, error=reason)
            halts.halt("notifier", self._partition, reason)
        self.halted = reason
