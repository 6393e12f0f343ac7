"""What is compressed, and that a stock consumer reads it."""

import pytest
from aiokafka.record.default_records import DefaultRecordBatch
from confluent_kafka import Consumer, TopicPartition

from attemptlog.log import open_log
from attemptlog.log.interface import Message
from attemptlog.log.kafka import compression

GZIP, NONE = DefaultRecordBatch.CODEC_GZIP, DefaultRecordBatch.CODEC_NONE


@pytest.mark.parametrize(("batches_a_second", "least", "most"), [(30, 1, 1), (250, 1, 1), (3000, 0, 0.01)])
def test_auto_compresses_all_at_rest_and_little_under_load(monkeypatch, batches_a_second, least, most):
    now = 0.0
    monkeypatch.setattr(compression.time, "monotonic", lambda: now)
    auto, codecs = compression.Compression("auto"), []
    for _ in range(10 * batches_a_second):
        now += 1 / batches_a_second
        codecs.append(auto.codec_for([Message(bytes(800))]))
    assert set(codecs) <= {GZIP, NONE}
    assert least <= codecs.count(GZIP) / len(codecs) <= most


async def test_a_stock_consumer_reads_compressed_and_plain_batches_of_one_partition(new_stack):
    stack = new_stack()
    values = [b"small" * 100, b"too large for the budget" * 20_000, b"small again"]
    async with open_log(stack.settings) as log:
        for value in values:
            await log.append("commands", 0, [Message(value)])

    consumer = Consumer({"bootstrap.servers": stack.bootstrap_servers, "group.id": stack.settings.prefix})
    consumer.assign([TopicPartition(stack.commands_topic, 0, 0)])
    read = [message.value() for message in consumer.consume(len(values), 60)]
    consumer.close()
    assert read == values
