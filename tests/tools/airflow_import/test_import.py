"""The import against running services."""

import json
import os
import subprocess
import sys
from collections import Counter
from dataclasses import asdict
from datetime import datetime, timedelta

import pytest

from attemptlog import Task
from attemptlog.tools.airflow_import.importer import run_import
from attemptlog.tools.airflow_import.workspace import open_workspace
from tests.support.commands import OWNER, command, launch
from tests.tools.airflow_import.support import SAMPLE, export, offline, read_csv, row

pytestmark = pytest.mark.slow

MANUAL = "manual__2026-12-01T00:00:00+00:00"
LONG_HISTORY = [row(number, "failed") for number in range(1, 301)]


def sample(task_id):
    return Task("sample_etl", MANUAL, task_id)


def task_of(item):
    return Task(item["dag_id"], item["run_id"], item["task_id"], int(item["map_index"]))


async def imported(source, settings):
    with open_workspace() as workspace:
        report = await run_import(str(source), None, settings, workspace, lambda message: None)
        return report.tasks, workspace.finding_counts()


def without_api(stack):
    """On Kafka the import then cannot see our tables, and learns everything from the writer."""
    return stack.settings.model_copy(update={"url": None}) if stack.bootstrap_servers else stack.settings


def all_tries(stack):
    """Each task's live row and archive."""
    tasks = [task_of(item) for item in read_csv(SAMPLE / "after_0138.csv")]
    answers = {task: stack.http.get("/v1/tries", params=asdict(task) | {"fresh": True}).json() for task in tasks}
    return {task: (it["task"], [old for old in it["tries"] if not old["live"]]) for task, it in answers.items()}


def right_answer():
    """What Airflow's own migration made, but for try 0 and the rows that it left in conflict with their history."""
    expected = {}
    for item in read_csv(SAMPLE / "after_0138.csv"):
        archived = [int(number) for number in item["archived_try_numbers"].split() if number != "0"]
        expected[task_of(item)] = {
            "attempt_id": item["id"],
            "try_number": int(item["try_number"]),
            "state": item["state"] or None,
            "max_tries": int(item["max_tries"]),
            "archived": archived,
        }
    del expected[sample("retry_queued_failure")]["attempt_id"]
    expected[sample("restarting")] |= {"attempt_id": "01a2abc6-6455-7391-ae72-47a7a74e92c5", "archived": []}
    for name in ("cleared_then_marked_success", "retry_then_marked_failed"):
        expected[sample(name)]["try_number"] = 2
    return expected


def check_sample(tables):
    for task, expected in right_answer().items():
        live, archive = tables[task]
        found = live | {"archived": [old["try_number"] for old in archive]}
        assert {name: found[name] for name in expected} == expected, task
        assert live["held"] == (live["state"] in ("running", "restarting"))
    archived = {old["attempt_id"]: old for _, archive in tables.values() for old in archive}
    assert {(old["archive_reason"], old["stop_evidence"]) for old in archived.values()} == {("import", "unknown")}
    history = [item for item in read_csv(SAMPLE / "task_instance_history.csv") if item["try_number"] != "0"]
    for item in history:
        if item["task_id"] != "restarting":
            old = archived[item["task_instance_id"]]
            assert (old["state"], old["pid"]) == (item["state"], int(item["pid"]))
            assert datetime.fromisoformat(old["end_date"]) == datetime.fromisoformat(item["end_date"])
    for name, hours in (("retry_policy_override", 3), ("retry_queued_failure", 6)):
        live, (failed,) = tables[sample(name)]
        waited = datetime.fromisoformat(live["due_at"]) - datetime.fromisoformat(failed["end_date"])
        assert (waited, failed["state"]) == (timedelta(hours=hours), "failed")
    assert tables[sample("retry_queued_failure")][1][0]["attempt_id"] == "01a2abc6-644d-70ab-80ac-35db57866b48"


def check_life_goes_on(stack):
    retried, restarting, cleared = sample("cleared_twice"), sample("restarting"), sample("failed_for_good")
    decisions = stack.send_all(
        [
            *launch(retried, 3),
            command("finish", retried, try_number=3, state="up_for_retry", **OWNER),
            command("finish", restarting, try_number=1, state="server_terminated", hostname="worker-1", pid=24052),
            command("clear", cleared),
            command("schedule", sample("never_started")),
            command("schedule", sample("retry_then_cleared")),
        ]
    )
    assert [(it.outcome, it.live.try_number, it.live.state, it.live.max_tries) for it in decisions[3:]] == [
        ("applied", 4, "up_for_retry", 4),
        ("applied", 2, None, 3),
        ("applied", 3, None, 3),
        ("applied", 1, "scheduled", 2),
        ("applied", 2, "scheduled", 3),
    ]


