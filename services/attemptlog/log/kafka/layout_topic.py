"""The layout topic's one record, and what the other topics remember of it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec
from aiokafka import AIOKafkaProducer, TopicPartition

from attemptlog.base.errors import Misconfigured
from attemptlog.base.settings import Settings
from attemptlog.log.interface import Record, header
from attemptlog.log.kafka import topics
from attemptlog.log.kafka.connection import (
    REQUEST_SECONDS,
    admin_client,
    connection_options,
    kafka_errors,
    start_client,
    topic_name,
)
from attemptlog.log.kafka.consumer import Consumer
from attemptlog.log.layout import STREAM_ID, Layout


class LayoutLost(Misconfigured):
    pass


async def read_layout(settings: Settings, *, verify: bool) -> Layout:
    layout = await first_layout(settings)
    if layout is None:
        name = topic_name(settings, "layout")
        # Kafka hides a topic from a user who has no right to it.
        hint = "" if settings.kafka_security_protocol == "PLAINTEXT" else ", or let this user read it"
        raise Misconfigured(f"Kafka has no topic {name} yet; run `attemptlog init`{hint}")
    if verify:
        async with admin_client(settings, "the check of the topics") as admin:
            await topics.verify(admin, settings, layout.partitions)
    return layout


async def first_layout(settings: Settings) -> Layout | None:
    """Two `init`s at once both append a layout. The first one counts."""
    source = TopicPartition(topic_name(settings, "layout"), 0)
    async with _consumer(settings) as consumer:
        if source.topic not in await consumer.topics():
            return None
        held = await _held(consumer, source)
        if not held.stop:
            return None
        if not held:
            raise LayoutLost(f"the record of topic {source.topic} has expired; run `attemptlog init` to restore it")
        value = (await _read(consumer, source, held.start)).value
    try:
        return msgspec.json.decode(value or b"", type=Layout)
    except ValueError as error:
        raise Misconfigured(f"{source.topic} does not begin with a layout: {error}") from None


async def record_layout(settings: Settings, layout: Layout) -> None:
    producer = AIOKafkaProducer(**connection_options(settings), acks="all")
    try:
        await producer.start()
        await producer.send_and_wait(topic_name(settings, "layout"), msgspec.json.encode(layout), partition=0)
    finally:
        await producer.stop()


async def has_had_decisions(settings: Settings, partitions: int) -> bool:
    sources = [TopicPartition(topic_name(settings, "decisions"), partition) for partition in range(partitions)]
    async with _consumer(settings) as consumer:
        return any((await consumer.end_offsets(sources)).values())


class _Manifest(msgspec.Struct):
    stream_id: str


async def remembered_stream_id(settings: Settings, partitions: int) -> str | None:
    """From a partition's last decision, or else its last snapshot. The first release recorded it in neither."""
    async with _consumer(settings) as consumer:
        for stream in ("decisions", "snapshots"):
            for partition in range(partitions):
                source = TopicPartition(topic_name(settings, stream), partition)
                if held := await _held(consumer, source):
                    last = await _read(consumer, source, held[-1])
                    if named := header(last, STREAM_ID):
                        return named.decode()
                    with suppress(ValueError):
                        return msgspec.json.decode(last.value or b"", type=_Manifest).stream_id
    return None


@asynccontextmanager
async def _consumer(settings: Settings) -> AsyncIterator[Consumer]:
    consumer = Consumer(**connection_options(settings), auto_offset_reset="earliest", fetch_max_wait_ms=10)
    try:
        with kafka_errors(f"at {settings.kafka_bootstrap_servers}"):
            await start_client(consumer, settings)
            yield consumer
    finally:
        await consumer.stop()


async def _held(consumer: Consumer, source: TopicPartition) -> range:
    consumer.assign([source])
    consumer.hold_back([source])
    return range((await consumer.beginning_offsets([source]))[source], (await consumer.end_offsets([source]))[source])


async def _read(consumer: Consumer, source: TopicPartition, offset: int) -> Record:
    consumer.seek(source, offset)
    consumer.resume(source)
    async with asyncio.timeout(REQUEST_SECONDS):
        record: Record = await consumer.getone()
    return record
