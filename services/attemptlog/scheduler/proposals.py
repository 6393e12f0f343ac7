"""Which command to propose for a row. The row may be stale, so each is guarded and the writer checks it again."""

from datetime import datetime
from typing import Any

from attemptlog_events import commands
from attemptlog_events.commands import Command
from attemptlog_events.rules.clock import TOLERANCE
from attemptlog_events.rules.locks import has_unclaimed_slots
from attemptlog_events.state import TaskState
from attemptlog_events.times import format_time
from attemptlog_projections.due import ORPHANS_IN_A_ROW, Overdue


def schedule(row: TaskState) -> Command:
    return commands.Schedule(**_guards(row))


def is_ahead(row: TaskState, now: datetime) -> bool:
    """Whether a wrong log time has put the task's clock into the future."""
    return max(row.state_since, row.last_sign_of_life or row.state_since) > now + TOLERANCE


def time_out(overdue: Overdue, answering_for: float, now: datetime) -> Command | None:
    """None while the silence may be our own doing."""
    row = overdue.row
    heartbeat_timeout = row.hold_timeout if row.held and row.hold_timeout is not None else row.policy.heartbeat_timeout
    if row.held:
        # Also if its executor is gone: an `orphan` spends no retry, so a job that kills its worker would never end.
        return commands.HeartbeatTimeout(**_guards(row)) if answering_for >= heartbeat_timeout else None
    if is_ahead(row, now):
        # It is rejected, but shows the writer the right time.
        return commands.HeartbeatTimeout(**_guards(row), if_state=row.state or "null")
    if row.state == "queued" and overdue.executor_timeout is not None:
        return _abandoned(overdue) if answering_for >= overdue.executor_timeout else None
    if row.state == "queued" or has_unclaimed_slots(row):
        waited = answering_for >= min(heartbeat_timeout, row.policy.queue_timeout)
        return commands.QueueTimeout(**_guards(row)) if waited else None
    if row.deferred_until is None:
        return None
    if answering_for < min(heartbeat_timeout, (row.deferred_until - row.state_since).total_seconds()):
        return None
    return commands.Resume(**_guards(row), error=f"the wait timed out at {format_time(row.deferred_until)}")


def _abandoned(overdue: Overdue) -> Command:
    """The attempt may have started since the row was written, and then only its heartbeats count."""
    guards, gone = _guards(overdue.row), f"executor {overdue.row.executor} is gone"
    if overdue.orphans_before < ORPHANS_IN_A_ROW:
        return commands.Orphan(**guards, if_state="queued", note=gone)
    error = f"{gone} without starting it, as were those of the {ORPHANS_IN_A_ROW} tries before; it may be killing them"
    return commands.ExecutorEvent(**guards, if_state="queued", state="failed", started=False, error=error)


def _guards(row: TaskState) -> dict[str, Any]:
    return {"task": row.task, "attempt_id": row.attempt_id, "try_number": row.try_number, "dispatch": row.dispatch}
