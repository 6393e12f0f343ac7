"""What the overview and a task's page are drawn from."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta

from attemptlog import Task
from attemptlog.api.web.throughput import STEP_SECONDS, STEPS, Throughput
from attemptlog.tables.database import open_database, reading
from attemptlog_projections import attention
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
