"""Which command to propose for a row. The row may be stale, so each is guarded and the writer checks it again."""

from collections.abc import Mapping
from typing import Any

from attemptlog_events import commands
from attemptlog_events.commands import Command
from attemptlog_events.state import TaskState
from attemptlog_events.times import format_time


def schedule(row: TaskState) -> Command:
    return commands.Schedule(**_guards(row))


def time_out(row: TaskState, gone: Mapping[str, float], answering_for: float) -> Command | None:
    """For one of `overdue_tasks`. None while the silence may be our own doing.

    `gone` has the executors that stopped announcing themselves, each with its timeout.
    """
    heartbeat_timeout = row.hold_timeout if row.held and row.hold_timeout is not None else row.policy.heartbeat_timeout
    executor_timeout = gone.get(row.executor or "")
    executor_is_gone = executor_timeout is not None and answering_for >= executor_timeout
    # Never less than the heartbeat timeout: that is how long a cut-off supervisor may take to kill its task.
    orphan = commands.Orphan(**_guards(row), silent_for=heartbeat_timeout, note=f"executor {row.executor} is gone")
    if row.held:
        if answering_for < heartbeat_timeout:
            return None
        return orphan if executor_is_gone else commands.HeartbeatTimeout(**_guards(row))
    if row.state == "queued":
        if executor_timeout is not None:
            return orphan if executor_is_gone else None
        waited = answering_for >= min(heartbeat_timeout, row.policy.queue_timeout)
        return commands.QueueTimeout(**_guards(row)) if waited else None
    if row.deferred_until is None:
        return None
    if answering_for < min(heartbeat_timeout, (row.deferred_until - row.state_since).total_seconds()):
        return None
    return commands.Resume(**_guards(row), error=f"the wait timed out at {format_time(row.deferred_until)}")


def _guards(row: TaskState) -> dict[str, Any]:
    return {"task": row.task, "attempt_id": row.attempt_id, "try_number": row.try_number, "dispatch": row.dispatch}
