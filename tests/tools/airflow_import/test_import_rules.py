"""The `import` and `import-history` commands."""

import json
from datetime import timedelta
from uuid import UUID

import pytest

from attemptlog_events import ledger
from attemptlog_events.decoding import InvalidCommand, decode_command
from attemptlog_events.store import MemoryStore
from tests.support.commands import OWNER, command, launch
from tests.tools.airflow_import.support import NOW

LONG_AGO = "2026-01-01T00:00:00Z"


@pytest.fixture
def store():
    return MemoryStore()


@pytest.fixture
def send(store, task):
    def send(kind, seconds=0, **fields):
        document = kind if isinstance(kind, dict) else command(kind, task, **fields)
        return ledger.settle(store, decode_command(json.dumps(document).encode()), NOW + timedelta(seconds=seconds))

    return send


def attempt(number, state="failed", uuid=None, **fields):
    return {"attempt_id": str(UUID(int=uuid or number + 1)), "try_number": number, "state": state, **fields}


def test_history_is_archived_as_imported_and_try_zero_is_not(send, store):
    decision = send("import", live=attempt(4, "success"), history=[attempt(2, "running"), attempt(0), attempt(1)])
    assert (decision.outcome, decision.live.attempt_id, decision.archived) == ("applied", UUID(int=5), None)
    assert [(old.try_number, old.state, old.archive_reason, old.stop_evidence) for old in store.archived.values()] == [
        (1, "failed", "import", "unknown"),
        (2, "failed", "import", "unknown"),
    ]
    assert send("clear", try_number=2).reason == "archived"
    assert send("clear", try_number=3).reason == "not_found"


def test_an_import_that_found_the_task_never_passes_for_a_duplicate(send, store, task):
    registered = send("register").live
    for _ in range(2):
        decision = send("import", command_id="one", live=attempt(2, "success"), history=[attempt(1)])
        assert (decision.outcome, decision.reason, decision.live) == ("rejected", "exists", registered)
    assert send("import-history", history=[attempt(1)]).reason == "invalid_state"
    assert not store.archived


def test_the_same_import_again_is_a_duplicate(send):
    outcomes = [send("import", command_id=name, live=attempt(1, "success")).reason for name in ("a", "a", "b")]
    assert outcomes == [None, "duplicate", "exists"]


@pytest.mark.parametrize(
    "history",
    [[attempt(3, uuid=9)], [attempt(1), attempt(1, uuid=9)], [attempt(1, uuid=4)], [attempt(1), attempt(2, uuid=2)]],
)
def test_history_that_breaks_an_invariant_is_rejected(send, store, history):
    assert send("import", live=attempt(3, "success"), history=history).reason == "invalid"
    assert not store.states


def test_an_active_attempt_cannot_be_try_zero(send):
    with pytest.raises(InvalidCommand, match="running cannot be try 0"):
        send("import", live=attempt(0, "running"))


def test_later_history_fills_only_gaps_below_the_imported_try(send, store, task):
    send("import", live=attempt(4, "success"), history=[attempt(1)])
    send("clear")
    assert send("import-history", history=[attempt(1, "success"), attempt(2)]).outcome == "applied"
    assert send("import-history", history=[attempt(2)]).outcome == "unchanged"
    assert send("import-history", history=[attempt(3, uuid=2)]).reason == "invalid"
    assert send("import-history", history=[attempt(4, uuid=9)]).reason == "invalid"
    assert sorted(number for _, number in store.archived) == [1, 2, 4]
    assert store.archived[task.key, 1].state == "failed"


def test_a_running_attempt_is_held_and_its_silence_counts_from_the_import(send):
    send("import", live=attempt(1, "running", last_heartbeat_at=LONG_AGO, max_tries=1, **OWNER))
    assert send("heartbeat-timeout", 299).reason == "not_due"
    assert send("clear", 299).live.state == "restarting"
    stopped = send("finish", 299, try_number=1, state="server_terminated", **OWNER)
    assert (stopped.live.try_number, stopped.archived.stop_evidence) == (2, "supervisor_ack")


def test_a_pending_attempt_keeps_nothing_of_the_try_before(send, store, task):
    send("import", live=attempt(2, None, start_date=LONG_AGO, queued_at=LONG_AGO, **OWNER), history=[attempt(1)])
    pending = store.get(task.key)
    assert (pending.hostname, pending.start_date, pending.queued_at, pending.dispatch) == (None, None, None, 0)
    assert [send(step).live.try_number for step in launch(task, 2)] == [2, 2, 2]
    assert store.get(task.key).start_date == NOW


def test_a_deferral_resumes_as_the_same_attempt(send, task):
    deferral = {"next_method": "go_on", "next_kwargs": {"page": 3}}
    send("import", live=attempt(1, "deferred", deferral=deferral, start_date=LONG_AGO))
    send("resume", event="done")
    assert send("queue").live.dispatch == 2
    started = send("start", attempt_id=str(UUID(int=2)), **OWNER)
    assert (started.context.deferral, started.context.event) == (deferral, "done")
