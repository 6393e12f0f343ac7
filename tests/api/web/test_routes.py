"""What the overview and a task's page are drawn from."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from attemptlog import Task
from attemptlog.api.web.throughput import STEP_SECONDS, STEPS, Throughput
from attemptlog.base.errors import BadInput
from attemptlog.base.settings import Settings
from attemptlog.tables.database import open_database, reading
from attemptlog_events.reach import Reach
from attemptlog_projections import attention, team_counts
from tests.support.commands import OWNER, command, launch, retried_then_cleared, running


def retried(task, times):
    commands = [command("register", task, retries=100, retry_delay=0)]
    for number in range(1, times + 1):
        commands += [*launch(task, number), command("finish", task, try_number=number, state="up_for_retry")]
    return commands


def read(stack, route, task, **params):
    stack.tries(task)
    return stack.http.get(f"/ui/{route}", params=asdict(task) | params).raise_for_status().json()


def phases(stack, task):
    """An unfinished phase ends in a plus."""
    tries = read(stack, "task", task)["tries"]
    return [" ".join(phase["kind"] + ("" if phase["end"] else "+") for phase in it["phases"]) for it in tries]


def test_the_phases_of_a_retry_and_a_running_clear(stack, task):
    stack.send_all(retried_then_cleared(task))

    assert phases(stack, task) == [
        "waiting queued running",
        "backoff waiting queued running stopping",
        "waiting queued running",
    ]


def test_the_phases_of_an_attempt_that_is_deferred_and_then_marked_while_it_runs(embedded_stack, task):
    deferral = [command("finish", task, try_number=1, state="deferred"), command("resume", task)]
    embedded_stack.send_all([*running(task), *deferral, *launch(task), command("mark", task, state="success")])
    assert phases(embedded_stack, task) == ["waiting queued running paused waiting queued running stopping+"]

    embedded_stack.send(command("finish", task, try_number=1, state="server_terminated", **OWNER))
    assert phases(embedded_stack, task) == ["waiting queued running paused waiting queued running stopping"]


def test_tries_come_a_page_at_a_time_and_only_when_they_have_changed(stack, task):
    stack.send_all(retried(task, 18))

    def numbers(**params):
        return [it["attempt"]["try_number"] for it in read(stack, "task", task, **params)["tries"]]

    assert numbers() == numbers(try_number=12) == numbers(try_number=99) == list(range(12, 20))
    assert numbers(try_number=11) == list(range(4, 12))
    assert numbers(try_number=1) == [1, 2, 3]
    seen = read(stack, "task", task)["sequence"]
    assert read(stack, "task", task, seen=seen)["tries"] is None
    stack.send(command("schedule", task))
    assert numbers(seen=seen) == list(range(12, 20))


def test_decisions_come_newest_first_in_plain_words(stack, task):
    stack.send_all(running(task))

    newest = read(stack, "decisions", task, limit=3)
    rest = read(stack, "decisions", task, before=newest["decisions"][-1]["sequence"])

    kinds = [it["decision"]["type"] for it in newest["decisions"] + rest["decisions"]]
    assert (kinds, newest["more"], rest["more"]) == (["start", "queue", "schedule", "register"], True, False)
    assert "worker-1" in newest["decisions"][0]["explanation"]


def test_a_try_has_the_decisions_from_its_allocation_to_its_replacement(stack, task):
    stack.send_all(retried(task, 6))

    def kinds(number, before=None):
        page = read(stack, "decisions", task, try_number=number, limit=5, **({"before": before} if before else {}))
        rest = kinds(number, page["decisions"][-1]["sequence"]) if page["more"] else []
        return [(it["decision"]["type"], it["decision"]["live"]["try_number"]) for it in page["decisions"]] + rest

    for number in range(1, 7):
        run = [("finish", number + 1), ("start", number), ("queue", number), ("schedule", number)]
        assert kinds(number) == [*run, ("finish", number) if number > 1 else ("register", 0)]
    assert kinds(7) == [("finish", 7)]


def test_only_the_marks_and_clears_that_stand_are_told(embedded_stack, task):
    def after(*commands):
        embedded_stack.send_all(list(commands))
        return [(it["kind"], it["note"]) for it in read(embedded_stack, "task", task)["interventions"]]

    assert after(command("register", task), command("mark", task, state="skipped", note="a")) == [("marked", "a")]
    assert after(command("clear", task), *launch(task)) == []
    assert after(command("clear", task, note="b"), command("clear", task, note="needless")) == [("cleared", "b")]
    assert after(command("mark", task, state="success", note="c")) == [("marked", "c")]
    assert after(command("clear", task, note="d")) == [("cleared", "d")]


def test_the_address_of_airflow_is_http_or_https(tmp_path):
    with pytest.raises(BadInput, match="ATTEMPTLOG_AIRFLOW_URL"):
        Settings.load(data=tmp_path, airflow_url="javascript:alert(1)//https://airflow")


async def test_a_loop_is_listed_in_every_unfinished_state_and_a_presumed_stop_keeps_its_age(stack, dag):
    ways = {
        "deferred": ("finish", {"state": "deferred"}),
        "awaiting_input": ("finish", {"state": "awaiting_input"}),
        "up_for_reschedule": ("finish", {"state": "up_for_reschedule", "reschedule_date": "2999-01-01T00:00:00Z"}),
        "restarting": ("clear", {}),
        "null": ("orphan", {}),
    }
    for name, (kind, fields) in ways.items():
        task = Task(dag, "loops", name)
        stack.send_all([*retried(task, 3), *launch(task, 4), command(kind, task, try_number=4, **fields)])
        assert (stack.tries(task)[-1]["state"] or "null") == name
    silent = Task(dag, "stops", "silent")
    stack.send_all(running(silent, heartbeat_timeout=0.001))
    ended = datetime.fromisoformat(stack.wait_for(silent, "failed")["end_date"])

    async with open_database(stack.settings) as engine:
        async with reading(engine) as connection:
            loops = await attention.retry_loops(connection, 1000, Reach(dags=(dag,)))
        assert {it.task.task_id for it in loops} == set(ways)
        for later in (command("mark", silent, state="skipped"), command("clear", silent)):
            assert stack.send(later).at > ended
            stack.tries(silent)
            async with reading(engine) as connection:
                found = await attention.presumed_stops(connection, ended, 1000)
                newer = await attention.presumed_stops(connection, ended + timedelta(microseconds=1), 1000)
            assert [it.since for it in found if it.task == silent] == [ended]
            assert silent not in [it.task for it in newer]


async def test_a_large_team_is_counted_as_far_as_is_quick_and_told_so(stack, dag, monkeypatch):
    idle = [Task(dag, "a", "idle", index) for index in range(4)]
    last = Task(dag, "z", "last")
    stack.send_all([command("register", it) for it in (*idle, last, Task(f"{dag}-not", "a", "theirs"))])
    stack.send(command("mark", last, state="upstream_failed"))
    stack.http.get("/v1/tasks", params={"fresh": True, "limit": 1}).raise_for_status()

    async with open_database(stack.settings) as engine, reading(engine) as connection:
        count = partial(team_counts.count_within, connection, Reach(dags=(dag,)))
        assert await count() == ({"null": 4, "upstream_failed": 1}, [])
        monkeypatch.setattr(team_counts, "_OWN_READ", 2)
        assert (await count()).by_state == {"null": 4, "upstream_failed": 1}
        monkeypatch.setattr(team_counts, "_READ_OF_A_STATE", 1)
        counts, uncounted = await count()
        assert counts["null"] == 3 and "null" in uncounted


async def test_what_needs_attention(stack, dag):
    names = ("stuck", "loop", "short", "mended", "cleared", "orphaned", "marked")
    stuck, loop, short, mended, cleared, orphaned, marked = (Task(dag, "run", name) for name in names)
    stack.send_all(
        [
            *[*running(stuck), command("clear", stuck)],
            *retried(loop, 3),
            *retried(short, 2),
            *[*retried(mended, 3), command("mark", mended, state="success")],
            *[*retried(cleared, 3), command("schedule", cleared), command("clear", cleared), *launch(cleared, 5)],
            *[*running(orphaned), command("orphan", orphaned)],
            *[*running(marked), command("mark", marked, state="failed"), command("orphan", marked)],
        ]
    )
    stack.http.get("/v1/tasks", params={"fresh": True, "limit": 1}).raise_for_status()
    earlier, later = (datetime.now(UTC) + timedelta(minutes=minutes) for minutes in (-5, 5))

    def ours(concerns):
        return {(it.task, it.try_number) for it in concerns if it.task.dag_id == dag}

    async with open_database(stack.settings) as engine, reading(engine) as connection:
        assert ours(await attention.long_restarts(connection, later, 1000)) == {(stuck, 1)}
        assert ours(await attention.long_restarts(connection, earlier, 1000)) == set()
        assert ours(await attention.retry_loops(connection, 1000)) == {(loop, 4)}
        assert ours(await attention.presumed_stops(connection, earlier, 1000)) == {(orphaned, 1), (marked, 1)}
        assert ours(await attention.presumed_stops(connection, later, 1000)) == set()
    assert asdict(marked) in [it["task"] for it in stack.http.get("/ui/overview").json()["presumed_stops"]]


def test_throughput_tells_a_quiet_time_from_an_unknown_one():
    now = [1000.0]
    throughput = Throughput(lambda: now[0])
    throughput.count(range(10 * STEP_SECONDS))
    now[0] += 2 * STEP_SECONDS
    throughput.count(range(STEP_SECONDS))
    assert throughput.rates()[-3:] == [None, 10, 0]

    now[0] += STEPS * STEP_SECONDS
    assert throughput.rates() == [1] + [0] * (STEPS - 1)
