"""What a worker says: start, heartbeat, finish, and the values that it stores."""

from datetime import datetime, timedelta
from typing import Final, cast

from attemptlog_events import events as ev
from attemptlog_events.commands import DeleteValue, Finish, Heartbeat, PutValue, Start
from attemptlog_events.rules.ruling import UNCHANGED, Ruling, applied, invalid_state, named, rejected
from attemptlog_events.rules.transitions import Transition, hold_ended
from attemptlog_events.state import TaskState
from attemptlog_events.vocabulary import FINISHED, FinishedState

_UNBELIEVABLE_SECONDS: Final = 1800


def start(state: TaskState, command: Start, now: datetime, sequence: int) -> Ruling:
    if state.state == "queued" and state.awaits_locks:
        return rejected("locked", f"try {state.try_number} is waiting for its locks")
    if state.state == "queued":
        # The place in the chain also rises past a task of the same name that was forgotten.
        token, policy = max(state.fencing_token + 1, sequence), state.policy
        started = ev.AttemptStarted(
            command.hostname,
            command.pid,
            policy.heartbeat_timeout,
            now,
            token,
            bool(command.owner_only),
            policy.run_timeout,
        )
        if state.reschedule_count and not state.resumed:
            # A rescheduled attempt runs from the top again, so its earlier XComs must not outlive that run.
            return applied(started, ev.ValuesDeleted(state.try_number, "xcom"))
        return applied(started)
    is_owner = state.is_owned_by(command.hostname, command.pid)
    if state.state == "running" and is_owner:
        return UNCHANGED
    if state.state == "restarting" and not is_owner:
        return _running_elsewhere(state)
    return invalid_state(state, command)


def heartbeat(state: TaskState, command: Heartbeat, now: datetime) -> Ruling:
    if not state.is_owned_by(command.hostname, command.pid):
        return _running_elsewhere(state)
    if state.state == "running" and _has_run_too_long(state, now):
        problem = f"try {state.try_number} has run longer than its run_timeout: stop its process"
        return rejected("not_running", problem, ev.HeartbeatReceived(now), ev.RestartRequested(now, "run_timeout"))
    if state.state == "running":
        return Ruling("applied", (ev.HeartbeatReceived(now),))
    sign_of_life = [ev.HeartbeatReceived(now)] if state.held else []
    return rejected("not_running", f"try {state.try_number} is {named(state)}: stop its process", *sign_of_life)


def finish(state: TaskState, command: Finish, now: datetime) -> Ruling:
    if command.state == "server_terminated":
        return acknowledge_termination(state, command, now)
    must_be_owner = command.hostname is not None or (state.held and state.owner_only)
    if must_be_owner and not state.is_owned_by(command.hostname, command.pid):
        return _running_elsewhere(state)
    if state.state == command.state:
        return applied(hold_ended(state, "worker_report")) if state.held else UNCHANGED
    if state.state != "running":
        return invalid_state(state, command)
    if command.state == "up_for_retry":
        return (
            Transition(state, now)
            .end_hold("worker_report")
            .fail(
                "worker", command.error, callback=False, end_date=command.end_date, requested_delay=command.retry_delay
            )
            .applied()
        )
    return applied(hold_ended(state, "worker_report"), _reported(command, now))


def acknowledge_termination(state: TaskState, command: Finish, now: datetime) -> Ruling:
    if not state.is_owned_by(command.hostname, command.pid):
        return _running_elsewhere(state)
    if state.state == "restarting" or (state.state in FINISHED and state.held):
        return Transition(state, now).stopped("supervisor_ack", "worker").applied()
    if state.state in FINISHED:
        return UNCHANGED
    return invalid_state(state, command)


def put_value(state: TaskState, command: PutValue, now: datetime) -> Ruling:
    if state.dispatch == 0:
        return invalid_state(state, command)
    return applied(ev.ValueStored(state.try_number, command.kind, command.key, command.value))


def delete_value(state: TaskState, command: DeleteValue, now: datetime) -> Ruling:
    if state.dispatch == 0:
        return invalid_state(state, command)
    return applied(ev.ValuesDeleted(state.try_number, command.kind, command.key))


def _has_run_too_long(state: TaskState, now: datetime) -> bool:
    if state.run_timeout is None or state.doubted_time is not None:
        return False
    # A worker that is alive does not fall silent for so long, so the log time is wrong, or the next will agree.
    silence = (now - (state.last_sign_of_life or now)).total_seconds()
    if silence > state.run_timeout + (state.hold_timeout or 0) + _UNBELIEVABLE_SECONDS:
        return False
    return (now - state.state_since).total_seconds() >= state.run_timeout


def _reported(command: Finish, now: datetime) -> ev.Event:
    if command.reschedule_date is not None:
        return ev.AttemptRescheduled(command.reschedule_date, now)
    if command.state == "deferred" or command.state == "awaiting_input":
        until = None if command.timeout is None else now + timedelta(seconds=command.timeout)
        return ev.AttemptSuspended(command.state, now, command.deferral, until)
    return ev.AttemptFinished(cast(FinishedState, command.state), command.end_date or now, now, command.error)


def _running_elsewhere(state: TaskState) -> Ruling:
    owner = "has no owner" if state.hostname is None else f"belongs to pid {state.pid} on {state.hostname}"
    return rejected("running_elsewhere", f"try {state.try_number} {owner}")
