"""A contradiction halts its own partition, visibly, and a rebuild lets it go on."""

import pytest
from prometheus_client import REGISTRY

from attemptlog.base import halts
from attemptlog.log import open_log
from attemptlog.log.interface import Message
from attemptlog.projector import service
from attemptlog.tables.status import read_status_directly
from attemptlog.tools.rebuild.run import rebuild
from tests.projector.support import decided, is_in, projecting, until
from tests.support.commands import command, running
from tests.tools.audit.streams import Stream, task_in

TASK, OTHER = task_in(0), task_in(1)
MARKS = [command("mark", task, state="success") for task in (TASK, OTHER)]


@pytest.fixture
async def stream(new_stack, adapter, monkeypatch):
    monkeypatch.setattr(service, "_HALT_CHECK_SECONDS", 0.1)
    monkeypatch.setattr(service, "_IDLE_CHECK_SECONDS", 0.2)
    return await Stream(new_stack(adapter, partitions=2)).run([*running(TASK), *running(OTHER)])


def halted():
    labels = ({"service": "projector", "partition": str(partition)} for partition in range(2))
    return [bool(REGISTRY.get_sample_value("attemptlog_partition_halted", it)) for it in labels]


async def only_the_first_halts(stream, projector, reason):
    await until(lambda: is_in(stream.stack, OTHER, "success"))
    await until(lambda: halted() == [True, False] and projector.problem() is None)
    assert any(line.startswith("projector: partition 0") and reason in line for line in halts.halted())

    async def shown():
        partitions = (await read_status_directly(stream.settings)).partitions
        return [any(stall.cause == "projector_halted" for stall in it.stalls) for it in partitions] == [True, False]

    await until(shown)


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM task_instance WHERE log_partition = 0",
        "UPDATE task_instance SET policy = '[' WHERE log_partition = 0",
    ],
    ids=["deleted", "garbled"],
)
async def test_altered_rows_halt_their_partition_until_a_rebuild(stream, damage):
    await stream.sql(damage)
    await decided(stream, *MARKS)
    async with projecting(stream.settings) as projector:
        await only_the_first_halts(stream, projector, "run `attemptlog rebuild`")
        await rebuild(stream.settings)
        await until(lambda: halted() == [False, False])
        await decided(stream, command("mark", TASK, state="failed"))
        await until(lambda: is_in(stream.stack, TASK, "failed"))
    assert (await stream.audit()).findings == []


async def test_a_broken_chain_is_projected_up_to_the_break(stream):
    await decided(stream, *MARKS)
    async with open_log(stream.settings) as log:
        await log.append("decisions", 0, [Message(b"no decision")])
    async with projecting(stream.settings) as projector:
        await only_the_first_halts(stream, projector, "the record is not a decision")
        assert await is_in(stream.stack, TASK, "success")
    assert halted() == [False, False]


async def test_decisions_that_expired_unread_halt_their_partition_until_a_rebuild(stream):
    await stream.publish(MARKS)
    await stream.decide(snapshot=True)
    await stream.trim("decisions", 0, len(running(TASK)) + 1)
    async with projecting(stream.settings) as projector:
        await only_the_first_halts(stream, projector, "records are missing")
        await rebuild(stream.settings.model_copy(update={"allow_expiry": True}))
        await until(lambda: halted() == [False, False])
        await decided(stream, command("mark", TASK, state="failed"))
        await until(lambda: is_in(stream.stack, TASK, "failed"))
