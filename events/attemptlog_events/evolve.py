"""How each event changes a task. Old decisions are restored through this file, so it holds no rule."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Final

from msgspec.structs import replace

from attemptlog_events import command_ids
from attemptlog_events import events as ev
from attemptlog_events.events import Event
from attemptlog_events.state import TaskState


def evolve(state: TaskState | None, event: Event) -> TaskState:
    if state is not None:
        return _CHANGES[type(event)](state, event)
    if isinstance(event, ev.TaskRegistered):
        at = event.at
        return TaskState(event.task, event.policy, at, at, event.attempt_id, 0, event.policy.retries, at)
    if isinstance(event, ev.TaskImported):
        return event.imported
    raise ValueError(f"{type(event).__name__} happened to a task that does not exist")


def evolve_all(state: TaskState | None, events: Iterable[Event], now: datetime) -> TaskState | None:
    """Applies the events of one decision. Even with none, the task's clock moves to the decision's time."""
    for event in events:
        state = evolve(state, event)
    return state if state is None or state.clock == now else replace(state, clock=now)


def _created_twice(state: TaskState, event: Event) -> TaskState:
    raise ValueError(f"{type(event).__name__} happened to {state.task}, which already exists")


def _scheduled(state: TaskState, event: ev.AttemptScheduled) -> TaskState:
    return replace(state, state="scheduled", state_since=event.at, try_number=event.try_number, due_at=None)


def _queued(state: TaskState, event: ev.AttemptQueued) -> TaskState:
    at = event.at
    return replace(
        state, state="queued", state_since=at, queued_at=at, dispatch=event.dispatch, executor=event.executor
    )


def _started(state: TaskState, event: ev.AttemptStarted) -> TaskState:
    return replace(
        state,
        state="running",
        state_since=event.at,
        start_date=state.start_date or event.at,
        end_date=None,
        queue_timeouts=0,
        hostname=event.hostname,
        pid=event.pid,
        held=True,
        hold_timeout=event.heartbeat_timeout,
        last_sign_of_life=event.at,
        heartbeats=0,
    )


def _ended(state: TaskState, ended_as: str, at: datetime, end_date: datetime | None, error: str | None) -> TaskState:
    """Ends a run, and with it whatever the attempt was waiting for."""
    return replace(
        state,
        state=ended_as,
        state_since=at,
        end_date=end_date,
        error=error,
        due_at=None,
        deferral=None,
        deferred_until=None,
        resumed=False,
        resume_event=None,
    )


def _rescheduled(state: TaskState, event: ev.AttemptRescheduled) -> TaskState:
    state = _ended(state, "up_for_reschedule", event.at, None, None)
    return replace(state, due_at=event.due_at, reschedule_count=state.reschedule_count + 1)


def _suspended(state: TaskState, event: ev.AttemptSuspended) -> TaskState:
    state = _ended(state, event.state, event.at, None, None)
    return replace(state, deferral=event.deferral, deferred_until=event.until)


def _resumed(state: TaskState, event: ev.AttemptResumed) -> TaskState:
    return replace(
        state, state="scheduled", state_since=event.at, deferred_until=None, resumed=True, resume_event=event.payload
    )


def _reset(state: TaskState, event: ev.AttemptReset) -> TaskState:
    return replace(
        state,
        state=None,
        state_since=event.at,
        due_at=None,
        end_date=None,
        max_tries=event.max_tries,
        infra_retries_spent=0,
    )


def _allocated(state: TaskState, event: ev.AttemptAllocated) -> TaskState:
    return TaskState(
        task=state.task,
        policy=state.policy,
        registered_at=state.registered_at,
        clock=state.clock,
        attempt_id=event.attempt_id,
        try_number=event.try_number,
        max_tries=event.max_tries,
        state_since=event.at,
        state="up_for_retry" if event.reason == "retry" else None,
        infra_retries_spent=0 if event.reason == "clear" else state.infra_retries_spent,
        remembered_commands=state.remembered_commands,
        imported_at_try=state.imported_at_try,
        due_at=event.due_at,
    )


def _unaffected(state: TaskState, event: Event) -> TaskState:
    return state


_CHANGES: Final[dict[type[Event], Callable[[TaskState, Any], TaskState]]] = {
    ev.TaskRegistered: _created_twice,
    ev.TaskImported: _created_twice,
    ev.PolicyReplaced: lambda s, e: replace(s, policy=e.policy, max_tries=e.max_tries),
    ev.AttemptScheduled: _scheduled,
    ev.AttemptQueued: _queued,
    ev.QueueTimedOut: lambda s, e: replace(s, state="scheduled", state_since=e.at, queue_timeouts=e.count),
    ev.AttemptStarted: _started,
    ev.HeartbeatReceived: lambda s, e: replace(s, last_sign_of_life=e.at, heartbeats=s.heartbeats + 1),
    ev.HoldEnded: lambda s, e: replace(s, held=False, stop_evidence=e.evidence),
    ev.AttemptFinished: lambda s, e: _ended(s, e.state, e.at, e.end_date, e.error),
    ev.AttemptFailed: lambda s, e: _ended(s, "failed", e.at, e.end_date, e.error),
    ev.AttemptMarked: lambda s, e: _ended(s, e.state, e.at, s.end_date or e.at, s.error),
    ev.AttemptRescheduled: _rescheduled,
    ev.AttemptSuspended: _suspended,
    ev.AttemptResumed: _resumed,
    ev.RestartRequested: lambda s, e: replace(s, state="restarting", state_since=e.at, end_date=None),
    ev.AttemptReset: _reset,
    ev.InfraRetrySpent: lambda s, e: replace(s, max_tries=e.max_tries, infra_retries_spent=s.infra_retries_spent + 1),
    ev.AttemptArchived: _unaffected,
    ev.AttemptAllocated: _allocated,
    ev.CallbackRequested: _unaffected,
    ev.ValueStored: _unaffected,
    ev.ValuesDeleted: _unaffected,
    ev.CommandRemembered: lambda s, e: replace(
        s, remembered_commands=command_ids.remember(s.remembered_commands, e.receipt)
    ),
}
