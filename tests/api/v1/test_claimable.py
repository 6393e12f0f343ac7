from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.support.commands import command


@pytest.fixture
def submit(stack, task):
    """Schedules tasks by name, in order, in a queue that no other test uses."""

    def submit(runs, queue=task.run_id, **policy):
        named = [(replace(task, task_id=name), run) for name, run in runs.items()]
        steps = [
            [command("register", it, run=run, queue=queue, **policy), command("schedule", it)] for it, run in named
        ]
        decisions = stack.send_all([step for both in steps for step in both])
        stack.http.get("/v1/tasks", params={"fresh": True, "limit": 1}).raise_for_status()
        return decisions[-1].live.attempt_id

    return submit


@pytest.fixture
def poll(stack, task):
    def poll(**query):
        given = {name: it for name, it in ({"queue": task.run_id} | query).items() if it is not None}
        return stack.http.get("/v1/claimable", params=given).raise_for_status().json()["attempts"]

    return poll


def names(offers):
    return [offer["task"]["task_id"] for offer in offers]


def test_offers_come_from_the_named_queues_by_priority_and_then_age(submit, poll, task):
    run, other = {"argv": [task.run_id]}, f"{task.run_id}-other"
    submit({"low": run}, priority=-1)
    submit({"a-old": run})
    submit({"b-elsewhere": run}, queue=other)
    submit({"default": run}, queue=None)
    assert names(poll()) == ["a-old", "low"]
    submit({"c-new": run})
    skipped = submit({"urgent": run}, priority=5)
    assert names(poll()) == ["urgent", "a-old", "c-new", "low"]
    assert names(poll(queue=[task.run_id, other], limit=2, skip=str(skipped))) == ["a-old", "b-elsewhere"]
    assert names(poll(queue=None, allow=task.run_id)) == ["default"]
    home = poll()[0]["partition"]
    assert poll(skip_partition=home) == [offer for offer in poll() if offer["partition"] != home]


def test_a_run_is_opaque_but_for_what_the_poll_asks_of_it(submit, poll):
    runs = {
        "a-future": {"argv": ["job"], "gpus": [1, {"b": None}]},
        "b-workload": {"workload": "w1"},
        "c-folder": {"argv": ["job"], "cwd": "/srv/a", "env": {"APP_X": "1"}},
        "d-variable": {"argv": ["job"], "env": {"APP_X": "1", "OTHER": "2"}},
        "e-odd": {"argv": "job"},
    }
    submit(runs)
    assert {offer["task"]["task_id"]: offer["run"] for offer in poll()} == runs
    assert sorted(names(poll(allow="job"))) == ["a-future", "c-folder", "d-variable"]
    assert names(poll(has="workload")) == ["b-workload"]
    only = ["argv", "workload", "cwd=/srv/*", "env=APP_*"]
    assert sorted(names(poll(allow="job", has="workload", only=only))) == ["b-workload", "c-folder"]


def test_what_a_worker_cannot_run_hides_nothing_and_changes_show(stack, submit, poll, task):
    submit({f"a{number:03}": {"argv": ["python", "/gpu/jobs/x"]} for number in range(250)}, priority=1)
    submit({"mine": {"argv": ["python", "/jobs/x"]}})
    assert names(poll(allow="python /jobs/*", limit=1)) == ["mine"]
    stack.send(command("queue", replace(task, task_id="mine")))
    assert poll(allow="python /jobs/*") == []
    submit({"a100": {"argv": ["python", "/jobs/now"]}}, priority=1)
    assert names(poll(allow="python /jobs/*")) == ["a100"]
    assert len(set(names(poll(limit=1000)))) == 250


def test_a_first_release_worker_gets_what_it_can_read_before_what_it_cannot(submit, poll, task):
    submit({f"a{number}": {"argv": [task.run_id], "cwd": "/"} for number in range(5)}, queue=None)
    submit({"plain": {"argv": [task.run_id]}}, queue=None)
    offered = names(poll(queue=None, allow=task.run_id, limit=2))
    assert len(offered) == 2 and offered[-1] == "plain"


def test_large_runs_make_a_short_answer(submit, poll):
    submit({f"t{number}": {"argv": ["x" * 60_000]} for number in range(50)})
    assert 10 < len(poll(limit=1000)) < 40


def test_waiting_polls_are_woken_by_new_work(submit, poll):
    with ThreadPoolExecutor(20) as threads:
        waiting = [threads.submit(lambda: poll(wait=4) or poll(wait=4) or poll(wait=4)) for _ in range(20)]
        submit({"new": {"argv": ["job"]}})
    assert [names(it.result()) for it in waiting] == [["new"]] * 20
