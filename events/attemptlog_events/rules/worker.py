"""What a worker says: start, heartbeat, finish, and the values that it stores."""

from datetime import datetime, timedelta
from typing import cast

from attemptlog_events import events as ev
from attemptlog_events.commands import DeleteValue, Finish, Heartbeat, PutValue, Start
from attemptlog_events.rules.ruling import UNCHANGED, Ruling, applied, invalid_state, named, rejected
from attemptlog_events.rules.transitions import Transition, hold_ended
from attemptlog_events.state import TaskState
from attemptlog_events.vocabulary import FINISHED, FinishedState


def start(state: TaskState, command: Start, now: datetime) -> Ruling:
    if state.state == "queued":
        started = ev.AttemptStarted(command.hostname, command.pid, state.policy.heartbeat_timeout, now)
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
    if state.state == "running":
        return Ruling("applied", (ev.HeartbeatReceived(now),))
    sign_of_life = [ev.HeartbeatReceived(now)] if state.held else []
    return rejected("not_running", f"try {state.try_number} is {named(state)}: stop its process", *sign_of_life)


def finish(state: TaskState, command: Finish, now: datetime) -> Ruling:
    if command.state == "server_terminated":
        return acknowledge_termination(state, command, now)
    if command.hostname is not None and not state.is_owned_by(command.hostname, command.pid):
        return _running_elsewhere(state)
    if state.state == command.state:
        return UNCHANGED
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
