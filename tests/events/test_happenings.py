from datetime import timedelta
from typing import get_args
from uuid import UUID

import msgspec
import pytest

from attemptlog_events import Task, decode_command, events, ledger
from attemptlog_events.cloud_events import HAPPENINGS
from attemptlog_events.happenings import _DESCRIBE, SILENT, happenings
from attemptlog_events.store import MemoryStore
from attemptlog_events.times import EPOCH
from tests.support.commands import OWNER, command, retried_then_cleared, running
from tests.support.walk import walk

TASK = Task("etl", "r", "load")
THEIRS = {"id": UUID(int=1), "try_number": 1}


def told(*commands):
    """Each command comes an hour after the last, so every timeout is due."""
    store, found = MemoryStore(), []
    for hours, it in enumerate(commands):
        decision = ledger.settle(store, decode_command(msgspec.json.encode(it)), EPOCH + timedelta(hours=hours))
        found += [(happening, data) for _, happening, data in happenings(decision)]
    return found


def on_try_1(kind, **fields):
    return command(kind, TASK, try_number=1, **fields)


def test_a_retry_and_a_running_clear_name_the_attempt_that_they_happened_to():
    found = told(*retried_then_cleared(TASK))
    launched = ["scheduled", "queued", "started"]
    assert [(happening, data.try_number) for happening, data in found] == [
        ("registered", 0),
        *((it, 1) for it in [*launched, "retried"]),
        *((it, 2) for it in [*launched, "cleared", "stopped", "restarted"]),
        *((it, 3) for it in [*launched, "succeeded"]),
    ]
    first, retried, second = (data for _, data in found[3:6])
    assert (retried.attempt_id, retried.next_attempt.attempt_id) == (first.attempt_id, second.attempt_id)


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ([on_try_1("finish", state="failed")], [("failed", "worker")]),
        ([on_try_1("finish", state="up_for_retry")], [("failed", "worker")]),
        ([on_try_1("executor-event", state="failed")], [("stopped", None), ("failed", "executor")]),
        ([on_try_1("heartbeat-timeout")], [("presumed_stopped", None), ("failed", "heartbeat_timeout")]),
        (
            [command("mark", TASK, state="failed"), on_try_1("finish", state="failed")],
            [("failed", "mark"), ("stopped", None)],
        ),
        (
            [on_try_1("finish", state="deferred", deferral={}), on_try_1("resume", error="boom")],
            [("deferred", None), ("failed", "trigger")],
        ),
        (
            [on_try_1("heartbeat", **OWNER), on_try_1("finish", state="server_terminated", **OWNER)],
            [("stop_requested", "run_timeout"), ("stopped", None), ("failed", "run_timeout")],
        ),
    ],
)
def test_every_way_to_fail_for_good_is_told_once(commands, expected):
    found = told(*running(TASK, run_timeout=3000), *commands)[4:]
    assert [(happening, data.cause) for happening, data in found] == expected


@pytest.mark.parametrize(("theirs", "expected"), [("up_for_retry", "retried"), ("failed", "failed")])
def test_an_external_task_has_failed_only_when_they_say_so(theirs, expected):
    found = told(
        command("dispatch", TASK, external=THEIRS, policy={"run": {"workload": "w"}}, command_id="w"),
        command("queue", TASK),
        on_try_1("start", **OWNER),
        on_try_1("finish", state="failed", **OWNER),
        *[command("observe", TASK, external=THEIRS, state=theirs)] * 2,
    )
    assert [happening for happening, _ in found] == [
        "registered",
        "scheduled",
        "queued",
        "started",
        "stopped",
        expected,
    ]


@pytest.mark.parametrize("seed", range(5))
def test_failed_is_told_exactly_when_a_task_becomes_failed(seed):
    failures = 0
    for _, _, before, decision, after in walk(seed, [TASK], 600):
        found = [happening for _, happening, _ in happenings(decision)]
        became_failed = after is not None and after.state == "failed" and before.state != "failed"
        assert found.count("failed") == became_failed
        assert set(found) <= set(HAPPENINGS)
        assert found or before is None or (before.attempt_id, before.state) == (after.attempt_id, after.state)
        failures += became_failed
    assert failures


def test_each_kind_of_recorded_event_is_either_told_or_silent():
    assert sorted(it.__name__ for it in [*_DESCRIBE, *SILENT]) == sorted(it.__name__ for it in get_args(events.Event))
