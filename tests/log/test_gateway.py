"""The gateway keeps each partition's troubles, and each client's, from the others."""

import asyncio
import itertools
import time
from contextlib import asynccontextmanager

import pytest

from attemptlog import Task, commands
from attemptlog.base.aio import cancel
from attemptlog.base.errors import Unavailable
from attemptlog.log import gateway as gateway_module
from attemptlog.log import open_log
from attemptlog.log.gateway import Gateway, message_for
from attemptlog.log.interface import Message
from attemptlog.log.placement import partition_of
from attemptlog.state.store import DiskStore
from attemptlog.writer.partition import PartitionWriter


@pytest.fixture
async def log(new_stack):
    async with open_log(new_stack("embedded", partitions=2).settings) as log:
        yield log


def registering(partition, count=1):
    tasks = (Task("etl", "today", f"t{number}") for number in itertools.count())
    at_home = (task for task in tasks if partition_of(task.key, 2) == partition)
    return [message_for(commands.Register(task=task)) for task in itertools.islice(at_home, count)]


async def until(holds):
    async with asyncio.timeout(60):
        while not holds():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def serving(log, folder, timeout=60, max_pending=100):
    """A gateway, and a writer for partition 1 alone."""

    async def write():
        writer = PartitionWriter(log, 1, DiskStore(folder / "1.db"))
        await writer.recover()
        async with log.subscribe("commands") as subscription:
            await subscription.poll()
            subscription.seek(1, 0)
            while True:
                await writer.write((await subscription.poll())[1])

    gateway = await Gateway.open(log, timeout, max_pending, outlive_damage=True)
    tasks = [asyncio.create_task(gateway.run()), asyncio.create_task(write())]
    try:
        yield gateway
    finally:
        await cancel(tasks)
        await asyncio.gather(*tasks, return_exceptions=True)


def outages_since(gateway, then):
    elapsed = time.monotonic() - then
    return [partition for partition, seconds in gateway.answering_for().items() if seconds < elapsed]


async def test_an_unanswered_command_is_an_outage_of_its_partition_alone(log, tmp_path):
    async with serving(log, tmp_path, timeout=0.1) as gateway:
        then = time.monotonic()
        with pytest.raises(Unavailable, match="too many commands"):
            await gateway.decide_all(registering(1, 101))
        assert outages_since(gateway, then) == []
        with pytest.raises(Unavailable, match="no decision"):
            await gateway.decide_all(registering(0))
        assert outages_since(gateway, then) == [0]


@pytest.mark.parametrize("limit", ["commands", "bytes"])
async def test_a_silent_partition_cannot_take_the_room_of_the_others(log, tmp_path, monkeypatch, limit):
    if limit == "bytes":
        monkeypatch.setattr(gateway_module, "_MAX_PENDING_BYTES", 100)
    async with serving(log, tmp_path) as gateway:
        then = time.monotonic()
        waiting = asyncio.create_task(gateway.decide_all(registering(0, 100 if limit == "commands" else 10)))
        await until(lambda: gateway.pending)
        assert (await gateway.decide_all(registering(1)))[0].accepted
        with pytest.raises(Unavailable, match="too many commands"):
            await gateway.decide_all(registering(0))
        assert outages_since(gateway, then) == [0]
        await cancel([waiting])
        assert gateway.pending == 0


@pytest.mark.parametrize("when", ["before the start", "while running"])
async def test_a_broken_partition_is_refused_and_the_others_go_on(log, tmp_path, when):
    if when == "before the start":
        await log.append("decisions", 0, [Message(b"junk")])
    async with serving(log, tmp_path) as gateway:
        if when == "while running":
            waiting = asyncio.create_task(gateway.decide_all(registering(0)))
            await log.append("decisions", 0, [Message(b"junk")])
            with pytest.raises(Unavailable, match=r"not a decision.*the outcome is unknown"):
                await waiting
        await until(lambda: gateway.unreadable)
        with pytest.raises(Unavailable, match=r"partition 0 takes no commands .*not a decision.*nothing was sent"):
            await gateway.decide_all(registering(0))
        assert (await gateway.decide_all(registering(1)))[0].accepted
        assert {partition: head.sequence for partition, head in (await gateway.reachable_heads()).items()} == {1: 1}
        assert gateway.answering_for()[0] == 0

        await log.trim("decisions", 0, 1)
        await until(lambda: not gateway.unreadable)
        assert set(await gateway.reachable_heads()) == {0, 1}


async def test_nothing_is_published_once_the_follower_has_died(log, tmp_path):
    async with serving(log, tmp_path) as gateway:
        waiting = asyncio.create_task(gateway.decide_all(registering(0)))
        gateway.listeners.append(lambda decisions: 1 / 0)
        await gateway.decide_all(registering(1))
        with pytest.raises(Unavailable, match=r"division by zero.*the outcome is unknown"):
            await waiting
        before = await log.bounds("commands", [0, 1])
        with pytest.raises(Unavailable, match=r"division by zero.*nothing was sent"):
            await gateway.decide_all(registering(1))
        assert await log.bounds("commands", [0, 1]) == before


async def test_a_failure_in_sending_ends_the_gateway_aloud(log, monkeypatch):
    gateway = await Gateway.open(log, 60)
    running = asyncio.create_task(gateway.run())
    monkeypatch.setattr(log, "append", None)
    with pytest.raises(Unavailable, match="not callable"):
        await gateway.decide_all(registering(0))
    with pytest.raises(TypeError):
        await running
