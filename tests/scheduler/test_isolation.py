"""What is wrong with some tasks, partitions or clients does not stop the scheduler for the others."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count, islice

import pytest
from confluent_kafka import Producer
from sqlalchemy import update

from attemptlog.log.placement import partition_of
from attemptlog.tables.database import open_database
from attemptlog_projections import due
from attemptlog_projections.tables import TABLES
from tests.support.commands import command, running
from tests.worker.support import eventually

RUN = {"argv": ["no-worker-admits-this"]}


def tasks_in(partition, task, name, how_many=1):
    candidates = (replace(task, task_id=name, map_index=index) for index in count())
    return list(islice((it for it in candidates if partition_of(it.key, 3) == partition), how_many))


def state_of(stack, task):
    """By the writer's word, through a command that it rejects."""
    return stack.send(command("resume", task, dispatch=99)).live.state


@pytest.mark.slow
async def test_neither_lagging_tables_nor_tasks_that_must_wait_hide_others(new_stack, task):
    stack = new_stack("embedded", decision_timeout=60)
    stack.serve("writer", "api")
    projector = stack.serve("projector")
    lagging, patient = tasks_in(0, task, "lagging", 1100), tasks_in(1, task, "patient", 1100)
    [dead], [runnable] = tasks_in(1, task, "z-dead"), tasks_in(2, task, "z-runnable")
    stack.send_all([command("register", it, run=RUN) for it in (*lagging, runnable)])
    stack.send_all([*(step for it in patient for step in running(it)), *running(dead, heartbeat_timeout=3)])
    stack.http.get("/v1/tasks", params={"fresh": True, "limit": 1}).raise_for_status()
    projector.stop()
    async with open_database(stack.settings) as engine, engine.begin() as connection:
        # As after an outage: overdue, but the API has not been back for their whole timeout.
        await connection.execute(update(TABLES.live).where(TABLES.live.c.held).values(deadline=datetime.now(UTC)))
    stack.serve("scheduler")

    eventually(lambda: state_of(stack, runnable) == "scheduled")
    said = stack.http.get("/v1/availability").json()["partitions"]
    assert not said[0]["tables_current"] and not said[2]["tables_current"]

    def is_timed_out():
        return stack.http.get("/v1/availability").json()["partitions"][1]["tables_current"] is False

    eventually(is_timed_out)
    assert [state_of(stack, it) for it in (dead, patient[0])] == ["failed", "running"]


@pytest.mark.slow
def test_a_silent_partition_and_refused_requests_delay_nothing_elsewhere(new_stack, task):
    stack = new_stack("kafka", max_pending_commands=500)
    stack.serve("writer", "projector", "api")
    [stuck], [dead], [runnable] = (tasks_in(number, task, name) for number, name in enumerate(("stuck", "dead", "run")))
    stack.send_all([command("register", stuck, run=RUN), *running(dead, heartbeat_timeout=6)])
    stack.wait_for(stuck)
    producer = Producer({"bootstrap.servers": stack.bootstrap_servers, "transactional.id": stack.settings.prefix})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(stack.commands_topic, partition=0, value="{}")
    producer.flush(60)
    try:
        stack.serve("scheduler")
        stack.send(command("register", runnable, run=RUN))
        too_many = [command("register", it) for it in tasks_in(1, task, "many", 501)]

        def is_failed():
            assert stack.http.post("/v1/commands", json=too_many).status_code == 503
            return stack.wait_for(dead)["state"] == "failed"

        eventually(is_failed, 40)
        stack.wait_for(runnable, "scheduled")
        assert stack.wait_for(stuck)["state"] is None
    finally:
        producer.abort_transaction(60)
    stack.wait_for(stuck, "scheduled")


async def test_rows_whose_clock_is_ahead_are_found_unless_they_have_finished(stack, task):
    pending, finished = replace(task, task_id="pending"), replace(task, task_id="finished")
    stack.send_all(
        [
            command("register", pending),
            *running(task),
            *running(finished),
            command("finish", finished, try_number=1, state="success"),
        ]
    )
    stack.http.get("/v1/tasks", params={"fresh": True, "limit": 1}).raise_for_status()
    an_hour_ago = datetime.now(UTC) - timedelta(hours=1)
    async with open_database(stack.settings) as engine, engine.connect() as connection:
        partitions = await due.partitions_overdue(connection, an_hour_ago, ())
        found = [
            it.row.task for number in partitions async for it in due.overdue_tasks(connection, number, an_hour_ago)
        ]
    assert {it for it in found if it.run_id == task.run_id} == {pending, task}
