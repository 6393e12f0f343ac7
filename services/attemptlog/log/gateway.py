"""Sending commands to the log and waiting for their decisions. The API and the Python client share this."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from attemptlog.base.aio import task_group
from attemptlog.base.errors import Unavailable
from attemptlog.log.convoy import Convoy
from attemptlog.log.decisions import Accepted
from attemptlog.log.interface import Log, Message
from attemptlog.log.live_follower import LiveFollower
from attemptlog.log.outbox import Outbox
from attemptlog.log.placement import partition_of
from attemptlog_events.chain import Checkpoint
from attemptlog_events.commands import Command
from attemptlog_events.decoding import encode_command
from attemptlog_events.records import Decision

T = TypeVar("T")

_MAX_PENDING_BYTES = 64 * 1024 * 1024
_CATCH_UP_SECONDS = 2


def message_for(command: Command) -> Message:
    return Message(encode_command(command), command.key_on_log.encode())


def home_of(message: Message, partitions: int) -> int:
    """A message with no key names no task. Any writer can find it invalid."""
    return 0 if message.key is None else partition_of(message.key.decode(), partitions)


class Gateway:
    """Answers only while `run` is running, and publishes nothing once that has ended."""

    def __init__(self, log: Log, follower: LiveFollower, timeout: float, max_pending: int) -> None:
        self.listeners: list[Callable[[Sequence[Decision]], None]] = []
        self.pending = 0
        self._pending_bytes = 0
        self._log = log
        self._follower = follower
        self._timeout = timeout
        self._max_pending = max_pending
        self._outboxes = [Outbox(log, partition) for partition in range(log.partitions)]
        self._convoy = Convoy()
        self._ended: str | None = None

    @classmethod
    async def open(
        cls, log: Log, timeout: float, max_pending: int = 100_000, *, outlive_damage: bool = False
    ) -> "Gateway":
        """With `outlive_damage`, a broken chain stops only its own partition. Otherwise `run` raises it."""
        return cls(log, await LiveFollower.open(log, outlive_damage), timeout, max_pending)

    @property
    def unreadable(self) -> Mapping[int, str]:
        """The partitions whose decisions cannot be read at present, and why."""
        return self._follower.unreadable

    def answering_for(self) -> dict[int, float]:
        """For how many seconds each partition has answered every command that it had to take."""
        now = time.monotonic()
        return {
            partition: 0.0 if self._ended or partition in self.unreadable else now - outbox.answering_since
            for partition, outbox in enumerate(self._outboxes)
        }

    async def run(self) -> None:
        self._ended = None
        try:
            async with task_group() as group:
                for outbox in self._outboxes:
                    group.create_task(outbox.run())
                await self._follower.run(self._answer, self._abandon)
        except Exception as error:
            self._ended = f"cannot read the decisions ({error})"
            raise
        finally:
            self._ended = self._ended or "the decisions are no longer being read"
            for outbox in self._outboxes:
                outbox.fail_all(Unavailable(f"{self._ended}; the outcome is unknown"))

    async def decide(self, command: Command) -> Decision:
        return (await self.decide_all([message_for(command)]))[0]

    async def decide_all(self, messages: Sequence[Message]) -> list[Decision]:
        """The decisions in the messages' order. After Unavailable, any of them may have been decided."""
        return await self.decide_keeping(messages, lambda decision: decision)

    async def decide_keeping(self, messages: Sequence[Message], keep: Callable[[Decision], T]) -> list[T]:
        """As `decide_all`, but holds only what `keep` makes of each decision as it arrives. `keep` must not raise."""
        outboxes = [self._outboxes[home_of(message, len(self._outboxes))] for message in messages]
        self._admit(outboxes)
        replies = [outbox.put(message, keep) for outbox, message in zip(outboxes, messages, strict=True)]
        size = sum(len(message.value) for message in messages)
        self.pending += len(replies)
        self._pending_bytes += size
        self._convoy.join(outboxes, self.pending)
        try:
            async with asyncio.timeout(self._timeout):
                return [await reply for reply in replies]
        except TimeoutError:
            for outbox, reply in zip(outboxes, replies, strict=True):
                if reply.cancelled() or not reply.done():
                    outbox.note_outage()
            raise Unavailable(f"no decision within {self._timeout:g} s; the outcome is unknown") from None
        finally:
            self.pending -= len(replies)
            self._pending_bytes -= size
            for outbox, message, reply in zip(outboxes, messages, replies, strict=True):
                outbox.release(message, reply)

    async def heads(self, partitions: Sequence[int]) -> dict[int, Checkpoint]:
        """Heads that include every decision that anyone had received when this was called."""
        self._require_readable(partitions)
        held = await self._log.bounds("decisions", partitions)
        if len(await self._caught_up(held, self._timeout)) < len(held):
            self._require_readable(partitions)
            raise Unavailable("the API is behind in reading the decisions")
        return {partition: head for partition, head in self._follower.heads.items() if partition in held}

    async def reachable_heads(self) -> dict[int, Checkpoint | None]:
        """As `heads`, for all partitions but those that are silent or broken. None if every decision has expired."""
        current = await self._caught_up(await self._log.reachable_bounds("decisions"), _CATCH_UP_SECONDS)
        heads = self._follower.heads
        return {partition: heads.get(partition) for partition in current}

    async def _caught_up(self, held: Mapping[int, range], patience: float) -> list[int]:
        positions = self._follower.positions
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while any(positions[partition] < held[partition].stop for partition in held.keys() & positions):
                    await asyncio.sleep(0.005)
        return [partition for partition in held if positions.get(partition, -1) >= held[partition].stop]

    def _require_readable(self, partitions: Sequence[int]) -> None:
        for partition in partitions:
            if why := self.unreadable.get(partition):
                raise Unavailable(f"the decisions of partition {partition} cannot be read: {why}")

    def _admit(self, wanted: Sequence[Outbox]) -> None:
        if self._ended:
            raise Unavailable(f"{self._ended}; nothing was sent")
        for outbox in wanted:
            if why := self.unreadable.get(outbox.partition):
                outbox.note_outage()
                raise Unavailable(f"partition {outbox.partition} takes no commands ({why}); nothing was sent")
        if not self._has_room(wanted):
            # A request that is merely too large says nothing about whether a heartbeat would have got through.
            for outbox in set(wanted):
                if not self._has_room([outbox]):
                    outbox.note_outage()
            raise Unavailable("too many commands are waiting for a decision; nothing was sent")

    def _has_room(self, wanted: Sequence[Outbox]) -> bool:
        """A partition may always fill its even share, so that a silent one cannot take the room of the others."""
        if self.pending + len(wanted) <= self._max_pending and self._pending_bytes <= _MAX_PENDING_BYTES:
            return True
        shares = len(self._outboxes)
        return all(
            (outbox.pending + count) * shares <= self._max_pending
            and outbox.pending_bytes * shares <= _MAX_PENDING_BYTES
            for outbox, count in Counter(wanted).items()
        )

    def _abandon(self, partition: int) -> None:
        why = self.unreadable.get(partition)
        self._outboxes[partition].note_outage()
        self._outboxes[partition].fail_all(Unavailable(f"cannot read the decisions ({why}); the outcome is unknown"))

    def _answer(self, accepted: Sequence[Accepted]) -> None:
        decisions = []
        for record, _, value in accepted:
            if isinstance(record, Decision):
                decisions.append(record)
                if self.pending and record.origin is not None:
                    self._outboxes[record.origin.partition].answer(record.origin.offset, record, len(value))
        for listener in self.listeners:
            listener(decisions)
