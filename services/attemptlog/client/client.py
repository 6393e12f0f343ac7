"""The Python client: publishes to Kafka, and awaits or follows decisions."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import AsyncExitStack, aclosing
from typing import Self

from attemptlog.base.aio import cancel, task_group
from attemptlog.base.errors import Unavailable
from attemptlog.base.settings import Settings
from attemptlog.client.outgoing import CommandLike, prepare
from attemptlog.log import open_log
from attemptlog.log.decisions import Follower
from attemptlog.log.gateway import Gateway, home_of, message_for
from attemptlog.log.interface import Log, Message, in_batches
from attemptlog_events.chain import Checkpoint
from attemptlog_events.records import Decision

_WINDOW = 5000


class Client:
    """Use it as `async with Client() as client`. Without arguments it reads the same settings as the command line.

    A malformed command raises InvalidCommand, and nothing of that call is sent. A rejection is a decision, not an
    error. Unavailable means that the outcome is unknown: send the command again with the same `command_id`.
    """

    def __init__(
        self, bootstrap_servers: str | None = None, *, settings: Settings | None = None, timeout: float = 30.0
    ) -> None:
        self._settings = settings or Settings.load()
        if bootstrap_servers is not None:
            self._settings = self._settings.model_copy(update={"kafka_bootstrap_servers": bootstrap_servers})
        self._timeout = timeout
        self._resources = AsyncExitStack()
        self._open_log: Log | None = None
        self._listening: tuple[Gateway, asyncio.Task[None]] | None = None
        self._starting = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._open_log = await self._resources.enter_async_context(open_log(self._settings))
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if self._listening is not None:
            await cancel([self._listening[1]])
        self._open_log = self._listening = None
        await self._resources.aclose()

    async def send(self, command: CommandLike) -> Decision:
        """Publishes a command and returns its decision."""
        return (await self.send_all([command]))[0]

    async def send_all(self, commands: Iterable[CommandLike]) -> list[Decision]:
        """Publishes commands, keeping each task's in order, and returns their decisions in the order given."""
        messages = [message_for(prepare(command)) for command in commands]
        gateway, listening = await self._gateway()
        decisions: list[Decision] = []
        try:
            for start in range(0, len(messages), _WINDOW):
                decisions += await gateway.decide_all(messages[start : start + _WINDOW])
        except Unavailable:
            if listening.done():
                listening.result()
            raise
        return decisions

    async def publish(self, commands: Iterable[CommandLike]) -> None:
        """Returns once the log has stored the commands, without waiting for decisions."""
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

    async def follow(
        self, after: Mapping[int, Checkpoint] | None = None
    ) -> AsyncGenerator[tuple[Decision, Checkpoint], None]:
        """Yields each decision once, with the checkpoint to store for its partition.

        It begins after the given checkpoints. `{}` is the beginning of the stream, and None is now.
        """
        if after and not all(isinstance(checkpoint, Checkpoint) for checkpoint in after.values()):
            raise TypeError("`after` must map partitions to the Checkpoints that `follow` yielded")
        follower = await (Follower.from_now(self._log) if after is None else Follower.after(self._log, after))
        async with aclosing(follower.batches()) as batches:
            async for accepted in batches:
                for record, checkpoint, _ in accepted:
                    if isinstance(record, Decision):
                        yield record, checkpoint

    @property
    def _log(self) -> Log:
        if self._open_log is None:
            raise RuntimeError("the client is not open; use `async with Client() as client`")
        return self._open_log

    async def _gateway(self) -> tuple[Gateway, asyncio.Task[None]]:
        async with self._starting:
            if self._listening is None:
                gateway = await Gateway.open(self._log, self._timeout)
                self._listening = gateway, asyncio.create_task(gateway.run())
            return self._listening
