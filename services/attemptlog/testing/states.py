"""Bringing a task to a state, with the commands that a scheduler and a worker would send."""

from collections.abc import Mapping
from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from attemptlog.base.errors import AttemptlogError, BadInput
from attemptlog.client.views import TaskView
from attemptlog_events.records import LiveAttempt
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
    row = next(stack.client.tasks(**asdict(task), fresh=True), None)
    owner = {"hostname": row.hostname, "pid": row.pid} if row is not None and row.held else _OWNER
    live: TaskView | LiveAttempt | None = row
    if policy or row is None:
        needed = {"retries": 1} if wanted == "up_for_retry" else {}
        live = stack.send({"type": "register", "task": task, **needed, **policy}).live
    while live is not None and (state := live.state) != wanted:
        decision = stack.send({"task": task, "attempt_id": live.attempt_id} | _next_step(stack, state, wanted, owner))
        live = decision.live
        # The scheduler may have taken the same step first, so what counts is where the task is now.
        if decision.reason == "locked":
            stack.wait_for(task, awaits_locks=False)
        elif live is None or live.state not in {wanted, *_ON_THE_WAY} - {state}:
            why = decision.message or f"`{decision.type}` left it {live and live.state}"
            raise AttemptlogError(f"cannot bring {task} from {state} to {wanted}: {why}")


def _next_step(stack: "Stack", state: str | None, wanted: str | None, owner: Mapping[str, Any]) -> dict[str, Any]:
    if wanted in _BY_DECREE:
        return {"type": "mark", "state": wanted}
    if wanted in (None, "scheduled") or state not in _ON_THE_WAY:
        return {"type": "schedule"}
    if state == "scheduled" or wanted == "queued":
        return {"type": "queue"}
    if state == "queued":
        return {"type": "start", **owner}
    if wanted == "restarting":
        return {"type": "clear"}
    date = {"reschedule_date": stack.now() + _RESCHEDULED_FOR} if wanted == "up_for_reschedule" else {}
    return {"type": "finish", "state": wanted, **owner, **date}
