"""How each event changes a task. Old decisions are restored through this file, so it holds no rule."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Final

from msgspec.structs import replace

from attemptlog_events import command_ids
from attemptlog_events import events as ev
from attemptlog_events.events import Event
from attemptlog_events.state import TaskState

_PAST_TIMES: Final = ("registered_at", "state_since", "queued_at", "start_date", "end_date", "last_sign_of_life")


def evolve(state: TaskState | None, event: Event) -> TaskState | None:
    """None stands for no task: before the first event, and after `TaskForgotten`."""
    if state is None:
        return created(event)
    return None if type(event) is ev.TaskForgotten else _CHANGES[type(event)](state, event)


def changed(state: TaskState, event: Event) -> TaskState:
    """For an event that the task outlives."""
    return _CHANGES[type(event)](state, event)


def created(event: Event) -> TaskState:
    if isinstance(event, ev.TaskRegistered):
        at, policy = event.at, event.policy
        identity = (event.task, policy, at, at, event.attempt_id, 0)
        return TaskState(*identity, policy.retries, at, generation=event.generation, due_at=policy.not_before)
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


def _of_a_lock(state: TaskState, event: Event) -> TaskState:
    raise ValueError(f"{type(event).__name__} happens to a lock, not to {state.task}")


def _policy_replaced(state: TaskState, event: ev.PolicyReplaced) -> TaskState:
    due_at = event.policy.not_before if state.try_number == 0 and state.state is None else state.due_at
    return replace(state, policy=event.policy, max_tries=event.max_tries, due_at=due_at)


def _scheduled(state: TaskState, event: ev.AttemptScheduled) -> TaskState:
    return replace(state, state="scheduled", state_since=event.at, try_number=event.try_number, due_at=None)


def _queued(state: TaskState, event: ev.AttemptQueued) -> TaskState:
    at = event.at
    return replace(
        state,
        state="queued",
        state_since=at,
        queued_at=at,
        dispatch=event.dispatch,
        executor=event.executor,
        run=event.run,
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
        fencing_token=event.fencing_token,
        owner_only=event.owner_only,
        run_timeout=event.run_timeout,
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
        stop_cause=None,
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
        due_at=state.policy.not_before if state.try_number == 0 else None,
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
        doubted_time=state.doubted_time,
        attempt_id=event.attempt_id,
        try_number=event.try_number,
        max_tries=event.max_tries,
        state_since=event.at,
        state="up_for_retry" if event.reason == "retry" else None,
        infra_retries_spent=0 if event.reason == "clear" else state.infra_retries_spent,
        remembered_commands=state.remembered_commands,
        imported_at_try=state.imported_at_try,
        generation=state.generation,
        due_at=event.due_at,
        fencing_token=state.fencing_token,
        waiting=state.waiting,
    )


def _set_back(state: TaskState, event: ev.ClockSetBack) -> TaskState:
    times = {name: min(time, event.to) for name in _PAST_TIMES if (time := getattr(state, name)) is not None}
    # These two were counted from when the state began. Other due times were given outright.
    error = state.state_since - times["state_since"]
    if state.due_at is not None and state.state == "up_for_retry":
        times["due_at"] = state.due_at - error
    if state.deferred_until is not None:
        times["deferred_until"] = state.deferred_until - error
    return replace(state, doubted_time=None, **times)


def _granted(state: TaskState, event: ev.LocksGranted) -> TaskState:
    return replace(state, granted_dispatch=event.dispatch, lock_tokens=event.tokens, queued_at=event.at)


def _began(state: TaskState, event: ev.WorkloadBegan) -> TaskState:
    workload = event.workload
    return replace(
        _ended(_without(state, workload.id), "scheduled", event.at, None, None),
        attempt_id=event.attempt_id,
        try_number=event.try_number,
        policy=workload.policy,
        external=workload.external,
        workload=workload,
        observed=None,
        verdict=None,
    )


def _without(state: TaskState, workload: str) -> TaskState:
    return replace(state, waiting=tuple(it for it in state.waiting if it.id != workload))


def _concluded(state: TaskState, event: ev.AttemptConcluded) -> TaskState:
    return replace(_ended(state, event.state, event.at, state.end_date or event.at, event.error), workload=None)


def _unaffected(state: TaskState, event: Event) -> TaskState:
    return state


_CHANGES: Final[dict[type[Event], Callable[[TaskState, Any], TaskState]]] = {
    ev.TaskRegistered: _created_twice,
    ev.TaskImported: _created_twice,
    ev.TaskForgotten: _unaffected,
    ev.PolicyReplaced: _policy_replaced,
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
    ev.RestartRequested: lambda s, e: replace(
        s, state="restarting", state_since=e.at, end_date=None, stop_cause=e.cause
    ),
    ev.AttemptReset: _reset,
    ev.InfraRetrySpent: lambda s, e: replace(s, max_tries=e.max_tries, infra_retries_spent=s.infra_retries_spent + 1),
    ev.AttemptArchived: _unaffected,
    ev.AttemptAllocated: _allocated,
    ev.CallbackRequested: _unaffected,
    ev.ValueStored: _unaffected,
    ev.ValuesDeleted: _unaffected,
    ev.DispatchAbandoned: lambda s, e: replace(s, state="scheduled", state_since=e.at, dispatch=e.dispatch),
    ev.ClockDoubted: lambda s, e: replace(s, doubted_time=e.log_time),
    ev.ClockConfirmed: lambda s, e: replace(
        s, doubted_time=None, last_sign_of_life=e.sign_of_life or s.last_sign_of_life
    ),
    ev.ClockSetBack: _set_back,
    ev.LocksGranted: _granted,
    ev.WorkloadWaiting: lambda s, e: replace(s, waiting=(*s.waiting, e.workload)),
    ev.WorkloadBegan: _began,
    ev.WorkloadWithdrawn: lambda s, e: _without(s, e.id),
    ev.ExternalObserved: lambda s, e: replace(s, observed=e.state, verdict=e.verdict),
    ev.AttemptConcluded: _concluded,
    ev.SlotTaken: _of_a_lock,
    ev.SlotFreed: _of_a_lock,
    ev.CommandRemembered: lambda s, e: replace(
        s, remembered_commands=command_ids.remember(s.remembered_commands, e.receipt)
    ),
}
