"""Sending one partition's events to one webhook, in order, at the receiver's own pace."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import aclosing
from datetime import datetime
from functools import partial

import structlog
from prometheus_client import Counter, Gauge

from attemptlog.base.errors import MissingRecords, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.log.interface import Record
from attemptlog.notifier.positions import Cursor, PositionKeeper
from attemptlog.notifier.topic import EventsPartition, event_in
from attemptlog.notifier.webhooks import Receiver
from attemptlog_events.cloud_events import CloudEvent

_LABELS = ("webhook", "partition")
BACKLOG = Gauge("attemptlog_webhook_backlog", "Events that the webhook has not passed, wanted or not", _LABELS)
DELAY = Gauge("attemptlog_webhook_delay_seconds", "The age of the event that is being sent", _LABELS)
REQUESTS = Counter("attemptlog_webhook_requests", "Requests to webhooks", ["webhook", "outcome"])
# A backlog stays in the topic. Only this many of its events are in memory.
_WINDOW = 200
_LONGEST_PAUSE = 30

logger = structlog.get_logger()


class Delivery:
    def __init__(
        self, receiver: Receiver, events: EventsPartition, keeper: PositionKeeper, readers: asyncio.Semaphore
    ) -> None:
        self._receiver = receiver
        self._events = events
        self._keeper = keeper
        self._readers = readers
        self._cursor = keeper.position.webhooks[receiver.name]
        self._sending: datetime | None = None
        self._failure: str | None = None
        self._logger = logger.bind(webhook=receiver.name, partition=events.partition)

    async def run(self) -> None:
        labels = self._receiver.name, str(self._events.partition)
        BACKLOG.labels(*labels).set_function(lambda: max(0, self._events.end - self._cursor.offset))
        DELAY.labels(*labels).set_function(lambda: time.time() - self._sending.timestamp() if self._sending else 0)
        try:
            renewals = self._events.renewals
            if not await retrying(self._cursor_fits):
                await self._begin_again()
            while True:
                await self._events.wait_for(self._cursor.offset, renewals)
                records = await retrying(self._read)
                if renewals == self._events.renewals:
                    for record in records:
                        await self._pass(record)
                else:
                    renewals = self._events.renewals
                    await self._begin_again()
        finally:
            BACKLOG.remove(*labels)
            DELAY.remove(*labels)

    async def _cursor_fits(self) -> bool:
        """In a topic that was made anew, the offset lies past the end or past events that are still to be sent."""
        events, cursor = self._events, self._cursor
        async with self._readers:
            held = await events.held()
            return cursor.offset <= held.stop and await events.sequence_before(cursor.offset, held) <= cursor.sequence

    async def _begin_again(self) -> None:
        """The cursor's sequence keeps anything from being sent twice."""
        self._logger.error("the events topic was made anew; what the webhook had not got from the old one is lost")
        self._cursor = Cursor(self._cursor.sequence, (await retrying(self._events.held)).start)

    async def _read(self) -> Sequence[Record]:
        events, start = self._events, self._cursor.offset
        window = range(start, min(events.end, start + _WINDOW))
        try:
            async with self._readers, aclosing(events.log.scan("events", events.partition, window)) as batches:
                return await anext(batches, [])
        except MissingRecords as error:
            oldest = (await events.held()).start
            if oldest <= start:
                raise Unavailable(str(error)) from error
            self._logger.error("events were deleted before the webhook got them", count=oldest - start)
            self._move(self._cursor.sequence, oldest)
            return []

    async def _pass(self, record: Record) -> None:
        event, sequence = event_in(record), self._cursor.sequence
        if event is not None and event.sequence > sequence:
            sequence = event.sequence
            if self._receiver.webhook.wants(event):
                await self._send(event, record.value or b"")
        self._move(sequence, record.offset + 1)

    async def _send(self, event: CloudEvent, body: bytes) -> None:
        self._sending = event.time
        post = partial(self._receiver.post, event.id, body)
        await retrying(post, longest_pause=_LONGEST_PAUSE, on_outage=self._note)
        REQUESTS.labels(self._receiver.name, "delivered").inc()
        if self._failure is not None:
            self._logger.info("the webhook is taking events again")
        self._sending = self._failure = None

    def _note(self, failure: Unavailable) -> None:
        REQUESTS.labels(self._receiver.name, "failed").inc()
        if self._failure != str(failure):
            self._logger.warning("the webhook did not take an event; trying again", error=str(failure))
        self._failure = str(failure)

    def _move(self, sequence: str, offset: int) -> None:
        self._cursor = Cursor(sequence, offset)
        self._keeper.advance(webhooks={self._receiver.name: self._cursor})
