"""The memory of which task an attempt has."""

import uuid

from attemptlog.api.shared import attempt_tasks
from attemptlog_events import Task


def test_it_keeps_the_attempts_in_use_and_drops_the_others(monkeypatch):
    monkeypatch.setattr(attempt_tasks, "_GENERATION_BYTES", 10_000)
    known, ids = attempt_tasks.AttemptTasks(), [uuid.uuid4() for _ in range(500)]
    for number, attempt_id in enumerate(ids):
        known.put(attempt_id, Task("etl", f"run-{number}", "load"))
        assert known.get(ids[0]) == Task("etl", "run-0", "load")
    assert known.get(ids[-1]).run_id == "run-499"
    assert not any(map(known.get, ids[1:400]))
