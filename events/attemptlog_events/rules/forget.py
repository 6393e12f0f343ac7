"""Deleting a finished task."""

from datetime import datetime

from attemptlog_events.commands import Forget
from attemptlog_events.events import TaskForgotten
from attemptlog_events.identity import millisecond_of
from attemptlog_events.rules.ruling import Ruling, applied, invalid_state, rejected
from attemptlog_events.state import Successor, TaskState
from attemptlog_events.vocabulary import FINISHED


def forget(state: TaskState, command: Forget, now: datetime) -> Ruling:
    if state.state not in FINISHED:
        return invalid_state(state, command)
    if state.held:
        return rejected("invalid_state", f"try {state.try_number} is {state.state}, but its process may still run")
    if state.workload is not None or state.waiting:
        return rejected("invalid_state", "the task has a dispatch that has not ended")
    # A UUID holds the time of a command. Once that time has passed, no later task can be given it again.
    could_repeat = millisecond_of(state.clock) >= millisecond_of(now)
    return applied(TaskForgotten(now, state.generation + 1 if could_repeat else 0))


def successor_after(event: TaskForgotten, earlier: Successor | None) -> Successor | None:
    """`earlier` was left by a task of the same name before this one."""
    if not event.next_generation:
        return earlier
    earlier = earlier or Successor(0, 0)
    return Successor(max(millisecond_of(event.at), earlier.until), max(event.next_generation, earlier.generation))


def generation_at(successor: Successor | None, now: datetime) -> int:
    return successor.generation if successor is not None and millisecond_of(now) <= successor.until else 0
