"""What an operator does: clear and mark."""

from datetime import datetime

from attemptlog_events.commands import Clear, Mark
from attemptlog_events.events import AttemptMarked, AttemptReset, RestartRequested
from attemptlog_events.rules.ruling import UNCHANGED, Ruling, applied, rejected
from attemptlog_events.rules.transitions import Transition
from attemptlog_events.state import TaskState


def clear(state: TaskState, command: Clear, now: datetime) -> Ruling:
    if state.held:
        return clear_while_running(state, command, now)
    if state.state is None or state.state == "up_for_retry" or state.try_number == 0:
        return clear_before_it_began(state, now)
    return Transition(state, now).rerun().applied()


def clear_while_running(state: TaskState, command: Clear, now: datetime) -> Ruling:
    """The attempt keeps its identity. `Transition.stopped` replaces it once its process is known to have gone."""
    if command.prevent_running:
        return rejected("running", f"try {state.try_number} may still be running, and prevent_running is set")
    if state.state == "restarting" and state.stop_cause is None:
        return UNCHANGED
    return applied(RestartRequested(now))


def clear_before_it_began(state: TaskState, now: datetime) -> Ruling:
    """Nothing ran under this identity, so nothing is allocated: only the wait and the budgets are reset."""
    max_tries = max(0, state.try_number - 1) + state.policy.retries
    due_at = state.policy.not_before if state.try_number == 0 else None
    if (state.state, state.due_at, state.max_tries, state.infra_retries_spent) == (None, due_at, max_tries, 0):
        return UNCHANGED
    return applied(AttemptReset(max_tries, now))


def mark(state: TaskState, command: Mark, now: datetime) -> Ruling:
    """Cancels a pending clear, but a hold stays: a decree does not stop a process."""
    if state.state == command.state:
        return UNCHANGED
    return applied(AttemptMarked(command.state, now))
