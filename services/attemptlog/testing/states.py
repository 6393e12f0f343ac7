"""Bringing a task to a state, with the commands that a scheduler and a worker would send."""

from collections.abc import Mapping
from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from attemptlog.base.errors import AttemptlogError, BadInput
from attemptlog.client.views import TaskView
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import STATES

if TYPE_CHECKING:
    from attemptlog.testing.stack import Stack

_OWNER = {"hostname": "test-worker", "pid": 1}
_ON_THE_WAY = ("scheduled", "queued", "running")
_BY_DECREE = ("upstream_failed", "removed")
_RESCHEDULED_FOR = timedelta(minutes=5)


def bring(stack: "Stack", task: Task, wanted: str | None, policy: Mapping[str, Any]) -> None:
    if wanted is not None and wanted not in STATES:
        raise BadInput(f"{wanted!r} is not a state; they are None, {', '.join(STATES)}")
    if policy or not _exists(stack, task):
        needed = {"retries": 1} if wanted == "up_for_retry" else {}
        stack.send({"type": "register", "task": task, **needed, **policy})
    row = stack.client.task(task, fresh=True)
    while row.state != wanted:
        if row.state == "queued":
            stack.wait_for(task, awaits_locks=False)
        before = row.state
        decision = stack.send({"task": task, "attempt_id": row.attempt_id} | _next_step(row, wanted))
        row = stack.client.task(task, fresh=True)
        # The scheduler may have taken the same step first, so what counts is where the task is now.
        if row.state != wanted and (row.state == before or row.state not in _ON_THE_WAY):
            why = decision.message or f"`{decision.type}` left it {row.state}"
            raise AttemptlogError(f"cannot bring {task} from {before} to {wanted}: {why}")


def _exists(stack: "Stack", task: Task) -> bool:
    return any(stack.client.tasks(**asdict(task), fresh=True))


def _next_step(row: TaskView, wanted: str | None) -> dict[str, Any]:
    if wanted in _BY_DECREE:
        return {"type": "mark", "state": wanted}
    if row.state == "scheduled":
        return {"type": "queue"}
    if row.state == "queued":
        return {"type": "start", **_OWNER}
    if row.state != "running" or wanted in (None, "scheduled", "queued"):
        return {"type": "schedule"}
    if wanted == "restarting":
        return {"type": "clear"}
    date = {"reschedule_date": row.state_since + _RESCHEDULED_FOR} if wanted == "up_for_reschedule" else {}
    return {"type": "finish", "state": wanted, "hostname": row.hostname, "pid": row.pid, **date}
