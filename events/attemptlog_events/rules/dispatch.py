"""Getting an attempt to a worker: schedule, queue and resume."""

from datetime import datetime

from attemptlog_events.commands import Queue, Resume, Schedule
from attemptlog_events.events import AttemptQueued, AttemptResumed, AttemptScheduled
from attemptlog_events.rules.ruling import UNCHANGED, Ruling, applied, invalid_state, rejected
from attemptlog_events.rules.transitions import Transition
from attemptlog_events.state import TaskState
from attemptlog_events.times import format_time
from attemptlog_events.vocabulary import SUSPENDED


def schedule(state: TaskState, command: Schedule, now: datetime) -> Ruling:
    if state.state == "scheduled":
        return UNCHANGED
    if state.due_at is not None and now < state.due_at:
        return rejected("not_due", f"try {state.try_number} is not due until {format_time(state.due_at)}")
    if state.state in (None, "up_for_retry", "up_for_reschedule"):
        return applied(AttemptScheduled(max(1, state.try_number), now))
    return invalid_state(state, command)


def queue(state: TaskState, command: Queue, now: datetime) -> Ruling:
    if state.state == "scheduled":
        return applied(AttemptQueued(state.dispatch + 1, now, command.executor, state.policy.run))
    return invalid_state(state, command)


def resume(state: TaskState, command: Resume, now: datetime) -> Ruling:
    if state.state not in SUSPENDED:
        return invalid_state(state, command)
    if command.error is not None:
        return Transition(state, now).fail("trigger", command.error, callback=True).applied()
    return applied(AttemptResumed(now, command.event))
