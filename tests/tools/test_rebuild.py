"""`rebuild` on both adapters: equal tables, traffic, interruption, expiry and refusals."""

import asyncio
import json
import secrets
import uuid
from dataclasses import asdict

import pytest
from sqlalchemy import inspect

from attemptlog import Task
from attemptlog.base.errors import AttemptlogError, MissingRecords
from attemptlog.tables.database import open_database
from attemptlog.tools.rebuild.exclusion import sole_rebuilder
from attemptlog.tools.rebuild.run import rebuild
from attemptlog_events.chain import ChainBroken
from attemptlog_projections.staging import Staging
from attemptlog_projections.tables import TABLES
from tests.support.commands import command, launch, retried_then_cleared, running
from tests.support.history import contents, execute
from tests.tools.audit.streams import Stream, edited, task_in

pytestmark = pytest.mark.slow

TASK, OTHER = task_in(0), task_in(1)
XCOM = command("put-value", OTHER, try_number=1, kind="xcom", key="rows", value={"count": 3})
HISTORY = [*retried_then_cleared(TASK), *running(OTHER), XCOM]


@pytest.fixture
async def stream(new_stack, adapter):
    return await Stream(new_stack(adapter, partitions=2)).run(HISTORY)


@pytest.fixture
async def postgres_stream(new_stack):
    return await Stream(new_stack("kafka", partitions=2)).run(HISTORY)


async def layout(stack):
    def describe(connection):
        found = inspect(connection)
        parts = (found.get_pk_constraint, found.get_unique_constraints, found.get_check_constraints, found.get_indexes)
        return {
            table: [sorted(item["name"] for item in _listed(part(table))) for part in parts]
            for table in found.get_table_names()
        }

    async with open_database(stack.settings) as engine, engine.connect() as connection:
        return await connection.run_sync(describe)


def _listed(found):
    return found if isinstance(found, list) else [found]


