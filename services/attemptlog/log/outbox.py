"""One partition's commands, from when a gateway takes them until it has their decisions."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Any

from attemptlog.base.errors import AttemptlogError
from attemptlog.log.interface import Log, Message, in_batches
from attemptlog_events import limits
from attemptlog_events.records import Decision

_EARLY_BYTES = 8 * 1024 * 1024


class Reply(asyncio.Future[Any]):
    """Holds only what its sender keeps of the decision, which may be large."""

    def __init__(self, keep: Callable[[Decision], Any]) -> None:
        super().__init__()
        self._keep = keep

    def give(self, decision: Decision) -> None:
        self.set_result(self._keep(decision))


class Outbox:
    """One batch is in flight at a time, which keeps the commands' order and fills the next."""

    def __init__(self, log: Log, partition: int) -> None:
        self.partition = partition
        self.pending = 0
        self.pending_bytes = 0
        self.answering_since = time.monotonic()
        self._log = log
        self._unsent: dict[Reply, Message] = {}
        self._filled = asyncio.Event()
        self._in_flight: list[Reply] = []
        self._by_offset: dict[int, Reply] = {}
        # A decision can arrive before the acknowledgement that tells us its command's offset.
        self._early: deque[tuple[int, Decision, int]] = deque()
        self._early_bytes = 0

    def put(self, message: Message, keep: Callable[[Decision], Any]) -> Reply:
        """It leaves by the next `send` at the latest. The caller must `release` it, answered or not."""
        reply = Reply(keep)
        self._unsent[reply] = message
        self.pending += 1
        self.pending_bytes += len(message.value)
        return reply

    def send(self) -> None:
        self._filled.set()

    def release(self, message: Message, reply: Reply) -> None:
        """A command whose sender has given up is not sent late."""
        self._unsent.pop(reply, None)
        self.pending -= 1
        self.pending_bytes -= len(message.value)
        if not reply.cancel() and not reply.cancelled():
            reply.exception()

    def note_outage(self) -> None:
        self.answering_since = time.monotonic()

    def answer(self, offset: int, decision: Decision, size: int) -> None:
        if (reply := self._by_offset.pop(offset, None)) is not None:
            if not reply.done():
                reply.give(decision)
        elif self._in_flight:
            self._early.append((offset, decision, size))
            self._early_bytes += size
            while self._early_bytes > _EARLY_BYTES:
                self._early_bytes -= self._early.popleft()[2]

    def fail_all(self, error: AttemptlogError) -> None:
        self._fail_unacknowledged(error)
        for reply in self._by_offset.values():
            if not reply.done():
                reply.set_exception(error)

    async def run(self) -> None:
        while True:
            await self._filled.wait()
            self._filled.clear()
            while self._unsent:
                await self._send_batch()

    async def _send_batch(self) -> None:
        batch = next(in_batches(list(islice(self._unsent.values(), limits.BATCH_RECORDS))))
        self._in_flight = list(islice(self._unsent, len(batch)))
        for reply in self._in_flight:
            del self._unsent[reply]
        try:
            self._expect(await self._log.append("commands", self.partition, batch))
        except AttemptlogError as error:
            self.note_outage()
            # Sending the later ones would put them ahead of a batch that may yet arrive.
            self._fail_unacknowledged(error)
        self._in_flight = []
        self._early.clear()
        self._early_bytes = 0

    def _expect(self, first: int) -> None:
        if len(self._by_offset) > self.pending + limits.BATCH_RECORDS:
            self._by_offset = {offset: reply for offset, reply in self._by_offset.items() if not reply.done()}
        early = {offset: decision for offset, decision, _ in self._early}
        for offset, reply in enumerate(self._in_flight, first):
            if reply.done():
                continue
            if offset in early:
                reply.give(early[offset])
            else:
                self._by_offset[offset] = reply

    def _fail_unacknowledged(self, error: AttemptlogError) -> None:
        for reply in (*self._in_flight, *self._unsent):
            if not reply.done():
                reply.set_exception(error)
        self._unsent.clear()
