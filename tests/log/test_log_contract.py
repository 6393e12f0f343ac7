"""What the services rely on, checked alike on Kafka and on the embedded log."""

import asyncio
import time

import pytest

from attemptlog.base.errors import MissingRecords
from attemptlog.log import create_log, open_log
from attemptlog.log.decisions import held_offsets, verify_checkpoint
from attemptlog.log.interface import Assignment, Message, in_batches
from attemptlog_events import Checkpoint, limits


@pytest.fixture
def settings(new_stack, adapter):
    return new_stack(adapter).settings


@pytest.fixture
async def log(settings):
    async with open_log(settings, verify=True) as log:
        yield log


def numbered(*numbers):
    return [Message(b"%d" % number) for number in numbers]


async def scan(log, partition, offsets, stream="commands"):
    return [record async for records in log.scan(stream, partition, offsets) for record in records]


async def receive(subscription, count):
    received = []
    async with asyncio.timeout(30):
        while len(received) < count:
            for partition, records in (await subscription.poll()).items():
                received += [(partition, record.value) for record in records]
    return received


async def test_records_come_back_as_appended_with_the_time_of_the_log(log):
    before = time.time() * 1000 - 1
    message = Message(b"\xff\x00value", "ключ".encode(), (("binary", b"\xfe"),))
    assert await log.append("commands", 1, numbered(0, 1)) == 0
    assert await log.append("commands", 1, [message]) == 2
    assert await log.bounds("commands", range(3)) == {0: range(0), 1: range(3), 2: range(0)}
    assert await log.bounds("decisions", [1]) == {1: range(0)}
    assert [record.value for record in await scan(log, 1, range(1, 2))] == [b"1"]
    (record,) = await scan(log, 1, range(2, 3))
    assert (record.offset, record.value, record.key, tuple(record.headers)) == (2, *message)
    assert before <= record.timestamp <= time.time() * 1000


async def test_concurrent_batches_never_interleave(log, settings):
    async with open_log(settings) as other:
        batches = [(source, numbered(*range(n * 50, n * 50 + 50))) for n, source in enumerate([log, other] * 4)]
        firsts = await asyncio.gather(*(source.append("commands", 0, batch) for source, batch in batches))
    stored = [record.value for record in await scan(log, 0, range(400))]
    for first, (_, batch) in zip(firsts, batches, strict=True):
        assert stored[first : first + 50] == [message.value for message in batch]


async def test_the_largest_batches_fit(log):
    messages = [Message(b"x" * 800, b"k" * 100, (("attemptlog-expected-offset", b"1" * 12),))] * 2000
    messages += [Message(b"y" * limits.COMMAND_BYTES)] * 2
    for batch in in_batches(messages):
        await log.append("commands", 0, batch)
    assert [record.value for record in await scan(log, 0, range(2002))] == [message.value for message in messages]


@pytest.mark.parametrize("group", [None, "writer"])
async def test_a_subscription_delivers_from_where_it_is_sought(log, group):
    await log.append("commands", 0, numbered(0, 1, 2))
    await log.append("commands", 2, [Message(b"20", headers=(("not-utf-8", b"\xff"),))])
    async with log.subscribe("commands", group) as subscription:
        assert await subscription.poll() == Assignment(frozenset({0, 1, 2}))
        subscription.seek(0, 1)
        assert await receive(subscription, 2) == [(0, b"1"), (0, b"2")]
        subscription.pause(0)
        await log.append("commands", 0, numbered(3))
        subscription.seek(2, 0)
        assert await receive(subscription, 1) == [(2, b"20")]
        subscription.resume(0)
        assert await receive(subscription, 1) == [(0, b"3")]
        subscription.seek(0, 2)
        assert await receive(subscription, 2) == [(0, b"2"), (0, b"3")]


async def test_a_group_gives_each_partition_to_one_member_and_hands_over(log, settings):
    shares = {}

    async def member(name):
        async with open_log(settings) as own, own.subscribe("commands", "writer") as subscription:
            while True:
                shares[name] = (await subscription.poll()).partitions

    async def shared_out(*names):
        async with asyncio.timeout(30):
            while set(shares) < set(names) or sorted(p for name in names for p in shares[name]) != [0, 1, 2]:
                await asyncio.sleep(0.05)

    first = asyncio.create_task(member("first"))
    await shared_out("first")
    second = asyncio.create_task(member("second"))
    await shared_out("first", "second")
    assert set(await log.owners("writer")) == {0, 1, 2}
    first.cancel()
    await shared_out("second")
    second.cancel()
    await asyncio.wait([first, second])
    assert await log.owners("writer") == {}


@pytest.mark.parametrize("group", [None, "writer"])
async def test_trimmed_records_are_reported_and_never_skipped(log, group):
    await log.append("commands", 0, numbered(0, 1, 2))
    await log.trim("commands", 0, 2)
    assert (await log.bounds("commands", [0]))[0] == range(2, 3)
    with pytest.raises(MissingRecords, match="commands partition 0 at offset 1"):
        await scan(log, 0, range(1, 3))
    async with log.subscribe("commands", group) as subscription:
        await subscription.poll()
        subscription.seek(0, 0)
        with pytest.raises(MissingRecords, match="commands partition 0 at offset 0"):
            await receive(subscription, 1)


async def test_creating_it_again_changes_nothing(log, settings):
    await log.append("decisions", 0, numbered(7))
    await create_log(settings)
    async with open_log(settings, verify=True) as again:
        assert (again.stream_id, again.partitions) == (log.stream_id, 3)
        assert [record.value for record in await scan(again, 0, range(1), "decisions")] == [b"7"]


async def test_a_checkpoint_that_expires_while_it_is_verified_is_no_loss(log):
    await log.append("decisions", 0, numbered(0, 1, 2))
    checkpoint, held = Checkpoint(0, 1, "hash", 0, 0), await held_offsets(log, 0)
    await log.trim("decisions", 0, 1)
    await verify_checkpoint(log, checkpoint, held)
    await log.trim("decisions", 0, 2)
    with pytest.raises(MissingRecords):
        await verify_checkpoint(log, checkpoint, held)