async def load_sample_into(connection):
    """Into the tables that Airflow 3.3.2 created."""
    for table in ("dag_run", "task_instance", "task_instance_history"):
        await connection.execute(f"TRUNCATE {table}")
        columns = list(read_csv(SAMPLE / f"{table}.csv")[0])
        await connection.copy_to_table(
            table, source=SAMPLE / f"{table}.csv", columns=columns, format="csv", header=True
        )
    for item in read_csv(SAMPLE / "serialized_dag.csv"):
        await connection.execute(
            "INSERT INTO serialized_dag (id, dag_id, dag_version_id, data, created_at, last_updated, dag_hash)"
            " VALUES ($1, $2, $1, $3, now(), now(), '')",
            *(item[name] for name in ("dag_version_id", "dag_id", "data")),
        )


@pytest.mark.parametrize(("adapter", "kind"), [("embedded", "csv"), ("kafka", "postgres")])
async def test_the_sample_imports_once_and_lives_on(new_stack, postgres_of, adapter, kind):
    stack = new_stack(adapter)
    stack.serve("writer", "projector", "api")
    source = SAMPLE
    if kind == "postgres":
        source, connection = await postgres_of("3.3.2")
        await load_sample_into(connection)
    first = stack.cli("import-airflow", source, "-o", "json")
    assert first.returncode == 0, first.stderr
    summary = json.loads(first.stdout)["summary"]
    assert (summary["live_rows"], summary["history_rows"], summary["tasks"]["imported"]) == (60, 32, 60)
    assert "@" not in summary["source"]
    tables = all_tries(stack)
    check_sample(tables)

    def heads():
        return [partition["head"] for partition in stack.http.get("/v1/status").json()["partitions"]]

    before = heads()
    assert (await imported(source, stack.settings))[0] == {"imported_earlier": 60}
    assert heads() == before
    assert (await imported(SAMPLE, without_api(stack)))[0] == {"imported_earlier": 60}
    assert all_tries(stack) == tables

    check_life_goes_on(stack)
    assert (await imported(source, stack.settings))[0] == {"imported_earlier": 60}
    story = stack.cli("history", "sample_etl/" + MANUAL + "/cleared_twice")
    assert "null at try 2 became try 3" in " ".join(story.stdout.split())
    audit = stack.cli("audit")
    assert audit.returncode == 0, audit.stdout + audit.stderr


def long_task(folder, task, state="success"):
    rows = [item | asdict(task) for item in (row(301, state), *LONG_HISTORY)]
    return export(folder, rows[:1], rows[1:])


async def test_an_interrupted_import_resumes_whoever_runs_it(stack, task, tmp_path):
    source = long_task(tmp_path, task)
    stack.send_all((await offline(source)).commands[:2])
    assert len(stack.tries(task)) < 301
    assert await imported(source, without_api(stack)) == ({"imported_earlier": 1}, {})
    assert [item["try_number"] for item in stack.tries(task)] == list(range(1, 302))


async def test_a_task_that_we_have_is_left_alone_every_time(stack, task, tmp_path):
    stack.send(command("register", task))
    for _ in range(2):
        assert await imported(long_task(tmp_path, task), without_api(stack)) == ({"left_alone": 1}, {"exists": 1})
    assert stack.tries(task) == []


async def test_a_source_that_has_changed_changes_nothing_here(stack, task, tmp_path):
    await imported(export(tmp_path, [row(301, "failed") | asdict(task)]), stack.settings)
    before = stack.tries(task)
    assert await imported(long_task(tmp_path, task), stack.settings) == ({"left_alone": 1}, {"changed": 1})
    assert stack.tries(task) == before


def run_alone(folder, *arguments):
    env = {name: value for name, value in os.environ.items() if not name.startswith("ATTEMPTLOG_")}
    argv = [sys.executable, "-m", "attemptlog", "import-airflow", *map(str, arguments)]
    return subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)


def test_a_dry_run_needs_no_service_and_reports_every_conversion(tmp_path):
    done = run_alone(tmp_path, SAMPLE, "--dry-run", "-o", "jsonl")
    *findings, last = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, last["summary"]["tasks"]) == (0, {"importable": 60, "not_imported": 0})
    assert Counter(finding["kind"] for finding in findings) == last["summary"]["findings"]
    assert last["summary"]["findings"] == {
        "retry_advanced": 8,
        "retry_archived": 1,
        "cleared_advanced": 5,
        "restart_restored": 1,
        "renumbered": 2,
        "gap": 3,
        "history_at_try_zero": 4,
        "due_unknown": 2,
    }
    assert not list(tmp_path.iterdir())


def test_a_row_that_is_left_out_is_named_safely_and_exits_1(tmp_path):
    done = run_alone(tmp_path, export(tmp_path, [row(1, "sensing", run_id="red\x1b[31m")]), "--dry-run")
    assert done.returncode == 1
    assert r"etl/red\x1b[31m/load: the state 'sensing' is unknown" in done.stdout
