import json
import time
from dataclasses import asdict, replace
from datetime import timedelta

import pytest
from sqlalchemy import delete

from attemptlog.testing import Stack
from attemptlog_events.times import format_time
from attemptlog_projections.tables import TABLES
from tests.support.commands import OWNER, command, retried_then_cleared, running
from tests.support.history import execute


def send(stack, commands):
    """Returns a time that is after these commands and before any later one."""
    at = max(decision.at for decision in stack.send_all(commands))
    time.sleep(0.003)
    return format_time(at)


def tries(stack, task, **query):
    return stack.http.get("/v1/tries", params=asdict(task) | {"fresh": True} | query)


def pages(stack, **query):
    cursor = {}
    while True:
        page = stack.http.get("/v1/tasks", params={"fresh": True} | query | cursor).raise_for_status().json()
        yield page
        if page["next_cursor"] is None:
            return
        cursor = {"cursor": page["next_cursor"]}


def test_every_moment_reads_as_it_did_then(stack, task):
    seen = {}
    for step in retried_then_cleared(task):
        at = send(stack, [step])
        seen[at] = tries(stack, task).json() | {"waiting_for": None}
    for at, then in seen.items():
        if then["task"]["held"]:
            then["task"] |= {"heartbeats": None, "last_sign_of_life": None}
        assert tries(stack, task, as_of=at).json() == then


def test_before_registration_and_bad_times(stack, task):
    before = format_time(stack.send(command("register", task)).at - timedelta(milliseconds=1))
    early = tries(stack, task, as_of=before)
    assert (early.status_code, early.json()["detail"]) == (404, f"the task {task} was not registered at {before}")
    assert [page["tasks"] for page in pages(stack, run_id=task.run_id, as_of=before)] == [[]]
    zoneless = tries(stack, task, as_of="2026-01-01T00:00:00")
    assert zoneless.status_code == 422 and "no zone" in zoneless.text


def test_list_filters_on_the_state_as_it_was(stack, task):
    tasks = [replace(task, map_index=index) for index in range(230)]
    ran = tasks[::45]
    send(stack, [command("register", it) for it in tasks])
    then = send(stack, [step for it in ran for step in running(it)])
    send(stack, [command("mark", it, state="success") for it in tasks] + [command("register", task)])

    def listed(**query):
        found = list(pages(stack, run_id=task.run_id, as_of=then, **query))
        assert all(len(page["tasks"]) <= query["limit"] and not page["without_history"] for page in found)
        return [row["map_index"] for page in found for row in page["tasks"]]

    assert listed(state="running", limit=4) == [it.map_index for it in ran]
    assert listed(state="success", limit=4) == []
    assert listed(state="null", limit=1000) == [it.map_index for it in tasks if it not in ran]
    assert listed(limit=100) == list(range(230))


@pytest.mark.parametrize("lost", ["register", "queue", "start", "finish"])
async def test_missing_history_is_never_guessed(own_stack, task, lost):
    stack, intact = own_stack, replace(task, task_id="intact")
    then = send(stack, [*running(task), command("finish", task, try_number=1, state="success"), *running(intact)])
    assert tries(stack, task, as_of=then).is_success
    table = TABLES.decisions
    await execute(stack, delete(table).where(table.c.task_key == task.key, table.c.decision.contains(f'"{lost}"')))
    assert tries(stack, task, as_of=then).status_code == 410
    (page,) = pages(stack, run_id=task.run_id, as_of=then)
    assert ([it["task_id"] for it in page["tasks"]], page["without_history"]) == (["intact"], [asdict(task)])
    if lost == "register":
        listed = stack.cli("list", "--run", task.run_id, "--as-of", then)
        assert listed.returncode == 1 and "intact" in listed.stdout
        assert f"{task}: the tables lack" in listed.stderr and "incomplete" in listed.stderr


@pytest.fixture(scope="module")
def own_stack(tmp_path_factory):
    """Its tables get damaged, so no other module shares it."""
    with Stack(tmp_path_factory.mktemp("damaged"), partitions=1) as stack:
        stack.serve("writer", "projector", "api")
        yield stack


def test_command_line(embedded_stack, task):
    stack = embedded_stack
    then = send(stack, running(task))
    beat = command("heartbeat", task, try_number=1, **OWNER)
    send(stack, [command("clear", task, actor="forged", note="bad \x1b[2Jinput"), beat, beat, beat])
    tries(stack, task)

    told = stack.cli("history", str(task)).stdout
    assert 'cleared by test with the note "bad \\x1b[2Jinput"' in told and "forged" not in told
    assert told.count("was told to stop") == 1 and "2 more times" in told
    assert "Now: Try 1 was cleared and waits for pid 1 on worker-1 to stop" in told
    assert f"as of {then}: running" in stack.cli("show", str(task), "--as-of", then).stdout
    listed = stack.cli("list", "--run", task.run_id, "--state", "running", "--as-of", then, "-o", "jsonl")
    assert json.loads(listed.stdout)["state"] == "running"
    refused = stack.cli("list", "--as-of", "yesterday")
    assert refused.returncode == 2 and "--as-of: expected an ISO 8601 time" in refused.stderr
