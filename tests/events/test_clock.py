"""One wrong log time neither stays with a task nor times out a live worker."""

import pytest

from tests.events.conftest import after
from tests.support.commands import OWNER, command, running

YEAR = 365 * 86400


@pytest.fixture
def beat(task):
    return command("heartbeat", task, try_number=1, **OWNER)


@pytest.fixture
def time_out(task):
    return command("heartbeat-timeout", task)


@pytest.mark.parametrize("wrong", ["heartbeat", "rejected"])
def test_a_dead_worker_times_out_after_a_time_far_ahead(send, task, beat, time_out, wrong):
    send(*running(task))
    send(beat if wrong == "heartbeat" else command("queue", task), at=after(YEAR))
    assert send(time_out, at=after(10)).reason == "not_due"
    assert send(time_out, at=after(11)).reason == "not_due"
    decision = send(time_out, at=after(310))
    assert (decision.at, decision.live.state) == (after(310), "failed")


def test_a_task_registered_at_a_wrong_time_recovers(send, task, time_out):
    send(command("register", task), at=after(YEAR))
    send(*running(task), at=after(0))
    assert send(time_out, at=after(299)).reason == "not_due"
    assert send(time_out, at=after(300)).live.state == "failed"


def test_a_time_far_behind_does_not_shorten_the_lease(send, task, beat, time_out):
    send(*running(task))
    # Sent at 200, so its worker may run until 500.
    assert send(beat, at=after(-YEAR)).at == after(0)
    assert send(time_out, at=after(400)).reason == "not_due"
    assert send(time_out, at=after(700)).live.state == "failed"


def test_a_clock_slightly_ahead_does_not_time_out_early(send, task, time_out):
    send(*running(task, heartbeat_timeout=30))
    send(command("queue", task), at=after(50))
    assert send(time_out, at=after(5)).reason == "not_due"


def test_waits_counted_from_the_wrong_time_are_counted_again(send, task):
    send(*running(task, retries=1, retry_delay=60))
    send(command("finish", task, try_number=1, state="up_for_retry"), at=after(YEAR))
    assert send(command("schedule", task), at=after(5)).reason == "not_due"
    assert send(command("schedule", task), at=after(6)).live.due_at == after(65)
    assert send(command("schedule", task), at=after(65)).live.state == "scheduled"


def test_a_heartbeat_far_ahead_does_not_pass_the_run_timeout(send, task, beat):
    send(*running(task, run_timeout=100))
    outcomes = [send(beat, at=after(seconds)).outcome for seconds in (YEAR, 10, 15, 99, 120)]
    assert outcomes == ["applied"] * 4 + ["rejected"]
