"""Rules that the conformance cases leave open."""

from datetime import UTC, datetime, timedelta

import pytest

from attemptlog_events import events, limits
from attemptlog_events.rules.retry_delay import retry_delay
from attemptlog_events.state import Policy
from tests.events.conftest import NOW
from tests.support.commands import OWNER, command, launch, running


def test_a_running_clear_ends_the_hold_then_archives_then_allocates(send, task):
    assert send(*running(task), command("clear", task)).events == (events.RestartRequested(NOW),)
    decision = send(command("finish", task, try_number=1, state="server_terminated", **OWNER))
    assert decision.events == (
        events.HoldEnded("supervisor_ack", 0, NOW),
        events.AttemptArchived(decision.archived),
        events.AttemptAllocated(decision.live.attempt_id, 2, "clear", 1, NOW),
    )


def test_guards_by_attempt_id(send, task):
    first = send(*running(task, retries=1)).live.attempt_id
    second = send(command("finish", task, attempt_id=first, state="up_for_retry")).live.attempt_id
    reasons = [
        send(command("clear", task, **guards)).reason
        for guards in (
            {"attempt_id": first},
            {"attempt_id": first, "try_number": 1},
            {"attempt_id": first, "try_number": 2},
            {"attempt_id": second, "try_number": 1},
            {"attempt_id": "00000000-0000-0000-0000-000000000000"},
            {"try_number": 0},
            {"attempt_id": second, "dispatch": 1},
            {"attempt_id": second, "try_number": 2, "dispatch": 0},
        )
    ]
    assert reasons == ["archived"] * 2 + ["not_found"] * 4 + ["stale_dispatch", None]


def test_the_last_256_command_ids_are_remembered(send, task):
    commands = [command("register", task, retries=n, command_id=f"id-{n}") for n in range(257)]
    send(*commands)
    assert limits.REMEMBERED_COMMAND_IDS == 256
    assert send(commands[1]).reason == "duplicate"
    assert send(commands[0]).outcome == "applied"


def test_spelling_key_order_and_at_are_not_content(send, task):
    send(command("register", task, command_id="c", run={"a": 1, "b": 2}))
    again = command(
        "REGISTER", task, command_id="c", run={"b": 2, "a": 1}, retries=0, note=None, at="2030-01-01T00:00Z"
    )
    assert send(again).reason == "duplicate"
    assert send(again | {"run": {"a": 1}}).reason == "id_conflict"


def test_time_never_moves_back_for_a_task_even_after_a_rejection(send, task):
    later = NOW + timedelta(hours=1)
    send(command("register", task))
    assert send(command("queue", task), at=later).outcome == "rejected"
    assert send(command("schedule", task), at=NOW).at == later


def test_a_start_carries_what_the_worker_needs_to_resume(send, task):
    assert send(*running(task, heartbeat_timeout=7)).heartbeat_timeout == 7
    send(command("finish", task, try_number=1, state="deferred", deferral={"next_method": "go"}))
    send(command("resume", task, event={"n": 1}), command("queue", task))
    context = send(command("start", task, try_number=1, **OWNER), at=NOW + timedelta(minutes=1)).context
    assert (context.deferral, context.event, context.start_date) == ({"next_method": "go"}, {"n": 1}, NOW)
    send(command("finish", task, try_number=1, state="up_for_reschedule", reschedule_date=NOW))
    context = send(*launch(task)).context
    assert (context.deferral, context.event, context.reschedule_count) == (None, None, 1)


def test_an_archived_attempt_stores_no_value(send, task):
    put = command("put-value", task, try_number=1, key="k", value=1)
    assert send(*running(task, retries=1), put).outcome == "applied"
    assert send(command("finish", task, try_number=1, state="up_for_retry"), put).reason == "archived"


def test_the_latest_date_plus_the_longest_delay_does_not_overflow(send, task):
    last = "9000-12-31T23:59:59Z"
    report = command("finish", task, try_number=1, state="up_for_retry", end_date=last)
    commands = [*running(task, retries=1, retry_delay=limits.DURATION_SECONDS), report]
    assert send(*commands, at=datetime(9000, 12, 31, 23, 59, 59, tzinfo=UTC)).live.due_at.year == 9011


@pytest.mark.parametrize(("backoff", "failed_try"), [(2, 5000), (1e308, 3), (10, 20)])
def test_backoff_is_capped_at_a_day(task, backoff, failed_try):
    assert retry_delay(task, Policy(retry_backoff=backoff), failed_try).seconds == 86400
