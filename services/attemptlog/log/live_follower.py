"""Following the newest decisions, for those who may miss some but must not lose all partitions to one."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from typing import Self

import structlog

from attemptlog.base.aio import task_group
from attemptlog.base.errors import MissingRecords, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.log.decisions import Accepted, Follower, current_head, held_offsets
from attemptlog.log.interface import Batches, Log, Record
from attemptlog_events.chain import Chain, ChainBroken, NewerRelease

logger = structlog.get_logger()


class LiveFollower(Follower):
    """Sets aside a partition that it cannot read, and takes it up again from its head once it can."""

    def __init__(self, log: Log, outlive_damage: bool) -> None:
        super().__init__(log, {}, {})
        self._outlive_damage = outlive_damage
        self.unreadable: dict[int, str] = {}
        self._to_mend: asyncio.Queue[int] = asyncio.Queue()

    @classmethod
    async def open(cls, log: Log, outlive_damage: bool) -> Self:
        follower = cls(log, outlive_damage)
        reachable = await log.reachable_bounds("decisions")
        for partition in range(log.partitions):
            try:
                if partition not in reachable:
                    raise Unavailable("its broker does not answer")
                await follower._take_up(partition, reachable[partition])
            except Unavailable as error:
                follower._set_aside(partition, error)
        return follower

    async def run(self, deliver: Callable[[list[Accepted]], None], on_set_aside: Callable[[int], None]) -> None:
        async def mend_each() -> None:
            while True:
                on_set_aside(partition := await self._to_mend.get())
                group.create_task(self._mend(partition))

        async with task_group() as group, aclosing(self.batches()) as batches:
            group.create_task(mend_each())
            async for accepted in batches:
                deliver(accepted)

    async def _poll(self, connection: AsyncExitStack) -> Batches:
        try:
            return await super()._poll(connection)
        except MissingRecords as error:
            self._raise_if_fatal(error)
            self._set_aside(error.partition, error)
            return {}

    def _accept(self, partition: int, records: list[Record]) -> list[Accepted]:
        try:
            return super()._accept(partition, records)
        except ChainBroken as error:
            self._raise_if_fatal(error)
            self._set_aside(partition, error)
            return []

    def _raise_if_fatal(self, damage: ChainBroken | MissingRecords) -> None:
        if isinstance(damage, NewerRelease) or not self._outlive_damage:
            raise damage

    def _set_aside(self, partition: int, error: Exception) -> None:
        self.unreadable[partition] = str(error)
        self.positions.pop(partition, None)
        self._chains.pop(partition, None)
        if self._subscription is not None:
            self._subscription.pause(partition)
        self._to_mend.put_nowait(partition)

    async def _mend(self, partition: int) -> None:
        why = self.unreadable[partition]
        logger.error("cannot read a partition's decisions; the others go on", partition=partition, error=why)

        async def take_up() -> None:
            await self._take_up(partition, await held_offsets(self._log, partition))

        await retrying(take_up, on_outage=lambda error: self.unreadable.update({partition: str(error)}))
        del self.unreadable[partition]
        if self._subscription is not None:
            self._subscription.seek(partition, self.positions[partition])
        logger.info("reading a partition's decisions again", partition=partition)

    async def _take_up(self, partition: int, held: range) -> None:
        try:
            head = await current_head(self._log, partition, held)
        except (ChainBroken, MissingRecords) as error:
            self._raise_if_fatal(error)
            # To us it is an outage, which lasts until an operator has mended the partition.
            raise Unavailable(str(error)) from error
        self.positions[partition] = held.stop if head is None else head.offset + 1
        if head is not None:
            self._chains[partition] = Chain(head)
