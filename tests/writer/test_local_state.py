"""The writer's file is a cache, and is never trusted over the chain."""

import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import replace

import pytest

from attemptlog.base.errors import MissingRecords
from attemptlog.log import open_log
from attemptlog.state import snapshots
from attemptlog.state.cache_file import DiskFailed, StoreDamaged
from attemptlog.state.store import DiskStore
from attemptlog.writer.partition import PartitionWriter
from tests.support.commands import command, retried_then_cleared, running
from tests.writer.disks import fill_disk
from tests.writer.publishing import decide, publish

FLIP = """UPDATE task SET state = CAST(replace(state, '"try_number":3', '"try_number":7') AS BLOB)"""
UNSEAL = "DROP TABLE summary; DROP TABLE seal; DROP TABLE slot"


@pytest.fixture
def adapter():
    return "embedded"


@pytest.fixture
async def disk(log, start_writer, task, tmp_path):
    """The file of a writer that has stopped with the task at try 3."""
    with closing(await start_writer("disk")) as writer:
        await decide(writer, log, *retried_then_cleared(task))
    return tmp_path / "disk.db"


def alter(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


async def next_try(writer, log, task):
    return (await decide(writer, log, command("clear", task)))[0].live.try_number


async def expire_everything(log):
    for stream in ("commands", "decisions"):
        await log.trim(stream, 0, (await log.bounds(stream, [0]))[0].stop)


@pytest.mark.parametrize("then", ["close", "write"])
async def test_nothing_is_decided_or_saved_after_a_full_disk(log, start_writer, task, disk, then):
    writer = await start_writer("disk")
    await decide(writer, log, command("clear", task), command("register", task, run={"argv": ["x" * 50_000]}))
    fill_disk(writer._store)
    with pytest.raises(DiskFailed):
        await writer.snapshot(keep=2)
    if then == "close":
        writer.close()
        writer = await start_writer("disk")
    else:
        with pytest.raises(DiskFailed):
            await decide(writer, log, command("schedule", task))
        await writer.recover()
    assert (await decide(writer, log, command("schedule", task)))[0].live.try_number == 4


@pytest.mark.parametrize("damage", [FLIP, "DELETE FROM task"])
async def test_damage_reaches_neither_a_decision_nor_a_snapshot(log, start_writer, task, disk, damage):
    alter(disk, damage)
    with closing(await start_writer("disk")) as writer, pytest.raises(StoreDamaged):
        await writer.snapshot(keep=2)
    assert [found async for found in snapshots.manifests(log, 0)] == []
    writer, records = await start_writer("disk"), await publish(log, [command("clear", task)])
    with pytest.raises(StoreDamaged):
        await writer.write(records)
    await writer.recover()
    assert [it.live.try_number for it in await writer.write(records)] == [4]


@pytest.mark.parametrize("same_id", [False, True])
async def test_a_file_from_another_stream_or_history_is_replaced(log, start_writer, task, disk, new_stack, same_id):
    async with open_log(new_stack("embedded", partitions=1).settings) as other:
        if same_id:
            other.stream_id = log.stream_id
        with closing(PartitionWriter(other, 0, DiskStore(disk.with_name("other.db")))) as writer:
            await writer.recover()
            await decide(writer, other, *running(replace(task, task_id="other")))
    shutil.copy(disk.with_name("other.db"), disk)
    assert await next_try(await start_writer("disk"), log, task) == 4


async def test_a_file_without_seals_is_restored_from_the_log(log, start_writer, task, disk):
    alter(disk, f"{UNSEAL}; {FLIP}")
    assert await next_try(await start_writer("disk"), log, task) == 4


async def test_a_file_without_seals_is_kept_if_nothing_else_has_the_expired_decisions(log, start_writer, task, disk):
    alter(disk, UNSEAL)
    await expire_everything(log)
    writer = await start_writer("disk")
    assert writer.snapshot_is_due(every=10_000)
    assert await next_try(writer, log, task) == 4


async def test_a_damaged_file_that_nothing_can_replace_stays_where_it_is(log, start_writer, task, disk):
    alter(disk, FLIP)
    await expire_everything(log)
    writer = await start_writer("disk")
    with pytest.raises(StoreDamaged):
        await next_try(writer, log, task)
    with pytest.raises(MissingRecords, match="decisions partition 0"):
        await writer.recover()
    assert task.key.encode() in disk.read_bytes()


@pytest.mark.parametrize("has_snapshot", [False, True])
async def test_a_restart_does_not_put_off_the_hourly_snapshot(log, start_writer, task, disk, has_snapshot, monkeypatch):
    writer = await start_writer()
    if has_snapshot:
        await writer.snapshot(keep=2)
    await next_try(writer, log, task)
    assert not (await start_writer()).snapshot_is_due(every=10_000)
    later = time.time() + 3700
    monkeypatch.setattr(time, "time", lambda: later)
    writer = await start_writer()
    assert writer.snapshot_is_due(every=10_000)
    await writer.snapshot(keep=2)
    assert not writer.snapshot_is_due(every=10_000)
