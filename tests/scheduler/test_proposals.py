from datetime import timedelta

import pytest

from attemptlog.client.outgoing import prepare
from attemptlog.scheduler.proposals import time_out
from attemptlog_events import ledger
from attemptlog_events.store import MemoryStore
from attemptlog_events.times import EPOCH
from attemptlog_projections.due import Overdue
from tests.support.commands import command, running

NOW = EPOCH + timedelta(days=1)


def store_after(commands, at=EPOCH):
    store = MemoryStore()
    for each in commands:
        ledger.settle(store, prepare(each | ({"executor": "e"} if each["type"] == "queue" else {})), at)
    return store


@pytest.mark.parametrize(
    ("state", "executor_timeout", "answering_for", "expected"),
    [
        ("running", None, 59, None),
        ("running", None, 60, "heartbeat-timeout"),
        ("running", 10, 59, None),
        ("running", 10, 60, "heartbeat-timeout"),
        ("queued", None, 59, None),
        ("queued", None, 60, "queue-timeout"),
        ("queued", 10, 9, None),
        ("queued", 10, 10, "orphan"),
        ("deferred", None, 29, None),
        ("deferred", 10, 30, "resume"),
    ],
)
def test_nothing_times_out_until_we_have_answered_long_enough(task, state, executor_timeout, answering_for, expected):
    commands = [
        *running(task, heartbeat_timeout=60),
        command("finish", task, try_number=1, state="deferred", timeout=30),
    ]
    row = store_after(commands[: {"queued": 3, "running": 4, "deferred": 5}[state]]).get(task.key)
    proposal = time_out(Overdue(row, executor_timeout), answering_for, NOW)
    assert (proposal and proposal.type) == expected
    if proposal:
        assert (proposal.attempt_id, proposal.try_number, proposal.dispatch) == (row.attempt_id, 1, 1)


@pytest.mark.parametrize("orphans_before", [0, 2])
def test_a_stale_queued_row_cannot_end_an_attempt_that_has_started(task, orphans_before):
    *queueing, start = running(task, heartbeat_timeout=1)
    stale = store_after(queueing).get(task.key)
    store = store_after([*queueing, command("register", task, heartbeat_timeout=10**6), start])
    ledger.settle(store, time_out(Overdue(stale, 0, orphans_before), 60, NOW), NOW)
    assert (store.get(task.key).state, store.get(task.key).try_number) == ("running", 1)


@pytest.mark.parametrize(("steps", "state"), [(1, None), (2, "scheduled"), (3, "queued"), (4, "running")])
def test_a_task_whose_clock_is_ahead_is_set_back_and_otherwise_left_alone(task, steps, state):
    store = store_after(running(task)[:steps], NOW + timedelta(days=365))
    for now in (NOW, NOW + timedelta(seconds=3)):
        ledger.settle(store, time_out(Overdue(store.get(task.key)), 300, now), now)
    row = store.get(task.key)
    assert row.state == state and row.state_since <= now
