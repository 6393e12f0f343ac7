"""One partition of the events topic."""

import asyncio
from collections.abc import Sequence
from functools import partial

import structlog

from attemptlog.base.errors import MissingRecords, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.log.interface import Log, Message, Record, in_batches
from attemptlog_events.cloud_events import CONTENT_TYPE, CloudEvent, decode_event, encode_event

_HEADERS = (("content-type", CONTENT_TYPE.encode()),)

logger = structlog.get_logger()


class EventsPartition:
    def __init__(self, log: Log, partition: int) -> None:
        self.log = log
        self.partition = partition
        self.end = 0
        # How often the topic was found to have been deleted and made anew.
        self.renewals = 0
        self.outage: Unavailable | None = None
        self._grown = asyncio.Condition()

    async def held(self) -> range:
        held = (await self.log.bounds("events", [self.partition]))[self.partition]
        self.end = max(self.end, held.stop)
        return held

    async def sequence_before(self, offset: int, held: range) -> str:
        """That of the event just before this offset. Empty if there is none."""
        wanted = range(max(held.start, offset - 1), offset)
        try:
            records = [it async for batch in self.log.scan("events", self.partition, wanted) for it in batch]
        except MissingRecords as error:
            raise Unavailable(str(error)) from error
        return next((event.sequence for event in map(event_in, records) if event is not None), "")

    async def append(self, events: Sequence[CloudEvent]) -> None:
        """One batch at a time, so an event is never stored before those that it follows, whoever else appends."""
        messages = [Message(encode_event(event), event.data.task.key.encode(), _HEADERS) for event in events]
        for batch in in_batches(messages):
            known_end = self.end
            first = await retrying(partial(self.log.append, "events", self.partition, batch), on_outage=self._note)
            async with self._grown:
                self.renewals += first < known_end
                self.end, self.outage = first + len(batch), None
                self._grown.notify_all()

    async def wait_for(self, offset: int, renewals: int) -> None:
        """Until the offset has a record, or the topic is no longer the one that it was after so many renewals."""
        async with self._grown:
            await self._grown.wait_for(lambda: self.end > offset or self.renewals != renewals)

    def _note(self, outage: Unavailable) -> None:
        if self.outage is None:
            logger.warning("cannot publish events; trying again", partition=self.partition, error=str(outage))
        self.outage = outage


def event_in(record: Record) -> CloudEvent | None:
    try:
        event: CloudEvent = decode_event(record.value or b"")
    except (ValueError, RecursionError):
        logger.warning("passing over a record of the events topic that is no event", offset=record.offset)
        return None
    return event
