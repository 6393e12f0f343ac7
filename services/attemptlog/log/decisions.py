"""Reading the decisions topic through the chain rule. Recovery, the projector, the API and clients all use this."""

from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import AsyncExitStack, aclosing
from typing import NamedTuple

import structlog

from attemptlog.base.errors import MissingRecords, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.log.interface import Assignment, Batches, Log, Record, Subscription, header
from attemptlog_events.chain import Chain, ChainBroken, Checkpoint, digest, read_record
from attemptlog_events.records import ChainRecord

# The offset at which its writer expected a record. One that landed there was written by a writer that had read
# everything before it, so it lies on the chain, and a reader may start from it. The header is not hashed.
EXPECTED_OFFSET = "attemptlog-expected-offset"

logger = structlog.get_logger()


class Accepted(NamedTuple):
    record: ChainRecord
    checkpoint: Checkpoint
    value: bytes


def accept(chain: Chain, records: Iterable[Record]) -> list[Accepted]:
    """The records that extend the chain."""
    accepted = []
    for stored in records:
        value = stored.value or b""
        if (record := chain.read(stored.offset, value)) is not None:
            accepted.append(Accepted(record, chain.head, value))
    return accepted


async def held_offsets(log: Log, partition: int) -> range:
    return (await log.bounds("decisions", [partition]))[partition]


async def verify_checkpoint(log: Log, checkpoint: Checkpoint, held: range) -> None:
    """Raises unless the topic holds everything after the checkpoint, and the checkpoint's record if not expired."""
    partition, offset = checkpoint.partition, checkpoint.offset
    if not held.start - 1 <= offset < held.stop:
        raise MissingRecords("decisions", partition, min(offset + 1, held.stop), held)
    if offset >= held.start:
        try:
            records = await _read(log, partition, range(offset, offset + 1))
        except MissingRecords:
            # It may have expired since `held` was read, which is no loss while all that follows it is there.
            if (await held_offsets(log, partition)).start == offset + 1:
                return
            raise
        if not records or digest(records[0].value or b"") != checkpoint.hash:
            raise ChainBroken(partition, offset, "the record is not the one that was read there before")


async def read_chain(log: Log, chain: Chain, stop: int) -> AsyncGenerator[list[Accepted], None]:
    """Advances the chain up to the offset `stop`."""
    partition = chain.head.partition
    async with aclosing(log.scan("decisions", partition, range(chain.next_offset, stop))) as batches:
        async for records in batches:
            yield accept(chain, records)
    if chain.next_offset < stop:
        raise MissingRecords("decisions", partition, chain.next_offset)


async def current_head(log: Log, partition: int, held: range) -> Checkpoint | None:
    """The last accepted record, found without reading the whole partition. None if all of it has expired."""
    head = Checkpoint.genesis(partition) if held.start == 0 else None
    unread, window = held, 1
    while unread:
        records = await _read(log, partition, unread[-window:])
        if anchor := next(filter(None, (anchor_at(partition, record) for record in reversed(records))), None):
            head = anchor
            break
        unread, window = unread[:-window], min(window * 32, 1024)
    if head is None:
        return None
    chain = Chain(head)
    async for _ in read_chain(log, chain, held.stop):
        pass
    return chain.head


def anchor_at(partition: int, record: Record) -> Checkpoint | None:
    """A checkpoint at this record, if it is known to lie on the chain without reading what came before."""
    if header(record, EXPECTED_OFFSET) != b"%d" % record.offset:
        return None
    value = record.value or b""
    _, link = read_record(partition, record.offset, value)
    return Checkpoint(partition, link.sequence, digest(value), record.offset, link.command_offset)


class Follower:
    """Follows all partitions from given checkpoints, and rides out the log's outages."""

    def __init__(self, log: Log, chains: dict[int, Chain], positions: dict[int, int]) -> None:
        self._log = log
        self._chains = chains
        self._subscription: Subscription | None = None
        self.positions = positions

    @classmethod
    async def from_now(cls, log: Log) -> "Follower":
        chains, positions = {}, {}
        for partition, held in (await log.bounds("decisions", range(log.partitions))).items():
            head = await current_head(log, partition, held)
            positions[partition] = held.stop if head is None else head.offset + 1
            if head is not None:
                chains[partition] = Chain(head)
        return cls(log, chains, positions)

    @classmethod
    async def after(cls, log: Log, checkpoints: Mapping[int, Checkpoint]) -> "Follower":
        """A partition that has no checkpoint is read from its beginning."""
        chains = {}
        for partition, held in (await log.bounds("decisions", range(log.partitions))).items():
            chains[partition] = Chain(checkpoints.get(partition) or Checkpoint.genesis(partition))
            await verify_checkpoint(log, chains[partition].head, held)
        return cls(log, chains, {partition: chain.next_offset for partition, chain in chains.items()})

    @property
    def heads(self) -> dict[int, Checkpoint]:
        return {partition: chain.head for partition, chain in self._chains.items()}

    async def batches(self) -> AsyncGenerator[list[Accepted], None]:
        async with AsyncExitStack() as connection:
            while True:
                polled = await retrying(lambda: self._poll(connection), on_outage=_log_outage)
                yield [item for partition, records in polled.items() for item in self._accept(partition, records)]

    async def _poll(self, connection: AsyncExitStack) -> Batches:
        try:
            if self._subscription is None:
                self._subscription = await connection.enter_async_context(self._log.subscribe("decisions"))
            while isinstance(polled := await self._subscription.poll(), Assignment):
                for partition, position in self.positions.items():
                    self._subscription.seek(partition, position)
        except BaseException:
            self._subscription = None
            await connection.aclose()
            raise
        return polled

    def _accept(self, partition: int, records: list[Record]) -> list[Accepted]:
        self.positions[partition] = records[-1].offset + 1
        if partition in self._chains:
            return accept(self._chains[partition], records)
        # Everything earlier has expired, so the chain is taken up at its next anchor.
        for index, record in enumerate(records):
            if anchor := anchor_at(partition, record):
                value = record.value or b""
                self._chains[partition] = Chain(anchor)
                first = Accepted(read_record(partition, record.offset, value)[0], anchor, value)
                return [first, *accept(self._chains[partition], records[index + 1 :])]
        return []


def _log_outage(error: Unavailable) -> None:
    logger.warning("cannot read the decisions; trying again", error=str(error))


async def _read(log: Log, partition: int, offsets: range) -> list[Record]:
    return [record async for records in log.scan("decisions", partition, offsets) for record in records]
