"""The log on Kafka."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from aiokafka.errors import KafkaError, for_code

from attemptlog.base.errors import NotAllowed, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.settings import Settings
from attemptlog.log.interface import Message, OpenTransaction, Record, Stream, Subscription
from attemptlog.log.kafka.connection import (
    REQUEST_SECONDS,
    admin_client,
    connection_options,
    group_id,
    kafka_errors,
    topic_name,
)
from attemptlog.log.kafka.consumer import CONSUMER_OPTIONS, Consumer, fetch_error
from attemptlog.log.kafka.layout_topic import read_layout
from attemptlog.log.kafka.leaders import STABLE_END, START, Leaders
from attemptlog.log.kafka.notes import Note, read_notes
from attemptlog.log.kafka.optional_topics import add_topic, has_topic
from attemptlog.log.kafka.producer import BatchProducer
from attemptlog.log.kafka.tail import tail
from attemptlog.log.kafka.transactions import overdue_transactions
from attemptlog.log.layout import Layout

# A broker answers one connection in order, so a reader's leftover long poll would delay its next scan.
_READER_OPTIONS = CONSUMER_OPTIONS | {"fetch_max_wait_ms": 5}
_IDLE_READERS = 16
_REBALANCE_SECONDS = 2


class _Rebalancing(Unavailable):
    pass


class KafkaLog:
    def __init__(self, settings: Settings, layout: Layout) -> None:
        self.partitions = layout.partitions
        self.stream_id = layout.stream_id
        self._settings = settings
        self._producer = BatchProducer(settings)
        self._leaders = Leaders(settings)
        self._idle_readers: list[Consumer] = []
        self._closed = False

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings, *, verify: bool = False) -> AsyncIterator["KafkaLog"]:
        log = cls(settings, await read_layout(settings, verify=verify))
        try:
            yield log
        finally:
            log._closed = True
            readers = (reader.stop() for reader in log._idle_readers)
            await asyncio.gather(log._producer.close(), log._leaders.close(), *readers)

    async def has(self, stream: Stream) -> bool:
        # The layout has been read, and asking about it would take one more right.
        return stream == "layout" or await has_topic(self._settings, stream)

    async def add(self, stream: Stream) -> None:
        await add_topic(self._settings, stream, self.partitions)

    async def append(self, stream: Stream, partition: int, messages: Sequence[Message]) -> int:
        return await self._producer.send(topic_name(self._settings, stream), partition, messages)

    async def bounds(self, stream: Stream, partitions: Iterable[int]) -> dict[int, range]:
        sources = [self._source(stream, partition) for partition in partitions]
        if not sources:
            return {}
        async with self._reader(sources) as reader:
            with kafka_errors(f"a request for the offsets of the {stream}"):
                starts = await reader.beginning_offsets(sources)
                stops = await reader.end_offsets(sources)
        return {source.partition: range(starts[source], stops[source]) for source in sources}

    async def reachable_bounds(self, stream: Stream) -> dict[int, range]:
        found = await self._leaders.offsets(topic_name(self._settings, stream), self.partitions, [START, STABLE_END])
        return {partition: range(start, stop) for partition, (start, stop) in found.items()}

    async def scan(self, stream: Stream, partition: int, offsets: range) -> AsyncGenerator[list[Record], None]:
        if not offsets:
            return
        source = self._source(stream, partition)
        clock = asyncio.get_running_loop().time
        async with self._reader([source]) as reader:
            reader.seek(source, offsets.start)
            reader.resume(source)
            position, moved_at = offsets.start, clock()
            while position < offsets.stop:
                try:
                    # Short, because transaction markers move the position without waking the poll.
                    records = (await reader.getmany(timeout_ms=100)).get(source, [])
                    reached = await reader.position(source)
                except KafkaError as error:
                    raise fetch_error(error, stream) from error
                if reached > offsets.stop:
                    records = [record for record in records if record.offset < offsets.stop]
                if records:
                    yield records
                if reached > position:
                    position, moved_at = reached, clock()
                elif clock() - moved_at > REQUEST_SECONDS:
                    raise Unavailable(f"Kafka did not deliver {source.topic} partition {partition} at {position}")

    def subscribe(self, stream: Stream, group: str | None = None) -> AbstractAsyncContextManager[Subscription]:
        if group is None:
            return tail(self._settings, stream, self.partitions)
        from attemptlog.log.kafka.group import join_group

        return join_group(self._settings, stream, group, self._leaders)

    async def trim(self, stream: Stream, partition: int, before: int) -> None:
        async with admin_client(self._settings, f"a request to trim the {stream}") as admin:
            await admin.delete_records({self._source(stream, partition): RecordsToDelete(before)})

    async def owners(self, group: str) -> dict[int, str]:
        async def once_settled() -> dict[int, str]:
            with kafka_errors(f"a request for the {group} group"):
                admin = await self._leaders.admin()
                (response,) = await admin.describe_consumer_groups([group_id(self._settings, group)])
                (described,) = response.to_object()["groups"]
                if described["error_code"]:
                    raise for_code(described["error_code"])
            if described["state"].endswith("Rebalance"):
                raise _Rebalancing
            return {
                source.partition: member["client_id"]
                for member in described["members"]
                if member["member_assignment"]
                for source in ConsumerProtocolMemberAssignment.decode(member["member_assignment"]).partitions()
            }

        try:
            return await retrying(once_settled, patience=_REBALANCE_SECONDS, longest_pause=0.5)
        except _Rebalancing:
            return {}

    async def halts(self, group: str) -> dict[int, str]:
        notes = await read_notes(self._leaders, group_id(self._settings, group))
        return {partition: note.halted for partition, note in notes.items() if note.halted}

    async def past_markers(self, group: str, partition: int, offset: int) -> int:
        try:
            notes = await read_notes(self._leaders, group_id(self._settings, group))
        except NotAllowed:
            return offset
        return notes.get(partition, Note()).past_gap(offset)

    async def open_transactions(self) -> dict[int, OpenTransaction]:
        return await overdue_transactions(self._leaders, topic_name(self._settings, "commands"), self.partitions)

    def _source(self, stream: Stream, partition: int) -> TopicPartition:
        return TopicPartition(topic_name(self._settings, stream), partition)

    @asynccontextmanager
    async def _reader(self, sources: list[TopicPartition]) -> AsyncIterator[Consumer]:
        """Lends a consumer with these partitions assigned and paused. One that met an error is not reused."""
        reusable = False
        reader = self._idle_readers.pop() if self._idle_readers else None
        try:
            if reader is None:
                reader = Consumer(**connection_options(self._settings), **_READER_OPTIONS)
                with kafka_errors(f"at {self._settings.kafka_bootstrap_servers}"):
                    await reader.start()
            reader.assign(sources)
            reader.hold_back(sources)
            try:
                yield reader
            except GeneratorExit:
                reusable = True
                raise
            reusable = True
        finally:
            if reader is not None and reusable and not self._closed and len(self._idle_readers) < _IDLE_READERS:
                reader.pause(*sources)
                self._idle_readers.append(reader)
            elif reader is not None:
                await reader.stop()
