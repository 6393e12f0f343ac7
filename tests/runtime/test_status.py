"""Whatever stalls a partition shows in its status, and a healthy one shows nothing."""

import asyncio
import json

import pytest

from attemptlog.log import open_log
from attemptlog.log.interface import Message
from attemptlog.runtime.services import running
from attemptlog.tables import stalls
from attemptlog.tables.database import open_database
from attemptlog.tables.status import StatusReader
from tests.runtime.support import eventually, soon


@pytest.fixture
def settings(new_stack, adapter):
    return new_stack(adapter, partitions=2).settings


@pytest.fixture
async def log(settings):
    async with open_log(settings) as log:
        yield log


@pytest.fixture
async def causes_become(settings, log):
    async def causes():
        return [[stall.cause for stall in it.stalls] for it in (await reader.read()).partitions]

    async with open_database(settings) as engine:
        reader = StatusReader(log, engine)
        yield lambda *wanted: soon(causes, lambda found: found == list(wanted))


async def test_members_that_are_absent_or_do_nothing(settings, log, causes_become, monkeypatch):
    for role, terms in stalls._TERMS.items():
        monkeypatch.setitem(stalls._TERMS, role, terms._replace(patience=0))
    await causes_become(["no_writer", "no_projector"], ["no_writer", "no_projector"])
    async with log.subscribe("decisions", "projector") as idle_projector:
        await idle_projector.poll()
        async with log.subscribe("commands", "writer") as idle_writer:
            await idle_writer.poll()
            await causes_become([], [])
            await log.append("commands", 1, [Message(b"{}")])
            await causes_become([], ["writer_stuck"])
        async with running(settings, ["writer"], None):
            await causes_become([], ["projector_stuck"])
    async with running(settings, ["writer", "projector"], None):
        await causes_become([], [])


@pytest.mark.slow
def test_the_command_names_a_damaged_partition_and_exits_with_1(new_stack):
    stack = new_stack("embedded", partitions=2)

    async def damage():
        async with open_log(stack.settings) as log:
            await log.append("decisions", 1, [Message(b"junk")])

    asyncio.run(damage())
    stack.serve("writer", "projector", "api")

    def stalled():
        return [[stall["cause"] for stall in it["stalls"]] for it in stack.http.get("/v1/status").json()["partitions"]]

    eventually(stalled, lambda it: it == [[], ["unreadable", "writer_halted", "projector_halted"]])
    result = stack.cli("status", "-o", "json")
    assert (result.returncode, [it["writer_lag"] for it in json.loads(result.stdout)]) == (1, [0, None])
    assert "partition 1: its writer has halted it: decisions partition 1, offset 0" in result.stderr
    metrics = stack.http.get("/metrics").text
    assert 'attemptlog_partition_stalled{cause="writer_halted",partition="1"} 1' in metrics
    assert "attemptlog_log_up 1" in metrics
