import time
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.commands import OWNER, command, running

pytestmark = pytest.mark.slow

RUN = {"argv": ["no-worker-admits-this"]}


def history(stack, task):
    return stack.http.get("/v1/decisions", params=asdict(task) | {"fresh": True, "limit": 1000}).json()["decisions"]


def applied(stack, task):
    return [decision["type"] for decision in history(stack, task) if decision["outcome"] == "applied"]


def heartbeat(stack, task):
    return stack.send(command("heartbeat", task, try_number=1, **OWNER))


def test_only_tasks_with_a_run_are_scheduled_and_only_when_due(stack, task):
    driven, waiting = replace(task, task_id="driven"), replace(task, task_id="waiting")
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    stack.send_all(
        [
            command("register", driven),
            *running(waiting),
            command("finish", waiting, try_number=1, state="up_for_reschedule", reschedule_date=tomorrow),
            command("register", waiting, run=RUN),
            *running(task, retries=1, retry_delay=1),
            command("finish", task, try_number=1, state="up_for_retry"),
            command("register", task, retries=1, run=RUN),
        ]
    )
    stack.wait_for(task, "scheduled", try_number=2)
    assert stack.wait_for(driven)["state"] is None
    assert history(stack, waiting)[-1]["type"] == "register"
    stack.send(command("clear", task))
    stack.wait_for(task, "scheduled", try_number=3)


def test_each_kind_of_timeout_is_proposed(stack, task):
    silent, stuck, deferred = (replace(task, task_id=name) for name in ("silent", "stuck", "deferred"))
    stack.send_all(
        [
            *running(silent, heartbeat_timeout=1, retries=1),
            *running(stuck, queue_timeout=1)[:-1],
            *running(deferred),
            command("finish", deferred, try_number=1, state="deferred", timeout=1),
        ]
    )
    stack.wait_for(silent, "up_for_retry")
    assert stack.tries(silent)[0]["stop_evidence"] == "presumed"
    stack.wait_for(stuck, "scheduled", dispatch=1)
    assert "timed out" in stack.wait_for(deferred, "failed")["error"]
    assert [decision["callback"] for decision in history(stack, deferred) if decision["callback"]] == ["failure"]


def test_a_gone_executors_claims_are_reset_and_its_held_attempts_time_out(stack, task):
    alive, dead, queued = (replace(task, task_id=name) for name in ("alive", "dead", "queued"))
    executor = f"executor-{task.run_id}"
    stack.http.put("/v1/executors", json={"name": executor, "timeout": 0.1}).raise_for_status()
    for each, timeout in ((alive, 30), (dead, 1), (queued, 30)):
        register, schedule, queue, start = running(each, heartbeat_timeout=timeout)
        stack.send_all([register, schedule, queue | {"executor": executor}, *([] if each is queued else [start])])
    stack.wait_for(queued, None, try_number=2)
    assert stack.tries(queued)[0]["archive_reason"] == "orphan"
    stack.wait_for(dead, "failed", try_number=1)
    assert heartbeat(stack, alive).outcome == "applied"
    assert "orphan" not in applied(stack, alive)


def test_a_task_whose_executors_keep_dying_before_its_start_fails(stack, task):
    executor = f"executor-{task.run_id}"
    stack.http.put("/v1/executors", json={"name": executor, "timeout": 0}).raise_for_status()
    stack.send(command("register", task, run=RUN))
    for number in (1, 2, 3):
        stack.wait_for(task, "scheduled", try_number=number)
        stack.send(command("queue", task, executor=executor))
    assert "may be killing them" in stack.wait_for(task, "failed", try_number=3)["error"]


def test_a_first_try_is_not_proposed_before_its_time(stack, task):
    soon = datetime.now(UTC) + timedelta(seconds=1)
    stack.send(command("register", task, run=RUN, not_before=soon.isoformat()))
    assert datetime.fromisoformat(stack.wait_for(task, "scheduled")["state_since"]) >= soon
    assert [decision["type"] for decision in history(stack, task)] == ["register", "schedule"]


def test_two_schedulers_act_once_and_wait_out_an_outage_of_the_api(new_stack, task):
    stack = new_stack("kafka")
    stack.serve("writer", "projector", wait=False)
    api = stack.serve("api")
    stack.serve("scheduler", wait=False)
    stack.serve("scheduler")
    timeout = 4
    runnable = [replace(task, task_id=f"runnable-{number}") for number in range(20)]
    stack.send_all([command("register", each, run=RUN) for each in runnable])
    for each in runnable:
        stack.wait_for(each, "scheduled", try_number=1)
        assert applied(stack, each) == ["register", "schedule"]

    stack.send_all(running(task, heartbeat_timeout=timeout, retries=5))
    api.kill()
    time.sleep(timeout)
    restarted = datetime.now(UTC)
    stack.serve("api")
    stack.wait_for(task, "up_for_retry", try_number=2)
    (timed_out,) = [it for it in history(stack, task) if it["callback"]]
    assert datetime.fromisoformat(timed_out["at"]) - restarted >= timedelta(seconds=timeout)
