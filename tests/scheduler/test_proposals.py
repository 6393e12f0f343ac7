from datetime import timedelta

import pytest

from attemptlog.client.outgoing import prepare
from attemptlog.scheduler.proposals import time_out
from attemptlog_events import ledger
from attemptlog_events.store import MemoryStore
from attemptlog_events.times import EPOCH
from tests.support.commands import command, running


def row_after(task, commands):
    store = MemoryStore()
    for each in commands:
        ledger.settle(store, prepare(each | ({"executor": "e"} if each["type"] == "queue" else {})), EPOCH)
    return store.get(task.key)


@pytest.mark.parametrize(
    ("state", "gone", "answering_for", "expected"),
    [
        ("running", {}, 59, None),
        ("running", {}, 60, "heartbeat-timeout"),
        ("running", {"e": 10}, 59, None),
        ("running", {"e": 10}, 60, "orphan"),
        ("queued", {}, 59, None),
        ("queued", {}, 60, "queue-timeout"),
        ("queued", {"e": 10}, 9, None),
        ("queued", {"e": 10}, 10, "orphan"),
        ("deferred", {}, 29, None),
        ("deferred", {"e": 10}, 30, "resume"),
    ],
)
def test_nothing_times_out_until_we_have_answered_long_enough(task, state, gone, answering_for, expected):
    commands = [
        *running(task, heartbeat_timeout=60),
        command("finish", task, try_number=1, state="deferred", timeout=30),
    ]
    row = row_after(task, commands[: {"queued": 3, "running": 4, "deferred": 5}[state]])
    proposal = time_out(row, gone, answering_for)
    assert (proposal and proposal.type) == expected
    if proposal:
        assert (proposal.attempt_id, proposal.try_number, proposal.dispatch) == (row.attempt_id, 1, 1)
    if expected == "orphan":
        assert timedelta(seconds=proposal.silent_for) == timedelta(minutes=1)
