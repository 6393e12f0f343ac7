"""The notifier service: a lane for each partition that the consumer group gives it."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, aclosing

import structlog

from attemptlog.base.aio import cancel, task_group
from attemptlog.base.errors import MissingRecords, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.log.interface import NOTIFIER_STREAMS, Assignment, Log, Subscription
from attemptlog.notifier.lane import Lane
from attemptlog.notifier.webhooks import Receiver, Webhook

GROUP = "notifier"
# Each read for a webhook borrows a connection to the log.
_READERS = 4

logger = structlog.get_logger()


class NotifierService:
    def __init__(self, log: Log, deployment: str, webhooks: Mapping[str, Webhook]) -> None:
        self._log = log
        self._deployment = deployment
        self._webhooks = webhooks
        self._lanes: dict[int, Lane] = {}
        self._problem: str | None = "has not joined its group"

    def problem(self) -> str | None:
        """Why the service is not ready, if it is not."""
        troubled = (f"partition {partition}: {it}" for partition, lane in self._lanes.items() if (it := lane.problem()))
        return self._problem or next(troubled, None)

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            receivers = [await stack.enter_async_context(aclosing(Receiver(*it))) for it in self._webhooks.items()]
            await retrying(lambda: self._join(receivers), on_outage=self._note)

    async def _join(self, receivers: Sequence[Receiver]) -> None:
        for stream in NOTIFIER_STREAMS:
            await self._log.add(stream)
        try:
            async with self._log.subscribe("decisions", GROUP) as subscription:
                await self._serve(subscription, receivers)
        except MissingRecords as error:
            # It ends the whole subscription. In the next one, that partition's lane finds the loss and halts.
            raise Unavailable(str(error)) from error

    async def _serve(self, subscription: Subscription, receivers: Sequence[Receiver]) -> None:
        running: list[asyncio.Task[None]] = []
        readers = asyncio.Semaphore(_READERS)
        async with task_group() as group:
            while True:
                polled = await subscription.poll()
                if isinstance(polled, Assignment):
                    await cancel(running)
                    self._problem = None
                    self._lanes = {
                        partition: Lane(self._log, partition, subscription, receivers, self._deployment)
                        for partition in sorted(polled.partitions)
                    }
                    running = [group.create_task(lane.run(readers)) for lane in self._lanes.values()]
                else:
                    for partition, records in polled.items():
                        self._lanes[partition].publisher.offer(records)

    def _note(self, outage: Unavailable) -> None:
        if self._problem != str(outage):
            logger.warning("cannot read the decisions; joining again", error=str(outage))
        self._problem, self._lanes = str(outage), {}
