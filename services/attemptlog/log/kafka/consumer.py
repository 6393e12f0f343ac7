"""The consumer behind every read: its options, its errors, and a bound on what one poll takes in memory."""

import asyncio
import time
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError
from aiokafka.protocol.fetch import FetchRequest

from attemptlog.base.errors import AttemptlogError, MissingRecords
from attemptlog.log.interface import Stream
from attemptlog.log.kafka.connection import translate

# Positions come from the chain. Resetting one would skip records, and an aborted command was never published.
CONSUMER_OPTIONS: dict[str, Any] = {
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    # A seek or a resume waits for the poll in flight. Shorter polls cost more CPU at rest.
    "fetch_max_wait_ms": 400,
    "fetch_max_bytes": 8 * 1024 * 1024,
}
POLL_BYTES = 4 * 1024 * 1024
# A poll overshoots by up to this many records. Taking them singly would cost several times the CPU.
_STEP_RECORDS = 16
_RECORD_OVERHEAD = 300
_REST_FOR_A_RECORD = 0.003
_LONGEST_REST = 0.05
Fetched = dict[TopicPartition, list[ConsumerRecord[bytes, bytes]]]


class Consumer(AIOKafkaConsumer):  # type: ignore[misc]
    """Kafka's fetch limits count compressed bytes, and aiokafka would inflate a whole fetch at once."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._undelivered_from: dict[TopicPartition, int] = {}
        self._deferred: KafkaError | None = None

    def hold_back(self, sources: list[TopicPartition]) -> None:
        """Keeps partitions quiet until they are sought. Without a position, aiokafka would look for a committed one."""
        self._deferred = None
        for source in sources:
            self.seek(source, 0)
        self.pause(*sources)

    def seek(self, partition: TopicPartition, offset: int) -> None:
        super().seek(partition, offset)
        self._undelivered_from[partition] = offset

    async def getmany(self, *, timeout_ms: int = 0, max_records: None = None) -> Fetched:
        if (error := self._deferred) is not None:
            self._deferred = None
            raise error
        fetched: Fetched = {}
        size = 0
        # Only the first step can wait, so no seek or rebalance comes between the steps.
        step = await super().getmany(timeout_ms=timeout_ms, max_records=_STEP_RECORDS)
        while step:
            for source, records in step.items():
                fetched.setdefault(source, []).extend(records)
                self._undelivered_from[source] = records[-1].offset + 1
                size += sum(map(_weight, records))
            try:
                step = await super().getmany(max_records=_STEP_RECORDS) if size < POLL_BYTES else {}
            except KafkaError as later:
                self._deferred, step = later, {}
        return fetched

    async def passed_over(self, source: TopicPartition) -> range:
        """The offsets since the last record, which held only transaction markers and aborted records."""
        position = await self.position(source)
        return range(self._undelivered_from.get(source, position), position)


class GatheringConsumer(Consumer):
    """Rests between fetches while records come fast, so that its reader pays the fixed cost of a batch less often.

    The rest grows with the last batch. So it reaches its limit above about 300 records a second, and fades below that.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._rests_until = 0.0
        # Resting in `getmany` would only hold back what aiokafka had fetched ahead, and double the delay.
        self._send_now, self._client.send = self._client.send, self._send_rested

    async def getmany(self, *, timeout_ms: int = 0, max_records: None = None) -> Fetched:
        fetched = await super().getmany(timeout_ms=timeout_ms)
        rest = min(_LONGEST_REST, _REST_FOR_A_RECORD * sum(map(len, fetched.values())))
        self._rests_until = max(self._rests_until, time.monotonic() + rest)
        return fetched

    async def _send_rested(self, node_id: int, request: object, **options: Any) -> Any:
        if isinstance(request, FetchRequest) and (rest := self._rests_until - time.monotonic()) > 0:
            await asyncio.sleep(rest)
        return await self._send_now(node_id, request, **options)


def _weight(record: ConsumerRecord[bytes, bytes]) -> int:
    size: int = record.serialized_key_size + record.serialized_value_size + _RECORD_OVERHEAD
    for name, value in record.headers:
        size += len(name) + len(value or b"") + _RECORD_OVERHEAD
    return size


def fetch_error(error: BaseException, stream: Stream) -> AttemptlogError:
    if isinstance(error, OffsetOutOfRangeError):
        source, offset = next(iter(error.args[0].items()))
        return MissingRecords(stream, source.partition, offset)
    return translate(error, f"a read of the {stream}")