@pytest.mark.parametrize(
    "also",
    [[], ["executor_presence", "workload_mailbox", "attemptlog_version", "attemptlog_stream"]],
    ids=["projected", "all"],
)
async def test_dropped_tables_are_rebuilt_equal_to_the_originals(stream, also):
    stack = stream.stack
    await stream.run([command("acquire", OTHER, lock="db", limit=1, attempt_id=str(uuid.uuid4()), dispatch=1)])
    gone = task_in(0, "gone")
    await stream.run([command("register", gone), command("mark", gone, state="skipped"), command("forget", gone)])
    before = await contents(stack), await layout(stack)
    assert all(before[0].values())
    await execute(stack, *(f"DROP TABLE {name}" for name in [*TABLES.metadata.tables, *also]))
    result = stack.cli("rebuild", "-o", "json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == {"tasks": 2, "archived_attempts": 2, "from_snapshots": [], "decisions_kept": 0}
    assert (await contents(stack), await layout(stack)) == before


async def test_altered_tables_are_mended(stream):
    await stream.sql("UPDATE task_instance SET max_tries = 99")
    await stream.sql("DELETE FROM task_instance_history WHERE try_number = 1")
    assert not (await stream.audit()).ok
    await rebuild(stream.settings)
    assert (await stream.audit()).findings == []


async def test_reads_and_writes_go_on_and_never_see_time_go_back(stream):
    stack = stream.stack
    stack.serve("writer", "projector", "api")
    busy = Task("etl", "busy", "load")
    stack.send_all(running(busy))
    stack.wait_for(busy, "running")
    stopping, seen = False, []

    def write():
        number = 1
        while not stopping:
            number += 1
            assert {it.outcome for it in stack.send_all([command("orphan", busy), *launch(busy, number)])} == {
                "applied"
            }
        return number

    def read():
        while not stopping:
            tries = stack.http.get("/v1/tries", params=asdict(busy) | {"fresh": False}).raise_for_status().json()
            assert [it["try_number"] for it in tries["tries"]] == list(range(1, len(tries["tries"]) + 1))
            seen.append(len(tries["tries"]))

    traffic = asyncio.gather(asyncio.to_thread(write), asyncio.to_thread(read))
    try:
        for _ in range(3):
            await rebuild(stream.settings)
    finally:
        stopping = True
        last, _ = await traffic
    assert seen == sorted(seen) and seen[0] < seen[-1]
    stack.wait_for(busy, "running", try_number=last)
    assert (await stream.audit()).findings == []


@pytest.mark.parametrize("step", ["prepare", "swap"])
async def test_an_interrupted_rebuild_changes_nothing_and_the_next_one_clears_up(stream, monkeypatch, step):
    await stream.sql("UPDATE task_instance SET max_tries = 99")
    before = await contents(stream.stack), await layout(stream.stack)
    real = getattr(Staging, step)

    async def interrupted(staging):
        await real(staging)
        raise asyncio.CancelledError

    with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
        patch.setattr(Staging, step, interrupted)
        await rebuild(stream.settings)
    assert await contents(stream.stack) == before[0]
    await rebuild(stream.settings)
    assert ((await stream.audit()).findings, await layout(stream.stack)) == ([], before[1])


async def test_a_second_rebuild_is_refused(stream):
    async with open_database(stream.settings) as engine, sole_rebuilder(engine):
        result = await asyncio.to_thread(stream.stack.cli, "rebuild")
    assert (result.returncode, "another rebuild" in result.stderr) == (1, True)


async def test_after_expiry_it_starts_from_a_snapshot_and_keeps_the_older_decisions(stream):
    await stream.run([command("clear", OTHER)], snapshot=True)
    await stream.run([command("clear", TASK)])
    before = await contents(stream.stack)
    await stream.trim("decisions", 0, 5)
    await stream.trim("decisions", 1, 2)
    with pytest.raises(AttemptlogError, match="ATTEMPTLOG_ALLOW_EXPIRY"):
        await rebuild(stream.settings)
    expiring = stream.settings.model_copy(update={"allow_expiry": True})
    rebuilt = await rebuild(expiring)
    assert (rebuilt.from_snapshots, rebuilt.decisions_kept) == ([0, 1], len(before["task_decision"]) - 1)
    assert await contents(stream.stack) == before

    await stream.trim("decisions", 0, len(retried_then_cleared(TASK)) + 1)
    with pytest.raises(MissingRecords):
        await rebuild(expiring)
    assert await contents(stream.stack) == before


async def test_tables_that_know_more_than_the_log_are_replaced_only_by_force(stream):
    before = await contents(stream.stack)
    await stream.rewrite(lambda values: values[:4])
    with pytest.raises(AttemptlogError, match="--force"):
        await rebuild(stream.settings)
    assert await contents(stream.stack) == before
    assert (await rebuild(stream.settings, force=True)).archived_attempts == 0


async def test_a_broken_chain_leaves_the_tables_alone(stream):
    before = await contents(stream.stack)
    await stream.rewrite(lambda values: edited(values, 1, b"applied", b"unchanged"))
    with pytest.raises(ChainBroken):
        await rebuild(stream.settings)
    assert await contents(stream.stack) == before


async def test_grants_survive_and_a_view_is_named_before_any_work(postgres_stream):
    stack, role = postgres_stream.stack, f"reader_{secrets.token_hex(4)}"
    await execute(stack, f"CREATE ROLE {role}", f"GRANT SELECT ON task_instance TO {role}")
    await execute(stack, "CREATE VIEW failures AS SELECT * FROM task_instance WHERE state = 'failed'")
    with pytest.raises(AttemptlogError, match="depend on them: view failures;"):
        await rebuild(stack.settings)
    await execute(stack, "DROP VIEW failures")
    await rebuild(stack.settings)
    may = (f"has_table_privilege('{role}', '{table}', 'SELECT')" for table in ("task_instance", "task_value"))
    assert await execute(stack, f"SELECT {', '.join(may)}") == [(True, False)]


async def test_the_swap_waits_for_a_long_reader_without_shutting_others_out(postgres_stream):
    stream, waiting = postgres_stream, asyncio.Event()
    async with open_database(stream.settings) as engine, engine.connect() as reader:
        await reader.exec_driver_sql("SELECT * FROM task_instance")
        rebuilding = asyncio.create_task(rebuild(stream.settings, say=lambda text: waiting.set()))
        await waiting.wait()
        await stream.run([command("clear", TASK)])
        assert (len((await contents(stream.stack))["task_instance_history"]), rebuilding.done()) == (3, False)
    assert (await rebuilding).archived_attempts == 3
    assert (await stream.audit()).findings == []
