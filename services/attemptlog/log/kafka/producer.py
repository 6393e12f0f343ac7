"""Appending batches to Kafka."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import structlog
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from aiokafka.producer.message_accumulator import BatchBuilder

from attemptlog.base.errors import Unavailable
from attemptlog.base.settings import Settings
from attemptlog.log.interface import Message
from attemptlog.log.kafka.compression import Compression
from attemptlog.log.kafka.connection import REQUEST_SECONDS, connection_options, kafka_errors, translate

_BATCH_CAPACITY = 1024 * 1024
# aiokafka's sequence numbers wrap differently from the broker's, at 2**31.
_RECORDS_PER_PRODUCER = 2**30

logger = structlog.get_logger()


class BatchProducer:
    """An idempotent producer that is replaced after any error: a failed batch leaves its sequence unusable."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._compression = Compression(settings.kafka_compression)
        self._current: AIOKafkaProducer | None = None
        self._sent = 0
        self._starting = asyncio.Lock()
        self._retiring: set[asyncio.Task[None]] = set()

    async def send(self, topic: str, partition: int, messages: Sequence[Message]) -> int:
        producer = self._current or await self._start()
        batch = BatchBuilder(_BATCH_CAPACITY, self._compression.codec_for(messages))
        for value, key, headers in messages:
            if batch.append(key=key, value=value, timestamp=None, headers=list(headers)) is None:
                raise ValueError(f"{len(messages)} messages do not fit one batch")
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                offset: int = (await (await producer.send_batch(batch, topic, partition=partition))).offset
        except (KafkaError, OSError) as error:
            self._retire(producer)
            raise translate(error, f"an append to {topic} partition {partition}") from error
        self._sent += len(messages)
        if self._sent > _RECORDS_PER_PRODUCER:
            self._retire(producer)
        if offset < 0:
            raise Unavailable(f"Kafka stored a batch in {topic} partition {partition} but did not say where")
        return offset

    async def close(self) -> None:
        if self._current is not None:
            self._retire(self._current)
        await asyncio.gather(*self._retiring, return_exceptions=True)

    async def _start(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._current is None:
                producer = AIOKafkaProducer(
                    **connection_options(self._settings),
                    enable_idempotence=True,
                    max_batch_size=_BATCH_CAPACITY,
                    max_request_size=_BATCH_CAPACITY,
                    compression_type=self._compression.fixed,
                )
                try:
                    with kafka_errors(f"a producer at {self._settings.kafka_bootstrap_servers}"):
                        await producer.start()
                except BaseException:
                    await _stop(producer)
                    raise
                self._current, self._sent = producer, 0
            return self._current

    def _retire(self, producer: AIOKafkaProducer) -> None:
        if producer is self._current:
            self._current = None
            task = asyncio.create_task(_stop(producer))
            self._retiring.add(task)
            task.add_done_callback(self._retired)

    def _retired(self, task: asyncio.Task[None]) -> None:
        self._retiring.discard(task)
        if not task.cancelled() and (error := task.exception()) is not None:
            # Its batches have their answers already, and a new producer has taken its place.
            logger.error("a Kafka producer did not close", exc_info=error)


async def _stop(producer: AIOKafkaProducer) -> None:
    """Gives other batches a moment to finish. Left alone, aiokafka would retry them without end."""
    with suppress(KafkaError, TimeoutError):
        async with asyncio.timeout(1):
            await producer.stop()
            return
    with suppress(KafkaError, TimeoutError):
        async with asyncio.timeout(1):
            await producer._sender.close()
    await producer.client.close()
