"""Run, heartbeat and state. Each is one command, and its answer comes from the writer's decision alone."""

from typing import Any

from attemptlog.api.execution.caller import Caller
from attemptlog.api.execution.deferral import resumption
from attemptlog.api.execution.models import HeartbeatRequest, RunRequest, StateReport
from attemptlog_events import limits
from attemptlog_events.records import RunContext
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import SUSPENDED

_DEFERRAL_FIELDS = ("classpath", "trigger_kwargs", "queue", "next_method", "next_kwargs")


async def run(caller: Caller, body: RunRequest) -> dict[str, Any]:
    """The run response in the newest version."""
    start: dict[str, object] = {"type": "start", "hostname": body.hostname, "pid": body.pid}
    decision = await caller.send(start | {"owner_only": True} if body.owner_only else start)
    task, live, context = decision.task, decision.live, decision.context
    if task is None or live is None or context is None:
        raise RuntimeError(f"the writer accepted a start without giving its context: {decision}")
    caller.started(live.dispatch)
    next_method, next_kwargs = resumption(context.deferral, context.event)
    return {
        "dag_run": _dag_run(task, context),
        "max_tries": live.max_tries,
        "should_retry": live.try_number <= live.max_tries,
        "task_reschedule_count": context.reschedule_count,
        "first_task_reschedule_start_date": context.start_date if context.reschedule_count else None,
        "start_date": context.start_date if next_method else None,
        "next_method": next_method,
        "next_kwargs": next_kwargs,
        "heartbeat_timeout": decision.heartbeat_timeout,
        "run_timeout": context.run_timeout,
        "fencing_token": context.fencing_token,
        "lock_tokens": context.lock_tokens,
    }


async def heartbeat(caller: Caller, body: HeartbeatRequest) -> None:
    await caller.send({"type": "heartbeat", "hostname": body.hostname, "pid": body.pid})


async def report_state(caller: Caller, body: StateReport) -> None:
    """No command id is needed: a resend finds the attempt in that state already, archived, or on a later dispatch."""
    state = body.state.value
    command: dict[str, object] = {"type": "finish", "state": state, "end_date": body.end_date}
    # Half an owner is passed on as none, which the writer refuses where it needs one.
    if state != "server_terminated" or None not in (body.hostname, body.pid):
        command.update(hostname=body.hostname, pid=body.pid)
    if body.retry_reason:
        command["error"] = _storable(body.retry_reason)
    if state == "up_for_retry":
        command["retry_delay"] = _within_limits(body.retry_delay_seconds)
    elif state == "up_for_reschedule":
        command["reschedule_date"] = body.reschedule_date
    elif state in SUSPENDED:
        timeout = body.trigger_timeout if state == "deferred" else body.timeout
        command["timeout"] = None if timeout is None else _within_limits(timeout.total_seconds())
        command["deferral"] = {name: value for name in _DEFERRAL_FIELDS if (value := getattr(body, name)) is not None}
    await caller.send({name: value for name, value in command.items() if value is not None})


def _storable(text: str) -> str:
    return text.replace("\0", "")[: limits.TEXT_CHARACTERS].encode(errors="replace").decode()


def _within_limits(seconds: float | None) -> float | None:
    """A sensor that is past its deadline defers with a negative timeout. Refusing that would lose its report."""
    return None if seconds is None else min(max(seconds, 0), limits.DURATION_SECONDS)


def _dag_run(task: Task, context: RunContext) -> dict[str, Any]:
    return {
        "dag_id": task.dag_id,
        "run_id": task.run_id,
        "run_type": "manual",
        "state": "running",
        "logical_date": context.logical_date,
        "data_interval_start": context.logical_date,
        "data_interval_end": context.logical_date,
        "run_after": context.logical_date or context.registered_at,
        "start_date": context.registered_at,
        "end_date": None,
        "conf": {},
        "consumed_asset_events": [],
        "triggering_user_name": None,
        "partition_key": None,
    }
