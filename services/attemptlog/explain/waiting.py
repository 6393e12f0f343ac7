"""What a task is waiting for now."""

from datetime import datetime, timedelta

from attemptlog.explain.words import moment
from attemptlog_events.state import TaskState
from attemptlog_events.vocabulary import FINISHED


def waiting_for(state: TaskState) -> str:
    attempt = f"Try {state.try_number}" if state.try_number else "The task"
    return f"{attempt} {_hold(state) if state.held else _wait(state)}."


def _hold(state: TaskState) -> str:
    process = f"pid {state.pid} on {state.hostname}" if state.hostname else "its process"
    timeout = _after(state.last_sign_of_life, state.hold_timeout or 0)
    presumed = f". With no further sign of life, it is presumed to have stopped from {timeout}"
    if state.state == "running":
        return f"is running and waits for {process} to report{presumed}"
    if state.state == "restarting":
        return f"was cleared and waits for {process} to stop before try {state.try_number + 1} is allocated{presumed}"
    return f"is {state.state}, but waits for {process} to stop{presumed}"


def _wait(state: TaskState) -> str:
    by = "by the scheduler" if state.policy.run is not None else "by its publisher"
    if state.state in FINISHED:
        return f"ended in {state.state} and waits for nothing; a clear would run it again"
    if state.state == "scheduled":
        return "waits to be queued " + ("by a worker that allows its command" if state.policy.run is not None else by)
    if state.state == "queued":
        timeout = _after(state.queued_at, state.policy.queue_timeout)
        return f"waits for a worker to start it; its queue timeout is at {timeout}"
    if state.state in ("deferred", "awaiting_input"):
        until = f", or to time out at {moment(state.deferred_until)}" if state.deferred_until else ""
        return f"is {state.state} and waits to be resumed{until}"
    if state.due_at is not None:
        return f"is {state.state} and waits until {moment(state.due_at)}, and then to be scheduled {by}"
    return f"waits to be scheduled {by}"


def _after(time: datetime | None, seconds: float) -> str:
    return "an unknown time" if time is None else moment(time + timedelta(seconds=seconds))
