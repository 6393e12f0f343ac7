"""Run, heartbeat and state."""

import json
from datetime import datetime, timedelta

import pytest

from attemptlog_events import limits
from attemptlog_events.times import parse_time
from tests.api.execution.attempts import DEFERRED, NOW, OLDEST, VERSIONS, queued, refused, requeued, started
from tests.support.commands import OWNER, command


def test_an_attempt_runs_heartbeats_and_succeeds_and_every_resend_is_harmless(stack, task):
    attempt = queued(stack, task, retries=2, heartbeat_timeout=77, logical_date=NOW)

    context = attempt.run().json()
    assert attempt.run().json() == context
    assert (context["max_tries"], context["should_retry"], context["heartbeat_timeout"]) == (2, True, 77)
    assert (context["dag_run"]["run_id"], context["dag_run"]["logical_date"]) == (task.run_id, NOW)
    assert attempt.heartbeat().status_code == 204
    assert [attempt.report("success", end_date=NOW).status_code for _ in range(2)] == [204, 204]
    assert refused(attempt.report("failed", end_date=NOW)) == (409, "invalid_state")

    row = attempt.row()
    assert (row["state"], row["end_date"], row["hostname"], row["heartbeats"]) == ("success", NOW, "worker-1", 1)


def test_a_running_clear_waits_for_the_owners_acknowledgement(stack, task):
    attempt = started(stack, task)
    stack.send(command("clear", task))

    beat = attempt.heartbeat()
    assert (*refused(beat), beat.json()["detail"]["current_state"]) == (409, "not_running", "restarting")
    assert refused(attempt.report("success")) == (409, "invalid_state")
    for stranger in ({}, {"hostname": "worker-1"}, OWNER | {"pid": 2}):
        assert refused(attempt.report("server_terminated", **stranger)) == (409, "running_elsewhere")
    assert attempt.row()["state"] == "restarting"

    assert attempt.report("server_terminated", **OWNER).status_code == 204
    assert refused(attempt.report("server_terminated", **OWNER)) == (410, "not_found")
    assert [(it["try_number"], it["state"], it["stop_evidence"]) for it in stack.tries(task)] == [
        (1, "failed", "supervisor_ack"),
        (2, None, "never_started"),
    ]


def test_a_second_worker_is_refused(embedded_stack, task):
    attempt = started(embedded_stack, task)

    second = attempt.run(pid=2)
    assert (*refused(second), second.json()["detail"]["previous_state"]) == (409, "invalid_state", "running")
    assert refused(attempt.heartbeat(pid=2)) == (409, "running_elsewhere")
    assert refused(attempt.report("success", hostname="worker-1", pid=2)) == (409, "running_elsewhere")


def test_an_archived_attempt_is_410_from_october_2026_and_404_before_on_every_route(embedded_stack, task):
    attempt = started(embedded_stack, task, retries=1)
    attempt.report("up_for_retry").raise_for_status()

    for attempt.version in VERSIONS:
        answers = [attempt.run(), attempt.heartbeat(), attempt.report("up_for_retry")]
        answers += [attempt.own("PUT", "rtif", {}), attempt.xcom("POST", "k", json=1), attempt.xcom("DELETE", "k")]
        answers += [attempt.call("GET", f"task-reschedules/{attempt.id}/start_date")]
        status = 410 if attempt.version in ("2026-10-30", "2026-12-01") else 404
        assert {refused(answer) for answer in answers} == {(status, "not_found")}, attempt.version


def test_a_retry_keeps_its_delay_and_as_much_of_its_reason_as_fits(embedded_stack, task):
    reason = "no\0 luck\ud800" + "x" * 20_000
    attempt = started(embedded_stack, task, retries=1)

    report = {"state": "up_for_retry", "end_date": NOW, "retry_delay_seconds": 90, "retry_reason": reason}
    attempt.own("PATCH", "state", content=json.dumps(report)).raise_for_status()

    failed, pending = embedded_stack.tries(task)
    assert failed["error"] == ("no luck?" + "x" * 20_000)[: limits.TEXT_CHARACTERS]
    # The reported end lies before the last sign of life, which was the start.
    assert parse_time(pending["due_at"]) == parse_time(failed["start_date"]) + timedelta(seconds=90)
    embedded_stack.send(command("clear", task))
    embedded_stack.send(command("register", task, retries=0))
    assert requeued(embedded_stack, task).run().json()["should_retry"] is False


