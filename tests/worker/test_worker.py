"""`submit` and `worker`."""

import signal
from dataclasses import replace

import psutil
import pytest

from attemptlog.base.tokens import Tokens
from attemptlog.worker import airflow_task
from tests.support.commands import command
from tests.worker.support import decisions, eventually, submit, whole_log

pytestmark = pytest.mark.slow


def airflow(python, dag_file):
    return {"airflow": {"python": python, "dag_file": dag_file}}


def test_a_submitted_task_gets_its_identity_and_nothing_else_of_ours(stack, task, script, spawn):
    task, job = replace(task, run_id=f"{task.run_id}/é '\"", map_index=3), script("env | grep ^ATTEMPTLOG_")
    token = Tokens.from_settings(stack.settings).mint("worker", "worker", 600)
    spawn(stack, "worker", "--allow", job, env={"ATTEMPTLOG_TOKEN": token, "ATTEMPTLOG_KAFKA_PASSWORD": "secret"})
    assert stack.cli("submit", task.key.removesuffix("/3"), "--map-index", "3", "--", job).returncode == 0
    row = stack.wait_for(task, "success")
    names = ("attempt_id", "dag_id", "run_id", "task_id", "map_index", "try_number", "dispatch")
    variables = dict(line.split("=", 1) for line in whole_log(stack, task, 1).splitlines())
    assert variables.pop("ATTEMPTLOG_RESULT_FILE").endswith("/result.json")
    assert variables == {f"ATTEMPTLOG_{name.upper()}": str(row[name]) for name in (*names, "fencing_token")}
    its_own = [it for it in decisions(stack, task) if it["type"] not in ("register", "schedule")]
    assert {(it["type"], it["actor"]) for it in its_own} >= {(it, "worker") for it in ("queue", "start", "finish")}


def test_tasks_that_are_not_admitted_are_neither_run_nor_in_the_way(stack, task, script, start_worker, tmp_path):
    # They name this test's folder, so that the database's search cannot leave them out.
    others = [replace(task, map_index=index) for index in range(210)]
    stack.send_all([command("register", it, run={"argv": ["touch", f"{tmp_path}/ran"]}) for it in others])
    stack.send_all([command("schedule", it) for it in others])
    try:
        submit(stack, task, [script("true")])
        start_worker(stack)
        stack.wait_for(task, "success")
        assert stack.wait_for(others[0])["state"] == "scheduled"
        assert not (tmp_path / "ran").exists()
    finally:
        stack.send_all([command("mark", it, state="removed") for it in others])


def test_two_workers_run_each_task_once_and_keep_to_their_concurrency(
    embedded_stack, task, script, start_worker, tmp_path
):
    tasks = [replace(task, map_index=index) for index in range(7)]
    job = script(f"echo $ATTEMPTLOG_MAP_INDEX >> {tmp_path}/runs; until test -e {tmp_path}/end; do sleep 0.05; done")
    (runs := tmp_path / "runs").touch()
    for each in tasks:
        submit(embedded_stack, each, [job])
    for each in tasks:
        embedded_stack.wait_for(each, "scheduled")
    for _ in range(2):
        start_worker(embedded_stack, concurrency=2)
    eventually(lambda: len(runs.read_text().split()) >= 4)
    assert sorted(embedded_stack.tries(it)[0]["state"] for it in tasks) == ["running"] * 4 + ["scheduled"] * 3
    (tmp_path / "end").touch()
    for each in tasks:
        embedded_stack.wait_for(each, "success")
    assert sorted(runs.read_text().split()) == list("0123456")


def test_a_program_that_is_missing_fails_its_task_by_name(embedded_stack, task, start_worker, tmp_path):
    start_worker(embedded_stack)
    submit(embedded_stack, task, [f"{tmp_path}/absent"])
    assert "absent': No such file" in embedded_stack.wait_for(task, "failed")["error"]


def test_a_stopped_worker_stops_its_tasks_and_leaves_them_their_retries(embedded_stack, task, witness, own_jobs, spawn):
    worker = spawn(embedded_stack, "worker", "--allow", own_jobs, "--grace", "600", "--drain", "0")
    submit(embedded_stack, task, witness.argv(), retries=1)
    witness.wait_for_tree()
    worker.send_signal(signal.SIGTERM)
    eventually(lambda: witness.events("term"))
    assert embedded_stack.tries(task)[0]["state"] == "running"
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(30) == 0
    assert not witness.is_locked()
    old, new = embedded_stack.tries(task)
    assert ("shut down" in old["error"], old["stop_evidence"], new["state"]) == (True, "executor_event", "up_for_retry")


def test_an_sdk_that_outlasts_its_attempt_is_stopped_before_the_executor_event(
    embedded_stack, task, script, start_worker, tmp_path, monkeypatch
):
    """A script stands for the hanging SDK. tests/worker/sdk has the real ones."""
    stack = embedded_stack
    monkeypatch.setattr(airflow_task, "_SDK_HEARTBEAT_SECONDS", 0)
    python = script(
        f"trap '' TERM; echo $2 $ATTEMPTLOG_EXECUTION_URL; echo $$ > {tmp_path}/pid; exec sleep 120", "python"
    )
    (pid := tmp_path / "pid").touch()
    start_worker(stack, grace=0.2)
    stack.send(command("register", task, run=airflow(python, f"{tmp_path}/dag.py")))
    hanging = int(eventually(pid.read_text))
    stack.send_all([command("start", task, try_number=1, hostname="sdk", pid=1), command("clear", task)])
    script("exit 75", "next")
    (tmp_path / "next").replace(python)

    assert "did not get to start" in stack.wait_for(task, "failed", try_number=2)["error"]
    assert not psutil.pid_exists(hanging)
    assert stack.tries(task)[0]["stop_evidence"] == "executor_event"
    assert whole_log(stack, task, 1).splitlines() == [
        f"{tmp_path}/dag.py {stack.url}/execution/",
        "[attemptlog: the worker stopped the Task SDK]",
    ]
    assert [it["type"] for it in decisions(stack, task) if it["archived"]] == ["executor-event"]
