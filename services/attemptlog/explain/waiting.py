"""What a task is waiting for now."""

from datetime import datetime, timedelta

from attemptlog.explain.words import moment, quoted
from attemptlog_events.state import TaskState
from attemptlog_events.vocabulary import FINISHED


def waiting_for(state: TaskState) -> str:
    attempt = f"Try {state.try_number}" if state.try_number else "The task"
    behind = "".join(f" Airflow's try {it.external.try_number} waits for it." for it in state.waiting)
    return f"{attempt} {_hold(state) if state.held else _wait(state)}.{behind}"


def _hold(state: TaskState) -> str:
    process = f"pid {state.pid} on {state.hostname}" if state.hostname else "its process"
    timeout = _after(state.last_sign_of_life, state.hold_timeout or 0)
    presumed = f". With no further sign of life, it is presumed to have stopped from {timeout}"
    if state.state == "running":
        return f"is running and waits for {process} to report{presumed}"
    if state.stop_cause is not None:
        why = "passed its run timeout" if state.stop_cause == "run_timeout" else "is no longer wanted by Airflow"
        return f"{why} and waits for {process} to stop{presumed}"
    if state.state == "restarting":
        return f"was cleared and waits for {process} to stop before try {state.try_number + 1} is allocated{presumed}"
    return f"is {state.state}, but waits for {process} to stop{presumed}"


def _wait(state: TaskState) -> str:
    by = "by the scheduler" if state.policy.run is not None else "by its publisher"
    if state.external is not None and state.workload is None:
        known = f"Airflow has it as {state.observed}" if state.observed else "Airflow has not said how it ended"
        return f"has no process, and {known}; only Airflow can run it again"
    if state.awaits_locks:
        return f"waits for its locks: {', '.join(map(quoted, state.policy.locks or ()))}"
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
