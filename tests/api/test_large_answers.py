"""Large payloads make short pages or spooled answers, and lose nothing."""

from dataclasses import asdict, replace

import pytest

from attemptlog.base.tokens import Tokens
from tests.support.commands import OWNER, command, running

LARGE = {"rows": "x" * 200_000}


def all_pages(stack, path, items, **query):
    pages, cursor = [], {}
    while cursor != {"cursor": None}:
        page = stack.http.get(path, params=query | cursor | {"limit": 1000}).raise_for_status().json()
        pages, cursor = [*pages, page[items]], {"cursor": page["next_cursor"]}
    return pages


def test_a_list_of_starts_gets_every_deferral_in_order(stack, task):
    tasks = [replace(task, map_index=index) for index in range(20)]
    for it in tasks:
        deferral = LARGE | {"index": it.map_index}
        deferring = command("finish", it, try_number=1, state="deferred", deferral=deferral)
        stack.send_all([*running(it), deferring, command("resume", it), command("queue", it)])
    answer = stack.http.post("/v1/commands", json=[command("start", it, try_number=1, **OWNER) for it in tasks])
    assert "content-length" not in answer.headers
    assert [it["context"]["deferral"] for it in answer.json()] == [LARGE | {"index": index} for index in range(20)]
    assert [len(page) for page in all_pages(stack, "/v1/tasks", "tasks", run_id=task.run_id, fresh=True)] == [20]


@pytest.mark.parametrize("route", ["now", "as_of", "page"])
def test_pages_of_tasks_with_large_runs_are_short(stack, task, route):
    run = {"argv": ["x" * 60_000]}
    later = {"not_before": "8000-01-01T00:00:00Z"}
    at = stack.send_all([command("register", replace(task, map_index=it), run=run, **later) for it in range(40)])
    stack.http.get("/v1/tasks", params={"fresh": True, "limit": 1}).raise_for_status()
    if route == "page":
        pages = all_pages(stack, "/ui/tasks", "tasks", q=task.run_id)
    else:
        past = {"as_of": max(it.at for it in at).isoformat()} if route == "as_of" else {}
        pages = all_pages(stack, "/v1/tasks", "tasks", run_id=task.run_id, **past)
    assert len(pages) > 1 and sorted(row["map_index"] for page in pages for row in page) == list(range(40))


def test_pages_of_large_decisions_are_short(stack, task):
    storing = [command("put-value", task, try_number=1, kind="xcom", key=str(it), value=LARGE) for it in range(15)]
    stack.send_all([*running(task), *storing])
    pages = all_pages(stack, "/v1/decisions", "decisions", **asdict(task), fresh=True)
    assert len(pages) > 1 and [it["type"] for page in pages for it in page][4:] == ["put-value"] * 15
    newest = stack.http.get("/ui/decisions", params=asdict(task) | {"limit": 1000}).json()
    assert newest["more"] and len(newest["decisions"]) < 15


def test_a_long_archive_is_given_whole(stack, task):
    run = {"argv": ["x" * 60_000]}
    again = [command("schedule", task), command("queue", task), command("orphan", task)]
    # Interleaved with the scheduler's own `schedule`, each round still makes one try.
    stack.send_all([command("register", task, run=run, queue=task.run_id), *again * 40])
    assert [(it["try_number"], it["run"]) for it in stack.tries(task)[:-1]] == [(it, run) for it in range(1, 41)]


def test_a_large_slice_of_xcoms_keeps_its_order(stack, task):
    for it in (replace(task, map_index=index) for index in range(24)):
        storing = command("put-value", it, try_number=1, kind="xcom", key="k", value=[it.map_index, LARGE])
        attempt = stack.send_all([*running(it), storing])[-1].live.attempt_id
    token = Tokens.from_settings(stack.settings).mint_for_attempt(attempt, it, 1)
    path = f"/execution/xcoms/{task.dag_id}/{task.run_id}/{task.task_id}/k/slice?step=-2"
    answer = stack.http.get(path, headers={"Authorization": f"Bearer {token}"})
    assert answer.json() == [[index, LARGE] for index in range(23, 0, -2)]
