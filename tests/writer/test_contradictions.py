"""Topics that are no longer what the writer decided from, and a disk that stays full, in a running service."""

import asyncio
import json
import sqlite3
from contextlib import asynccontextmanager, closing
from dataclasses import replace

import httpx
import pytest
from aiokafka.admin import NewTopic
from aiokafka.errors import TopicAlreadyExistsError
from prometheus_client import REGISTRY

from attemptlog.api.probes import probes_app
from attemptlog.base import halts
from attemptlog.base.aio import cancel
from attemptlog.base.errors import MissingRecords
from attemptlog.log import open_log
from attemptlog.log.interface import Message
from attemptlog.log.kafka.connection import admin_client, topic_name
from attemptlog.log.placement import partition_of
from attemptlog.state.cache_file import CacheFile
from attemptlog.writer import partition as partition_module
from attemptlog.writer.continuity import Contradiction
from attemptlog.writer.service import WriterService
from tests.support.commands import command, running
from tests.writer.publishing import decide, publish

embedded = pytest.mark.parametrize("adapter", ["embedded"])


def empty(path, stream):
    """As if partition 0 of the topic had been created again."""
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("DELETE FROM record WHERE stream=? AND part=0", (stream,))
        connection.execute("UPDATE bounds SET start=0, stop=0 WHERE stream=? AND part=0", (stream,))


async def until(condition):
    async with asyncio.timeout(90):
        while not (await found if asyncio.iscoroutine(found := condition()) else found):
            await asyncio.sleep(0.02)


@asynccontextmanager
async def serving(settings):
    async with open_log(settings) as log:
        service = WriterService(log, settings)
        run = asyncio.create_task(service.run())
        try:
            await until(lambda: service.problem() is None or run.done())
            yield service, log
        finally:
            await cancel([run])
            assert run.cancelled(), run.exception()


async def register(log, partition, task, **policy):
    names = (replace(task, task_id=f"t{number}") for number in range(99))
    task = next(it for it in names if partition_of(it.key, log.partitions) == partition)
    await log.append("commands", partition, [Message(json.dumps(command("register", task, **policy)).encode())])


async def has_decided(log, *counts):
    return [held.stop for held in (await log.bounds("decisions", range(len(counts)))).values()] == list(counts)


def halted_metric(partition):
    return REGISTRY.get_sample_value("attemptlog_partition_halted", {"service": "writer", "partition": str(partition)})


@embedded
@pytest.mark.parametrize("knows_from", ["memory", "chain", "file", "snapshot"])
async def test_a_new_commands_topic_is_noticed_even_with_the_same_commands(log, start_writer, task, knows_from):
    writer = await start_writer("disk")
    await decide(writer, log, *running(task))
    if knows_from == "snapshot":
        await writer.snapshot(keep=2)
    if knows_from in ("file", "snapshot"):
        writer.close()
        await log.trim("decisions", 0, 4)
    restart = writer.recover if knows_from == "memory" else lambda: start_writer(knows_from == "file" and "disk")
    empty(log._path, "commands")
    with pytest.raises(MissingRecords, match="commands partition 0"):
        await restart()
    await asyncio.sleep(0.002)
    await publish(log, running(task) * 2)
    with pytest.raises(Contradiction, match="commands partition 0, offset 3"):
        await restart()


@embedded
async def test_a_writer_that_slept_while_its_commands_were_replaced_decides_nothing(log, start_writer, task):
    writer = await start_writer()
    await decide(writer, log, *running(task))
    empty(log._path, "commands")
    await asyncio.sleep(1.01)
    with pytest.raises(Contradiction):
        await decide(writer, log, *[command("clear", task)] * 6)
    assert await has_decided(log, 4)


@embedded
async def test_lost_decisions_are_not_forgotten_by_rebuilding(log, start_writer, task):
    writer, stopped = await start_writer(), await start_writer("disk")
    await decide(writer, log, *running(task))
    await stopped.recover()
    stopped.close()
    empty(log._path, "decisions")
    for restart in (writer.recover, writer.recover, lambda: start_writer("disk")):
        with pytest.raises(MissingRecords, match="decisions partition 0"):
            await restart()


@embedded
async def test_another_stream_s_decisions_and_snapshots_are_refused(log, start_writer, task):
    writer = await start_writer()
    await decide(writer, log, *running(task))
    await writer.snapshot(keep=2)
    log.stream_id = "another"
    with pytest.raises(Contradiction, match="belongs to stream"):
        await start_writer()
    await log.trim("decisions", 0, 4)
    with pytest.raises(MissingRecords):
        await start_writer()


async def test_a_contradiction_halts_its_own_partition_only(new_stack, task):
    async with serving(new_stack("embedded", partitions=2).settings) as (service, log):
        await log.append("decisions", 0, [Message(b"{}")])
        await register(log, 0, task)
        await until(lambda: halts.of("writer"))
        await register(log, 1, task)
        await until(lambda: has_decided(log, 2, 1))

        async def problems():
            return list(filter(None, [service.problem()]))

        async with httpx.AsyncClient(transport=httpx.ASGITransport(probes_app(problems))) as client:
            ready = await client.get("http://writer/readyz")
        assert (ready.status_code, ready.json()["halted"]) == (200, [f"writer: partition 0: {halts.of('writer')[0]}"])
        assert "decisions partition 0, offset 0" in halts.of("writer")[0]
        assert halted_metric(0) == 1 and not halted_metric(1)

        empty(log._path, "decisions")
        await until(lambda: has_decided(log, 1, 1))
        assert (halts.of("writer"), halted_metric(0)) == ({}, 0)


async def test_a_full_disk_is_visible_and_waited_out(new_stack, task, monkeypatch):
    def on_a_full_disk(file, connect=CacheFile.connect):
        connection = connect(file)
        connection.execute("PRAGMA max_page_count = 20")
        return connection

    def failing():
        return REGISTRY.get_sample_value("attemptlog_writer_disk_failing", {"partition": "0"})

    monkeypatch.setattr(partition_module, "_COMMIT_AFTER_BYTES", 1)
    monkeypatch.setattr(CacheFile, "connect", on_a_full_disk)
    async with serving(new_stack("embedded", partitions=1).settings) as (service, log):
        await register(log, 0, task, run={"argv": ["x" * 60_000]})
        await until(failing)
        await register(log, 0, task)
        await asyncio.sleep(0.3)
        assert "disk is full" in service.problem() and await has_decided(log, 1)
        monkeypatch.undo()
        await until(lambda: has_decided(log, 2))
        assert (service.problem(), failing()) == (None, 0)


@pytest.mark.slow
async def test_kafka_s_commands_topic_is_created_again_under_a_running_writer(new_stack, task):
    settings = new_stack(partitions=1).settings
    name = topic_name(settings, "commands")
    async with serving(settings) as (_, log), admin_client(settings, "a new topic") as admin:
        await publish(log, running(task))
        await until(lambda: has_decided(log, 4))
        await admin.delete_topics([name])
        # Long enough for the group to find the topic gone.
        await asyncio.sleep(2)

        async def is_created():
            [(_, code, *_)] = (await admin.create_topics([NewTopic(name, 1, 1)])).topic_errors
            return code != TopicAlreadyExistsError.errno

        await until(is_created)
        await until(lambda: halts.of("writer"))
        async with open_log(settings) as publisher:
            await publish(publisher, running(task) * 3)
        await until(lambda: "not the one that was decided" in halts.of("writer").get(0, ""))
        assert await has_decided(log, 4)
