"""Following every partition of a topic, outside any group."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from attemptlog.base.settings import Settings
from attemptlog.log.interface import Assignment, Batches, Stream
from attemptlog.log.kafka.connection import connection_options, kafka_errors, topic_name
from attemptlog.log.kafka.consumer import CONSUMER_OPTIONS, Consumer, fetch_error


class Tail:
    def __init__(self, consumer: Consumer, stream: Stream, sources: list[TopicPartition]) -> None:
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
    consumer = Consumer(**connection_options(settings), **CONSUMER_OPTIONS)
    try:
        with kafka_errors(f"at {settings.kafka_bootstrap_servers}"):
            await consumer.start()
        sources = [TopicPartition(topic_name(settings, stream), partition) for partition in range(partitions)]
        consumer.assign(sources)
        consumer.hold_back(sources)
        yield Tail(consumer, stream, sources)
    finally:
        await consumer.stop()
