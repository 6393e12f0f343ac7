"""Sharing a topic's partitions in a consumer group, through a FastStream batch subscriber."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, cast

from aiokafka import ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from faststream import AckPolicy, StreamMessage
from faststream.kafka import KafkaBroker

from attemptlog.base import halts
from attemptlog.base.aio import cancel
from attemptlog.base.errors import AttemptlogError
from attemptlog.base.settings import Settings
from attemptlog.log.interface import Assignment, Batches, Stream
from attemptlog.log.kafka.connection import connection_options, group_id, kafka_errors, topic_name
from attemptlog.log.kafka.consumer import CONSUMER_OPTIONS, Consumer, GatheringConsumer, fetch_error
from attemptlog.log.kafka.leaders import Leaders
from attemptlog.log.kafka.notes import NoteKeeper

# FastStream sleeps as long as an empty poll took, which would delay the next record. So no poll comes back empty.
_NEVER_MS = 10 * 365 * 86400 * 1000
# A member whose topic was absent for a moment has no partitions until it looks again, by default five minutes later.
_METADATA_MS = 10_000
_LAST_NOTE_SECONDS = 1
_Fetched = tuple[ConsumerRecord[bytes, bytes], ...]


class GroupMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """Turns FastStream's calls into a Subscription. The chain is the position, never a committed offset."""

    def __init__(self, settings: Settings, stream: Stream, group: str) -> None:
        self._stream = stream
        self._topic = topic_name(settings, stream)
        self._assignment: Assignment | None = None
        self._rebalancing = True
        self._batches: Batches = {}
        self._error: Exception | None = None
        self._news = asyncio.Event()
        self._taken = asyncio.Event()
        self._options = connection_options(settings)
        self._notes: NoteKeeper | None = None
        self.broker = KafkaBroker(
            self._options["bootstrap_servers"],
            client_id=self._options["client_id"],
            consumer_only=True,
            allow_auto_create_topics=False,
            graceful_timeout=0,
            apply_types=False,
            logger=self,
        )
        session_ms = int(settings.kafka_session_timeout * 1000)
        self._subscriber = self.broker.subscriber(
            self._topic,
            group_id=group_id(settings, group),
            batch=True,
            batch_timeout_ms=_NEVER_MS,
            ack_policy=AckPolicy.MANUAL,
            listener=self,
            no_reply=True,
            parser=_parse_nothing,
            decoder=_raw_records,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(500, session_ms // 3),
            **CONSUMER_OPTIONS,
        )
        self._subscriber(self._receive)

    async def start(self) -> None:
        await self.broker.connect()
        # A request waits for whoever reads the commands. The groups that read the decisions only build from them.
        kind = Consumer if self._stream == "commands" else GatheringConsumer
        # FastStream offers no other way to choose the consumer's class.
        self.broker.config.broker_config.builder = partial(kind, **self._options, metadata_max_age_ms=_METADATA_MS)
        await self.broker.start()

    async def keep_notes(self, notes: NoteKeeper) -> None:
        """A failure reaches whoever polls."""
        self._notes = notes
        try:
            await notes.run()
        except Exception as error:
            self._error = error
            self._news.set()

    async def poll(self) -> Assignment | Batches:
        while True:
            self._news.clear()
            if self._error is not None:
                raise self._error
            if self._assignment is not None:
                assignment, self._assignment, self._rebalancing = self._assignment, None, False
                return assignment
            batches, self._batches = self._batches, {}
            self._taken.set()
            if batches:
                return batches
            await self._news.wait()

    def seek(self, partition: int, offset: int) -> None:
        if not self._rebalancing:
            self._batches.pop(partition, None)
            self.consumer.seek(TopicPartition(self._topic, partition), offset)
            self.resume(partition)

    def pause(self, partition: int) -> None:
        if not self._rebalancing:
            self.consumer.pause(TopicPartition(self._topic, partition))

    def resume(self, partition: int) -> None:
        if not self._rebalancing:
            self.consumer.resume(TopicPartition(self._topic, partition))

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self._rebalancing, self._assignment, self._batches = True, None, {}

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self.consumer.hold_back(list(assigned))
        if self._notes is not None:
            self._notes.forget()
        self._rebalancing, self._batches = True, {}
        self._assignment = Assignment(frozenset(source.partition for source in assigned))
        self._news.set()

    def log(self, level: int, msg: Any, /, *, exc_info: Any = None, extra: Any = None) -> None:
        """As FastStream's logger, this is the only place that hears of the errors that it swallows."""
        if isinstance(exc_info, Exception):
            self._error = fetch_error(exc_info, self._stream)
            self._news.set()

    @property
    def consumer(self) -> Consumer:
        return cast(Consumer, self._subscriber.consumer)

    async def _receive(self, records: _Fetched) -> None:
        if self._rebalancing:
            return
        for record in records:
            self._batches.setdefault(record.partition, []).append(record)
        self._taken.clear()
        self._news.set()
        await self._taken.wait()


async def _parse_nothing(records: _Fetched) -> StreamMessage[_Fetched]:
    """FastStream's own parser drops a whole batch if one publisher sent a header that is not UTF-8."""
    return StreamMessage(records, b"", message_id="batch", correlation_id="batch")


async def _raw_records(message: StreamMessage[_Fetched]) -> Any:
    return message.raw_message


@asynccontextmanager
async def join_group(settings: Settings, stream: Stream, group: str, leaders: Leaders) -> AsyncIterator[GroupMember]:
    member = GroupMember(settings, stream, group)
    try:
        with kafka_errors(f"a request to join the {group} group"):
            await member.start()
        notes = NoteKeeper(leaders, group_id(settings, group), member.consumer, partial(halts.of, group))
        keeping = asyncio.create_task(member.keep_notes(notes))
        try:
            yield member
        finally:
            await cancel([keeping])
            with suppress(AttemptlogError, TimeoutError):
                async with asyncio.timeout(_LAST_NOTE_SECONDS):
                    await notes.save()
    finally:
        with kafka_errors(f"a request to leave the {group} group"):
            await member.broker.stop()
