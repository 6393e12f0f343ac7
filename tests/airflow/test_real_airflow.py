"""An unmodified Airflow 3.3.2, with attemptlog on Kafka and PostgreSQL. The tests share one tour, in this order."""

import asyncio
import json
import os
import re
import uuid

import asyncpg
import httpx
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition

from attemptlog import Task
from attemptlog.airflow.records import ONE_OFFS
from attemptlog.testing import Stack
from tests.airflow.deployment import PATIENCE, Airflow, eventually
from tests.support.sdk import sdk_python

pytestmark = [pytest.mark.sdk, pytest.mark.timeout(3600)]

# 1.4.0 stands for Airflow 3.4.0.
SDK = os.environ.get("ATTEMPTLOG_TEST_SDK", "1.3.2")
DAGS = ("stubborn", "tour", "attemptlog_overlap", "misconfigured", "late")
JWT = re.compile(rb"eyJ[\w-]{10,}\.[\w-]{10,}\.")


@pytest.fixture(scope="module")
def ours(tmp_path_factory, attemptlog_kafka, attemptlog_postgres):
    with Stack(tmp_path_factory.mktemp("attemptlog"), attemptlog_kafka, attemptlog_postgres, partitions=2) as stack:
        stack.serve()
        yield stack


@pytest.fixture(scope="module")
def airflows_database(attemptlog_postgres):
    async def execute(statement):
        connection = await asyncpg.connect(attemptlog_postgres)
        await connection.execute(statement)
        await connection.close()

    name = f"airflow_{uuid.uuid4().hex}"
    asyncio.run(execute(f"CREATE DATABASE {name}"))
    yield str(httpx.URL(attemptlog_postgres).copy_with(path=f"/{name}"))
    asyncio.run(execute(f"DROP DATABASE {name} WITH (FORCE)"))


@pytest.fixture(scope="module")
def airflow(ours, airflows_database, tmp_path_factory):
    with Airflow(sdk_python(SDK), tmp_path_factory.mktemp("airflow"), airflows_database, ours) as airflow:
        airflow.serve("--queue", "default", "--queue", "special", "--grace", "3", "--concurrency", "6")
        airflow.call("POST", "variables", {"key": "count", "value": "2"})
        for dag_id in DAGS:
            airflow.trigger(dag_id, folder=str(airflow.folder))
        yield airflow


def test_a_dag_runs_as_under_any_executor(airflow, ours):
    assert airflow.outcome("tour") == "success"
    assert sorted((it["task_id"], it["state"], it["try_number"]) for it in airflow.tasks("tour")) == [
        ("choose", "success", 1),
        ("double", "success", 1),
        ("double", "success", 1),
        ("environment", "success", 1),
        ("not_taken", "skipped", 0),
        ("numbers", "success", 1),
        ("rescheduled", "success", 1),
    ]
    for theirs in airflow.tasks("tour"):
        if theirs["state"] == "success":
            place = ours.client.find_attempt(theirs["id"], 1)
            assert place.task == Task("tour", "run", theirs["task_id"], theirs["map_index"])
            ours.wait_for(place.task, "success", timeout=PATIENCE, held=False)
    policy = ours.client.task(Task("tour", "run", "numbers")).policy
    assert (policy["queue"], policy["priority"], policy["run"]["fence"]) == ("special", 7, False)
    assert airflow.log("tour", "numbers", 1).count("a line for the log") == 1


def test_the_example_finds_no_overlap(airflow):
    assert airflow.outcome("attemptlog_overlap") == "success"
    assert any(line.startswith("No overlap") for line in airflow.log("attemptlog_overlap", "write_exclusively", 2))


def test_a_bad_executor_config_fails_its_task_and_says_why(airflow):
    assert airflow.outcome("misconfigured") == "failed"
    events = airflow.call("GET", "eventLogs?dag_id=misconfigured")["event_logs"]
    assert any("fense: Extra inputs" in (it["extra"] or "") for it in events)


def test_a_deadlines_callback_runs_on_a_worker(airflow, ours):
    assert airflow.outcome("late") == "success"
    eventually(lambda: [it.state for it in ours.client.tasks(dag_id=ONE_OFFS, run_id="callbacks")] == ["success"])


def test_a_connection_is_tested_on_a_worker(airflow, ours):
    connection = {"connection_id": "folder", "conn_type": "fs", "extra": json.dumps({"path": str(airflow.folder)})}
    headers = {"Airflow-Connection-Test-Token": airflow.call("POST", "connections/enqueue-test", connection)["token"]}

    def ended():
        answer = airflow.http.get("/api/v2/connections/enqueue-test", headers=headers).json()
        return answer["state"] in ("success", "failed") and answer

    assert (answer := eventually(ended))["state"] == "success", answer
    assert len(list(ours.client.tasks(dag_id=ONE_OFFS, run_id="connection-tests"))) == 1


def test_an_adopted_task_is_cleared_without_overlap_and_the_history_says_by_whom(airflow, ours):
    task = Task("stubborn", "run", "hold")
    eventually(lambda: airflow.tasks("stubborn")[0]["state"] == "running")
    eventually(lambda: "the first try is holding" in airflow.log("stubborn", "hold", 1))
    airflow.processes["scheduler"].kill()
    airflow.env["AIRFLOW__ATTEMPTLOG__DRAIN"] = "12"
    scheduler = airflow.start_scheduler()
    scheduler.wait_until(lambda: "Adopted 1 " in scheduler.log.read_text(), PATIENCE)
    assert [(it["state"], it["try_number"]) for it in airflow.tasks("stubborn")] == [("running", 1)]

    clear = {"dry_run": False, "only_failed": False, "dag_run_id": "run", "task_ids": ["hold"], "note": "bad input"}
    airflow.call("POST", "dags/stubborn/clearTaskInstances", clear)
    assert airflow.outcome("stubborn") == "success"
    ours.wait_for(task, "success", timeout=PATIENCE, try_number=2, held=False)
    history = " ".join(ours.cli("history", str(task)).stdout.split())
    assert "Try 1 was cleared in Airflow by Anonymous" in history
    assert "bad input" in history
    assert "the first try is holding" in airflow.log("stubborn", "hold", 1)


async def test_afterwards_no_token_is_anywhere_and_the_audit_passes(airflow, ours):
    assert [airflow.outcome(it) for it in DAGS[1:]] == ["success", "success", "failed", "success"]
    records = await everything_in(ours, ours.commands_topic, ours.decisions_topic)
    assert b'"workload"' in records
    environment = (airflow.folder / "environment").read_bytes()
    assert b"ATTEMPTLOG_FENCING_TOKEN=" in environment
    logs = [it.read_bytes() for it in ours.folder.rglob("*") if it.is_file() and it.name != "env"]
    assert not JWT.search(b"\n".join([records, environment, *logs]))
    assert JWT.search(ours.token.encode())
    audit = ours.cli("audit", timeout=PATIENCE)
    assert audit.returncode == 0, audit.stdout + audit.stderr


async def everything_in(stack, *topics):
    partitions = [TopicPartition(topic, number) for topic in topics for number in range(stack.settings.partitions)]
    found = []
    async with AIOKafkaConsumer(bootstrap_servers=stack.bootstrap_servers) as consumer:
        consumer.assign(partitions)
        await consumer.seek_to_beginning()
        for partition, end in (await consumer.end_offsets(partitions)).items():
            while await consumer.position(partition) < end:
                found += (await consumer.getmany(partition, timeout_ms=1000)).get(partition, [])
    return b"\n".join(repr(it.headers).encode() + (it.key or b"") + (it.value or b"") for it in found)
