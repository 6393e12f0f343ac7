"""Transactional and compressing publishers, on a real broker."""

import asyncio
import json
from contextlib import aclosing, asynccontextmanager

import pytest
from aiokafka import AIOKafkaProducer

from attemptlog.base import halts
from attemptlog.log import open_log
from attemptlog.log.interface import Message
from attemptlog.log.kafka import transactions
from attemptlog.log.kafka.consumer import POLL_BYTES
from attemptlog.log.kafka.notes import Note
from attemptlog.runtime.gauges import Gauges
from attemptlog.runtime.services import running
from attemptlog.state.snapshots import oldest_usable_first
from attemptlog.state.store import DiskStore
from attemptlog.tables.database import open_database
from attemptlog.tables.status import StatusReader
from attemptlog.tools.audit.reading import earliest_start
from tests.runtime.support import soon
from tests.support.commands import command


@pytest.fixture
def stack(new_stack):
    return new_stack(partitions=1, allow_expiry=True, snapshot_every=1)


@pytest.fixture
async def log(stack):
    async with open_log(stack.settings) as log:
        yield log


@pytest.fixture
async def partition(stack, log):
    async def read():
        return (await StatusReader(log, engine).read()).partitions[0]

    async with open_database(stack.settings) as engine:
        yield read


@pytest.fixture
def register(task):
    return json.dumps(command("register", task)).encode()


@asynccontextmanager
async def publisher(stack):
    servers = stack.settings.kafka_bootstrap_servers
    async with AIOKafkaProducer(bootstrap_servers=servers, transactional_id=f"{stack.settings.prefix}-billing") as it:
        yield it


async def publish(stack, value, end):
    async with publisher(stack) as producer:
        await producer.begin_transaction()
        await producer.send_and_wait(stack.commands_topic, value, partition=0)
        await (producer.commit_transaction() if end == "commit" else producer.abort_transaction())


async def test_an_open_transaction_is_a_stall_that_names_its_producer(stack, log, partition, register, monkeypatch):
    name = f"{stack.settings.prefix}-billing"
    async with running(stack.settings, ["writer", "projector"], None), publisher(stack) as producer:
        await producer.begin_transaction()
        await producer.send_and_wait(stack.commands_topic, register, partition=0)
        await log.append("commands", 0, [Message(register)])
        monkeypatch.setattr(transactions, "_OVERDUE_SECONDS", 3600)
        assert (await soon(partition, lambda it: it.writer and it.projector)).stalls == []

        monkeypatch.setattr(transactions, "_OVERDUE_SECONDS", 0)
        found = await soon(partition, lambda it: [stall.producer for stall in it.stalls] == [name])
        assert (found.stalls[0].cause, found.writer_lag, found.decided) == ("open_transaction", 2, 0)
        async with open_database(stack.settings) as engine:
            samples = [sample for metric in await Gauges(log, engine, None).collect() for sample in metric.samples]
        labels = {sample.name: sample.labels for sample in samples}
        assert labels["attemptlog_partition_stalled"] == {"partition": "0", "cause": "open_transaction"}
        assert labels["attemptlog_open_transaction"] == {"partition": "0", "producer": name}

        # The documented way to end it: a new producer with the same id.
        async with publisher(stack):
            await soon(partition, lambda it: (it.stalls, it.writer_lag, it.decided) == ([], 0, 1))


async def test_markers_and_aborted_records_are_no_lag(stack, partition, register):
    await publish(stack, register, "abort")
    await soon(partition, lambda it: (it.commands, it.writer_lag) == (2, 0))
    await publish(stack, register, "commit")
    await soon(partition, lambda it: (it.commands, it.writer_lag) == (4, 1))


async def test_expired_markers_stop_no_writer_but_an_expired_command_does(stack, log, partition, register):
    async with running(stack.settings, ["writer"], None):
        await publish(stack, register, "commit")
        await publish(stack, register, "abort")
        await soon(lambda: log.past_markers("writer", 0, 1), lambda offset: offset == 4)
        await soon(partition, lambda it: it.decided == 1)
        await soon(lambda: oldest_usable_first(log, 0, range(1)))
    await log.trim("commands", 0, 4)
    store = DiskStore(stack.folder / "audit.db")
    assert (await earliest_start(log, 0, range(1), range(4, 4), store)).head.sequence == 1
    store.close()

    with_no_cache = stack.settings.model_copy(update={"data": stack.folder / "elsewhere"})
    async with running(with_no_cache, ["writer"], None):
        await log.append("commands", 0, [Message(register)])
        await soon(partition, lambda it: it.decided == 2)

    await publish(stack, register, "commit")
    await soon(partition, lambda it: it.commands == 7)
    await log.trim("commands", 0, 7)
    async with running(stack.settings, ["writer"], None):
        found = await soon(partition, lambda it: it.stalls and it.stalls[0].cause == "writer_halted")
        assert "missing from commands partition 0 at offset 5" in found.stalls[0].detail


async def test_a_halt_is_withdrawn_by_the_next_owner(log):
    async with log.subscribe("decisions", "projector"):
        halts.halt("projector", 0, "a reason")
        try:
            await soon(lambda: log.halts("projector"), lambda it: it == {0: "a reason"})
        except BaseException:
            halts.resume("projector", 0)
            raise
    halts.resume("projector", 0)
    async with log.subscribe("decisions", "projector"):
        await soon(lambda: log.halts("projector"), lambda it: it == {})


def test_a_note_stays_small_and_keeps_the_gap_at_the_start_of_the_topic():
    note = Note().with_gap(range(1, 2), 0).with_gap(range(11, 12), 0).with_gap(range(12, 15), 0)
    for start in range(20, 2000, 2):
        note = note.with_gap(range(start, start + 1), oldest_held=15)
    assert [note.past_gap(offset) for offset in (1, 10, 11, 15, 1998)] == [1, 10, 15, 15, 1999]
    assert len(note.gaps) < 50


@pytest.mark.parametrize("reader", ["scan", "tail", "group"])
async def test_a_compressed_backlog_is_inflated_a_little_at_a_time(stack, log, reader):
    value, count = b"0," * 50_000, 400
    servers = stack.settings.kafka_bootstrap_servers
    async with AIOKafkaProducer(bootstrap_servers=servers, compression_type="zstd", max_batch_size=900_000) as producer:
        await asyncio.gather(*[await producer.send(stack.commands_topic, value, partition=0) for _ in range(count)])

    async def polls():
        async with log.subscribe("commands", "writer" if reader == "group" else None) as subscription:
            await subscription.poll()
            subscription.seek(0, 0)
            while True:
                yield (await subscription.poll())[0]

    offsets = []
    async with aclosing(log.scan("commands", 0, range(count)) if reader == "scan" else polls()) as batches:
        while len(offsets) < count:
            records = await anext(batches)
            assert len(records) * len(value) < 2 * POLL_BYTES
            offsets += [record.offset for record in records]
    assert offsets == list(range(count))
