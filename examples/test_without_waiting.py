"""Testing delays and timeouts by moving the clock. The fixture comes with attemptlog, and needs no servers."""

from attemptlog import Task


def test_a_retry_waits_five_minutes_and_fails_when_its_worker_falls_silent(attemptlog_embedded):
    stack, task = attemptlog_embedded, Task("etl", "nightly-1", "load")

    stack.bring(task, "up_for_retry", retries=1, retry_delay=300, heartbeat_timeout=300)
    assert stack.send({"type": "schedule", "task": task}).reason == "not_due"

    stack.advance(300)
    assert stack.bring(task, "running")["try_number"] == 2

    stack.advance(300)
    assert stack.wait_for(task, "failed")["stop_evidence"] == "presumed"
