"""What the platform observes: executor events, timeouts and orphans."""

from datetime import datetime
from typing import Final

from attemptlog_events.commands import ExecutorEvent, HeartbeatTimeout, Orphan, QueueTimeout
from attemptlog_events.events import QueueTimedOut
from attemptlog_events.rules.locks import has_unclaimed_slots
from attemptlog_events.rules.ruling import UNCHANGED, Ruling, applied, invalid_state, rejected
from attemptlog_events.rules.transitions import Transition
from attemptlog_events.state import TaskState

_QUEUE_TIMEOUTS_TO_FAIL: Final = 3


def executor_event(state: TaskState, command: ExecutorEvent, now: datetime) -> Ruling:
    if state.held and not command.started:
        # A duplicate workload that lost the start says nothing about the one that won.
        return UNCHANGED
    if state.held:
        return Transition(state, now).stopped("executor_event", "executor", command.error).applied()
    if state.state == "queued":
        return Transition(state, now).platform_failure("executor", command.error).applied()
    return UNCHANGED


def heartbeat_timeout(state: TaskState, command: HeartbeatTimeout, now: datetime) -> Ruling:
    if not state.held:
        return invalid_state(state, command)
    if too_soon := _not_due("the last sign of life", state.last_sign_of_life, state.hold_timeout, now):
        return too_soon
    return Transition(state, now).stopped("presumed", "heartbeat_timeout").applied()


def queue_timeout(state: TaskState, command: QueueTimeout, now: datetime) -> Ruling:
    if has_unclaimed_slots(state):
        # Scheduled again, it would only take the slots once more.
        too_soon = _not_due("the grant of its locks", state.queued_at, state.policy.queue_timeout, now)
        error = "its publisher did not queue it after its locks were granted"
        return too_soon or Transition(state, now).platform_failure("queue_timeout", error).applied()
    if state.state != "queued":
        return invalid_state(state, command)
    if state.awaits_locks:
        return rejected(
            "not_due", "the attempt is waiting for its locks, and its queue timeout counts from their grant"
        )
    if too_soon := _not_due("the queueing", state.queued_at, state.policy.queue_timeout, now):
        return too_soon
    if state.queue_timeouts + 1 >= _QUEUE_TIMEOUTS_TO_FAIL:
        return Transition(state, now).platform_failure("queue_timeout").applied()
    return applied(QueueTimedOut(state.queue_timeouts + 1, now))


def orphan(state: TaskState, command: Orphan, now: datetime) -> Ruling:
    if state.held and (too_soon := _not_due("the last sign of life", state.last_sign_of_life, command.silent_for, now)):
        return too_soon
    if state.state in ("queued", "running"):
        return Transition(state, now).end_hold("presumed").spend_infra_retry().allocate("orphan").applied()
    if state.held:
        return Transition(state, now).stopped("presumed", "executor").applied()
    return invalid_state(state, command)


def _not_due(what: str, since: datetime | None, seconds: float | None, now: datetime) -> Ruling | None:
    if since is None or seconds is None or (waited := (now - since).total_seconds()) >= seconds:
        return None
    return rejected("not_due", f"{what} was {waited:g} s ago, which is less than {seconds:g} s")
