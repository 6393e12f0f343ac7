"""All that the notifier does for one partition."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from prometheus_client import Gauge

from attemptlog.base.aio import task_group
from attemptlog.base.errors import MissingRecords, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.log.decisions import current_head, held_offsets
from attemptlog.log.interface import Log, Subscription
from attemptlog.notifier.delivery import Delivery
from attemptlog.notifier.positions import Cursor, PositionKeeper
from attemptlog.notifier.publisher import Publisher
from attemptlog.notifier.topic import EventsPartition
from attemptlog.notifier.webhooks import Receiver
from attemptlog_events.chain import ChainBroken
from attemptlog_events.cloud_events import sequence_of

READY = Gauge("attemptlog_notifier_ready", "1 while this process has the partition and reaches the log", ["partition"])


class Lane:
    def __init__(
        self, log: Log, partition: int, source: Subscription, receivers: Sequence[Receiver], deployment: str
    ) -> None:
        self._log = log
        self._partition = partition
        self._receivers = receivers
        self._events = EventsPartition(log, partition)
        self._keeper = PositionKeeper(log, partition, tuple(receiver.name for receiver in receivers))
        self._outage: Unavailable | None = None
        self.publisher = Publisher(self._events, self._keeper, source, deployment)

    def problem(self) -> str | None:
        """Neither a halt nor a dead receiver counts: another replica would do no better."""
        if outage := self._outage or self._events.outage:
            return str(outage)
        return None if self.publisher.has_begun or self.publisher.halted else "its position is being read"

    async def run(self, readers: asyncio.Semaphore) -> None:
        await retrying(self._load, on_outage=self._note)
        READY.labels(self._partition).set_function(lambda: self.problem() is None)
        try:
            async with task_group() as group:
                group.create_task(self._keeper.run())
                for receiver in self._receivers:
                    group.create_task(Delivery(receiver, self._events, self._keeper, readers).run())
                await self.publisher.run()
        finally:
            READY.remove(self._partition)

    async def _load(self) -> None:
        await self._keeper.load()
        held = await self._events.held()
        for receiver in self._receivers:
            if receiver.name not in self._keeper.position.webhooks:
                cursor = Cursor("", held.start)
                if receiver.webhook.since == "now":
                    last_event = await self._events.sequence_before(held.stop, held)
                    cursor = Cursor(max(last_event, await self._last_decision()), held.stop)
                self._keeper.advance(webhooks={receiver.name: cursor})
        # Saved before anything is sent, so that a new webhook's beginning holds and a trim knows to wait.
        await self._keeper.save()
        self._outage = None

    async def _last_decision(self) -> str:
        head = self._keeper.position.published
        # Damage is the publisher's to report.
        with suppress(ChainBroken, MissingRecords):
            head = await current_head(self._log, self._partition, await held_offsets(self._log, self._partition))
        return sequence_of(0 if head is None else head.sequence)

    def _note(self, outage: Unavailable) -> None:
        self._outage = outage
