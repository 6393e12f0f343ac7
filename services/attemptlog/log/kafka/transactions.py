"""Finding transactions that a publisher has left open. No command behind one can be read until it ends."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import CompactArray, CompactString, Int16, Int32, Int64, Schema, TaggedFields

from attemptlog.log.interface import OpenTransaction
from attemptlog.log.kafka.leaders import END, STABLE_END, Leaders, Place

# By then the requests behind it fail, under the default decision timeout.
_OVERDUE_SECONDS = 4
_NAMING_SECONDS = 2


async def overdue_transactions(leaders: Leaders, topic: str, partitions: int) -> dict[int, OpenTransaction]:
    # In this order, whatever is appended between the requests is recent, and so is not taken for overdue.
    places = [END, Place(int((time.time() - _OVERDUE_SECONDS) * 1000)), STABLE_END]
    blocked = {
        partition: range(stable, end)
        for partition, (end, first_recent, stable) in (await leaders.offsets(topic, partitions, places)).items()
        if stable < (end if first_recent < 0 else min(end, first_recent))
    }
    client = await leaders.client()
    names = await asyncio.gather(*(_name(client, TopicPartition(topic, it), blocked[it].start) for it in blocked))
    return {
        partition: OpenTransaction(blocked[partition], name) for partition, name in zip(blocked, names, strict=True)
    }


async def _name(client: Any, source: TopicPartition, offset: int) -> str:
    """As much as the brokers' version and our rights let us know."""
    name = "unknown"
    with suppress(KafkaError, OSError):
        async with asyncio.timeout(_NAMING_SECONDS):
            leader = client.cluster.leader_for_partition(source)
            described = (await client.send(leader, _DescribeProducers(source))).to_object()
            for producer in described["topics"][0]["partitions"][0]["producers"]:
                if producer["transaction_start"] == offset:
                    name = f"id {producer['id']}"
                    return await _transactional_id(client, producer["id"]) or name
    return name


async def _transactional_id(client: Any, producer_id: int) -> str | None:
    """Each broker knows only the transactions that it coordinates."""
    for broker in client.cluster.brokers():
        with suppress(KafkaError):
            for found in (await client.send(broker.nodeId, _ListTransactions(producer_id))).to_object()["found"]:
                return str(found["transactional_id"])
    return None


# aiokafka lacks these two requests, which brokers take since Kafka 3.0.
_TEXT = CompactString("utf-8")
_TAGS = ("tags", TaggedFields)


class _Producers(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 61, 0
    _PRODUCER = CompactArray(
        ("id", Int64),
        ("epoch", Int32),
        ("last_sequence", Int32),
        ("last_timestamp", Int64),
        ("coordinator_epoch", Int32),
        ("transaction_start", Int64),
        _TAGS,
    )
    _PARTITION = CompactArray(("index", Int32), ("error", Int16), ("message", _TEXT), ("producers", _PRODUCER), _TAGS)
    SCHEMA = Schema(
        ("throttle_ms", Int32), ("topics", CompactArray(("name", _TEXT), ("partitions", _PARTITION), _TAGS)), _TAGS
    )


class _ProducersWanted(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 61, 0, True, _Producers
    SCHEMA = Schema(("topics", CompactArray(("name", _TEXT), ("partitions", CompactArray(Int32)), _TAGS)), _TAGS)


class _DescribeProducers(Request[_ProducersWanted]):  # type: ignore[misc]
    API_KEY = 61

    def __init__(self, source: TopicPartition) -> None:
        self._source = source

    def build(self, kind: Any) -> Any:
        return kind([(self._source.topic, [self._source.partition], {})], {})


class _Transactions(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 66, 0
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        ("error", Int16),
        ("unknown_states", CompactArray(_TEXT)),
        ("found", CompactArray(("transactional_id", _TEXT), ("producer_id", Int64), ("state", _TEXT), _TAGS)),
        _TAGS,
    )


class _TransactionsWanted(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 66, 0, True, _Transactions
    SCHEMA = Schema(("states", CompactArray(_TEXT)), ("producer_ids", CompactArray(Int64)), _TAGS)


class _ListTransactions(Request[_TransactionsWanted]):  # type: ignore[misc]
    API_KEY = 66

    def __init__(self, producer_id: int) -> None:
        self._producer_id = producer_id

    def build(self, kind: Any) -> Any:
        return kind([], [self._producer_id], {})
