"""Sending commands to the log and waiting for their decisions. The API and the Python client share this."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

from attemptlog.base.errors import AttemptlogError, Unavailable
from attemptlog.log.decisions import Follower
from attemptlog.log.interface import Log, Message, in_batches
from attemptlog.log.placement import partition_of
from attemptlog_events import limits
from attemptlog_events.chain import Checkpoint
from attemptlog_events.commands import Command
from attemptlog_events.decoding import encode_command
from attemptlog_events.records import Decision

_MAX_UNSENT_BYTES = 64 * 1024 * 1024
Reply = asyncio.Future[Decision]


def message_for(command: Command) -> Message:
    return Message(encode_command(command), command.task.key.encode())


def home_of(message: Message, partitions: int) -> int:
    """A message with no key names no task. Any writer can find it invalid."""
    return 0 if message.key is None else partition_of(message.key.decode(), partitions)


@dataclass
class _Outbox:
    """One partition's commands. One batch is in flight at a time, which keeps their order and fills the next."""

    unsent: list[tuple[Message, Reply]] = field(default_factory=list)
    sending: asyncio.Task[None] | None = None
    by_offset: dict[int, Reply] = field(default_factory=dict)
    # A decision can arrive before the acknowledgement that tells us its command's offset.
    early: dict[int, Decision] = field(default_factory=dict)


class Gateway:
    """Answers only while `run` is running."""

    def __init__(self, log: Log, follower: Follower, timeout: float, max_pending: int) -> None:
        self.listeners: list[Callable[[Sequence[Decision]], None]] = []
        self.pending = 0
        # Since when, on the monotonic clock, every command has been answered.
        self.answering_since = time.monotonic()
        self._log = log
        self._follower = follower
        self._timeout = timeout
        self._max_pending = max_pending
        self._unsent_bytes = 0
        self._outboxes = [_Outbox() for _ in range(log.partitions)]

    @classmethod
    async def open(cls, log: Log, timeout: float, max_pending: int = 100_000) -> "Gateway":
        return cls(log, await Follower.from_now(log), timeout, max_pending)

    async def run(self) -> None:
        try:
            async with aclosing(self._follower.batches()) as batches:
                async for accepted in batches:
                    decisions = [record for record, _, _ in accepted if type(record) is Decision]
                    if self.pending:
                        self._answer(decisions)
                    for listener in self.listeners:
                        listener(decisions)
        finally:
            for outbox in self._outboxes:
                if outbox.sending is not None:
                    outbox.sending.cancel()

    async def decide(self, command: Command) -> Decision:
        return (await self.decide_all([message_for(command)]))[0]

    async def decide_all(self, messages: Sequence[Message]) -> list[Decision]:
        """The decisions in the messages' order. After Unavailable, any of them may have been decided."""
        try:
            return await self._decide_all(messages)
        except AttemptlogError:
            self.answering_since = time.monotonic()
            raise

    async def _decide_all(self, messages: Sequence[Message]) -> list[Decision]:
        if self.pending + len(messages) > self._max_pending or self._unsent_bytes > _MAX_UNSENT_BYTES:
            raise Unavailable("too many commands are waiting for a decision; nothing was sent")
        replies = [self._enqueue(message) for message in messages]
        self.pending += len(replies)
        try:
            async with asyncio.timeout(self._timeout):
                return [await reply for reply in replies]
        except TimeoutError:
            raise Unavailable(f"no decision within {self._timeout:g} s; the outcome is unknown") from None
        finally:
            self.pending -= len(replies)
            for reply in replies:
                if not reply.cancel() and not reply.cancelled():
                    reply.exception()

    async def heads(self, partitions: Sequence[int]) -> dict[int, Checkpoint]:
        """Heads that include every decision that anyone had received when this was called."""
        held = await self._log.bounds("decisions", partitions)
        try:
            async with asyncio.timeout(self._timeout):
                while any(self._follower.positions[partition] < held[partition].stop for partition in held):
                    await asyncio.sleep(0.005)
        except TimeoutError:
            raise Unavailable("the API is behind in reading the decisions") from None
        return {partition: head for partition, head in self._follower.heads.items() if partition in held}

    def _enqueue(self, message: Message) -> Reply:
        partition = home_of(message, len(self._outboxes))
        outbox = self._outboxes[partition]
        reply: Reply = asyncio.get_running_loop().create_future()
        outbox.unsent.append((message, reply))
        self._unsent_bytes += len(message.value)
        if outbox.sending is None:
            outbox.sending = asyncio.create_task(self._drain(partition, outbox))
        return reply

    async def _drain(self, partition: int, outbox: _Outbox) -> None:
        replies: list[Reply] = []
        try:
            while outbox.unsent:
                waiting, outbox.unsent = outbox.unsent, []
                self._unsent_bytes -= sum(len(message.value) for message, _ in waiting)
                # A command whose sender has given up is not sent late.
                waiting = [item for item in waiting if not item[1].done()]
                replies = [reply for _, reply in waiting]
                for batch in in_batches([message for message, _ in waiting]):
                    first = await self._log.append("commands", partition, batch)
                    self._expect(outbox, first, replies[: len(batch)])
                    del replies[: len(batch)]
        except AttemptlogError as error:
            # Sending the later ones would put them ahead of a batch that may yet arrive.
            self._unsent_bytes -= sum(len(message.value) for message, _ in outbox.unsent)
            for reply in (*replies, *(reply for _, reply in outbox.unsent)):
                if not reply.done():
                    reply.set_exception(error)
            outbox.unsent = []
        finally:
            outbox.sending = None
            outbox.early.clear()

    def _expect(self, outbox: _Outbox, first: int, replies: list[Reply]) -> None:
        if len(outbox.by_offset) > self.pending + limits.BATCH_RECORDS:
            outbox.by_offset = {offset: reply for offset, reply in outbox.by_offset.items() if not reply.done()}
        for offset, reply in enumerate(replies, first):
            if reply.done():
                continue
            if (decision := outbox.early.get(offset)) is not None:
                reply.set_result(decision)
            else:
                outbox.by_offset[offset] = reply
        outbox.early.clear()

    def _answer(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            if (origin := decision.origin) is None:
                continue
            outbox = self._outboxes[origin.partition]
            if (reply := outbox.by_offset.pop(origin.offset, None)) is not None:
                if not reply.done():
                    reply.set_result(decision)
            elif outbox.sending is not None:
                outbox.early[origin.offset] = decision
