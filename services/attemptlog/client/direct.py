"""The way in through the log: Kafka, or the embedded file."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager

from attemptlog.base.aio import cancel, task_group
from attemptlog.base.errors import AttemptlogError, Unavailable
from attemptlog.base.settings import Settings
from attemptlog.client.outgoing import CommandLike, prepare
from attemptlog.log import open_log
from attemptlog.log.decisions import Follower
from attemptlog.log.gateway import Gateway, home_of, message_for
from attemptlog.log.interface import Log, Message, in_batches
from attemptlog_events.chain import ChainBroken, Checkpoint
from attemptlog_events.records import Decision

_WINDOW = 5000


class LogClient:
    """It follows the decisions from the first `send_all` on. Once it no longer can, it sends nothing more."""

    def __init__(self, log: Log, timeout: float) -> None:
        self._log = log
        self._timeout = timeout
        self._listening: tuple[Gateway, asyncio.Task[None]] | None = None
        self._starting = asyncio.Lock()

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings, timeout: float) -> AsyncIterator["LogClient"]:
        async with open_log(settings) as log:
            client = cls(log, timeout)
            try:
                yield client
            finally:
                if client._listening is not None:
                    await cancel([client._listening[1]])

    async def send_all(self, commands: Iterable[CommandLike]) -> list[Decision]:
        messages = [message_for(prepare(command)) for command in commands]
        gateway = await self._gateway()
        self._require_follower("nothing was sent")
        decisions: list[Decision] = []
        for start in range(0, len(messages), _WINDOW):
            try:
                decisions += await gateway.decide_all(messages[start : start + _WINDOW])
            except Unavailable:
                self._require_follower("the outcome is unknown")
                raise
        return decisions

    async def publish(self, commands: Iterable[CommandLike]) -> None:
        self._require_follower("nothing was sent")
        by_partition: dict[int, list[Message]] = {}
        for command in commands:
            message = message_for(prepare(command))
            by_partition.setdefault(home_of(message, self._log.partitions), []).append(message)

        async def append(partition: int) -> None:
            for batch in in_batches(by_partition[partition]):
                await self._log.append("commands", partition, batch)

        async with task_group() as group:
            for partition in by_partition:
                group.create_task(append(partition))

    async def follow(self, after: Mapping[int, Checkpoint] | None) -> AsyncGenerator[tuple[Decision, Checkpoint], None]:
        follower = await (Follower.from_now(self._log) if after is None else Follower.after(self._log, after))
        async with aclosing(follower.batches()) as batches:
            async for accepted in batches:
                for record, checkpoint, _ in accepted:
                    if type(record) is Decision:
                        yield record, checkpoint

    async def _gateway(self) -> Gateway:
        async with self._starting:
            if self._listening is None:
                try:
                    gateway = await Gateway.open(self._log, self._timeout)
                except ChainBroken as error:
                    raise _cannot_follow(error, "nothing was sent") from error
                self._listening = gateway, asyncio.create_task(gateway.run())
            return self._listening[0]

    def _require_follower(self, consequence: str) -> None:
        if self._listening is not None and (listening := self._listening[1]).done():
            cause = None if listening.cancelled() else listening.exception()
            raise _cannot_follow(cause or "it was closed", consequence) from cause


def _cannot_follow(cause: object, consequence: str) -> AttemptlogError:
    return AttemptlogError(f"the client cannot read the decisions ({cause}); {consequence}")
