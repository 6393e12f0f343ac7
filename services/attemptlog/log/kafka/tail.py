"""Following every partition of a topic, outside any group."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from attemptlog.base.errors import AttemptlogError, MissingRecords
from attemptlog.base.settings import Settings
from attemptlog.log.interface import Assignment, Batches, Stream
from attemptlog.log.kafka.connection import connection_options, kafka_errors, topic_name, translate

# Positions come from the chain. Resetting one would skip records, and an aborted command was never published.
CONSUMER_OPTIONS: dict[str, Any] = {
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    # A seek or a resume waits for the poll in flight. Shorter polls cost more CPU at rest.
    "fetch_max_wait_ms": 400,
    "fetch_max_bytes": 8 * 1024 * 1024,
}


def fetch_error(error: BaseException, stream: Stream) -> AttemptlogError:
    if isinstance(error, OffsetOutOfRangeError):
        source, offset = next(iter(error.args[0].items()))
        return MissingRecords(stream, source.partition, offset)
    return translate(error, f"a read of the {stream}")


def hold_back(consumer: AIOKafkaConsumer, sources: list[TopicPartition]) -> None:
    """Keeps partitions quiet until they are sought. Without a position, aiokafka would look for a committed one."""
    for source in sources:
        consumer.seek(source, 0)
    consumer.pause(*sources)


class Tail:
    def __init__(self, consumer: AIOKafkaConsumer, stream: Stream, sources: list[TopicPartition]) -> None:
        self._consumer = consumer
        self._stream = stream
        self._sources = sources
        self._announced = False

    async def poll(self) -> Assignment | Batches:
        if not self._announced:
            self._announced = True
            return Assignment(frozenset(range(len(self._sources))))
        try:
            while not (fetched := await self._consumer.getmany(timeout_ms=60_000)):
                pass
        except KafkaError as error:
            raise fetch_error(error, self._stream) from error
        return {source.partition: records for source, records in fetched.items()}

    def seek(self, partition: int, offset: int) -> None:
        self._consumer.seek(self._sources[partition], offset)
        self.resume(partition)

    def pause(self, partition: int) -> None:
        self._consumer.pause(self._sources[partition])

    def resume(self, partition: int) -> None:
        self._consumer.resume(self._sources[partition])


@asynccontextmanager
async def tail(settings: Settings, stream: Stream, partitions: int) -> AsyncIterator[Tail]:
    consumer = AIOKafkaConsumer(**connection_options(settings), **CONSUMER_OPTIONS)
    try:
        with kafka_errors(f"at {settings.kafka_bootstrap_servers}"):
            await consumer.start()
        sources = [TopicPartition(topic_name(settings, stream), partition) for partition in range(partitions)]
        consumer.assign(sources)
        hold_back(consumer, sources)
        yield Tail(consumer, stream, sources)
    finally:
        await consumer.stop()