def test_a_rescheduled_attempt_learns_its_count_and_first_start_and_its_earlier_worker_is_shut_out(stack, task):
    first = started(stack, task)
    path = f"task-reschedules/{first.id}/start_date"
    assert first.call("GET", path).json() is None
    first.xcom("POST", "stale", json=1).raise_for_status()
    first.report("up_for_reschedule", reschedule_date=NOW, end_date=NOW).raise_for_status()

    second = requeued(stack, task)
    context = second.run().json()

    assert (second.id, context["task_reschedule_count"]) == (first.id, 1)
    assert context["first_task_reschedule_start_date"] == second.call("GET", path).json() == first.row()["start_date"]
    assert second.xcom("GET", "stale").status_code == 404
    late = [first.report("up_for_reschedule", reschedule_date=NOW), first.heartbeat(), first.xcom("POST", "k", json=1)]
    assert {refused(answer) for answer in late} == {(409, "stale_dispatch")}
    assert second.row()["state"] == "running"


@pytest.mark.parametrize(
    ("state", "fields", "seconds"),
    [
        ("deferred", DEFERRED | {"trigger_timeout": "PT1M30S"}, 90),
        ("awaiting_input", {"next_method": "done", "timeout": 3600}, 3600),
        ("deferred", DEFERRED | {"trigger_timeout": "P100Y"}, limits.DURATION_SECONDS),
    ],
)
def test_a_suspended_attempt_has_its_timeout_and_resumes_with_the_event(embedded_stack, task, state, fields, seconds):
    attempt = started(embedded_stack, task)
    attempt.report(state, next_kwargs={"n": 7}, **fields).raise_for_status()

    row = attempt.row()
    waits = datetime.fromisoformat(row["deferred_until"]) - datetime.fromisoformat(row["state_since"])
    assert (row["state"], waits) == (state, timedelta(seconds=seconds))
    context = requeued(embedded_stack, task, command("resume", task, event={"ok": True})).run().json()
    assert (context["next_method"], context["next_kwargs"]) == ("done", {"n": 7, "event": {"ok": True}})
    assert context["start_date"] == row["start_date"]


def test_a_deferral_that_is_already_past_its_timeout_is_accepted(embedded_stack, task):
    assert started(embedded_stack, task).report("deferred", **DEFERRED, trigger_timeout="-PT5S").status_code == 204


def test_an_imported_deferral_resumes(embedded_stack, task):
    live = {"try_number": 1, "state": "deferred", "deferral": {"next_method": "done", "next_kwargs": None}}
    history = command("import", task, live=live), command("resume", task, event="go")

    context = requeued(embedded_stack, task, *history, version=OLDEST).run().json()

    assert (context["next_method"], context["next_kwargs"]) == ("done", {"__type": "dict", "__var": {"event": "go"}})


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 422),
        (b"[]", 422),
        ({"state": "running"}, 422),
        ({"state": "success", "end_dat": NOW}, 422),
        ({"state": "success", "end_date": "9999-01-01T00:00:00Z"}, 422),
        ({"state": "success", "hostname": "worker-1"}, 422),
        ({"state": "success", "hostname": "a\0b", "pid": 1}, 422),
        ({"state": "success", "hostname": "\ud800", "pid": 1}, 422),
        ({"state": "success", "hostname": "a", "pid": 2**31}, 422),
        ({"state": "failed", "\ud800": 1}, 422),
        ({"state": "up_for_retry", "retry_delay_seconds": float("nan")}, 422),
        ({"state": "up_for_reschedule"}, 422),
        ({"state": "deferred"}, 422),
        ({"state": "deferred", **DEFERRED, "next_kwargs": {"a": "\ud800"}}, 422),
        ({"state": "deferred", **DEFERRED, "next_kwargs": "x" * 200_000, "trigger_kwargs": "x" * 200_000}, 422),
        ({"state": "deferred", **DEFERRED, "next_kwargs": "x" * 262_100, "trigger_kwargs": "x" * 262_100}, 413),
        ({"state": "failed", "retry_reason": "x" * 2_200_000}, 413),
    ],
    ids=lambda value: ascii(value)[:70],
)
def test_a_report_that_cannot_be_held_is_refused_and_changes_nothing(embedded_stack, task, body, status):
    attempt = started(embedded_stack, task)

    response = attempt.own("PATCH", "state", content=body if isinstance(body, bytes) else json.dumps(body))

    assert (response.status_code, response.headers["content-type"]) == (status, "application/json"), response.text
    assert len(response.text) < 500
    assert attempt.heartbeat().status_code == 204


def test_answers_need_the_writer_and_not_the_tables(new_stack, task):
    stack = new_stack("kafka", decision_timeout=2, partitions=1)
    writer = stack.serve("writer", wait=False)
    stack.serve("api")
    attempt = started(stack, task)
    stack.send(command("clear", task))

    assert refused(attempt.heartbeat()) == (409, "not_running")
    assert attempt.xcom("GET", "k").status_code == 503
    writer.stop()
    unanswered = attempt.heartbeat()
    assert (unanswered.status_code, unanswered.headers["content-type"]) == (503, "application/json")
    assert "unknown" in unanswered.json()["detail"]
