"""External tasks: another system, such as Airflow, decides what runs, and we put a hold around each workload.

Nothing here retries, reruns or stops a task of its own accord.
"""

from datetime import datetime
from typing import Final

from attemptlog_events import events as ev
from attemptlog_events import limits
from attemptlog_events.commands import Command, Dispatch, ExternalPair, Finish, Observe, Stop, Withdraw
from attemptlog_events.evolve import created
from attemptlog_events.identity import new_attempt_id
from attemptlog_events.policy import policy_of
from attemptlog_events.rules.ruling import UNCHANGED, Ruling, applied, rejected
from attemptlog_events.rules.transitions import Transition
from attemptlog_events.state import Archive, External, TaskState, Workload
from attemptlog_events.vocabulary import FINISHED, State, StateName

# What the other system decides, and what may only end a hold or a claim.
THEIRS: Final = frozenset({"register", "schedule", "clear", "mark", "resume"})
REPORTS: Final = frozenset({"finish", "executor-event", "heartbeat-timeout", "queue-timeout", "orphan"})


def dispatch(
    state: TaskState | None, command: Dispatch, now: datetime, archive: Archive, generation: int = 0
) -> Ruling:
    assert command.command_id is not None
    policy, external = policy_of(command.policy), _external(command.external)
    if state is None:
        workload = Workload(command.command_id, external, policy, now, command.executor)
        registered = ev.TaskRegistered(command.task, policy, external.id, now, generation)
        return applied(registered, *_begin(Transition(created(registered), now), workload).applied().events)
    if not state.is_external and state.policy.run is not None:
        return rejected("invalid_state", "the task was submitted to workers, so it cannot also be dispatched")
    if len(state.waiting) >= limits.WAITING_WORKLOADS:
        return rejected("invalid_state", f"{len(state.waiting)} dispatches are already waiting for this task")
    id_was_used = (
        external.id == state.attempt_id
        or any(external.id == other.external.id for other in state.waiting)
        or archive.archived_try(state.task.key, external.id) is not None
    )
    workload = Workload(command.command_id, external, policy, now, command.executor, command.previous, id_was_used)
    if state.held or state.workload is not None:
        # Not `restarting`, which would let a slow scheduler's stale dispatch stop a healthy attempt.
        return applied(ev.WorkloadWaiting(workload))
    return _begin(Transition(state, now), workload).applied()


def stop(state: TaskState, command: Stop, now: datetime) -> Ruling:
    if not state.is_external:
        return _not_external(command)
    return applied(ev.RestartRequested(now, "stop")) if state.state == "running" else UNCHANGED


def withdraw(state: TaskState, command: Withdraw, now: datetime) -> Ruling:
    if not state.is_external:
        return _not_external(command)
    if any(it.id == command.workload for it in state.waiting):
        return applied(ev.WorkloadWithdrawn(command.workload))
    if state.held or state.workload is None or state.workload.id != command.workload:
        return UNCHANGED
    moves = Transition(state, now).record(ev.WorkloadWithdrawn(command.workload))
    return _conclude(moves, "awaiting_input", None).applied()


def observe(state: TaskState, command: Observe, now: datetime) -> Ruling:
    if state.external is None:
        return _not_external(command)
    if not _is_live(state, _external(command.external)):
        return rejected("archived", f"the live attempt is their try {state.external.try_number}, {state.external.id}")
    if command.state == state.observed and command.action is None:
        return UNCHANGED
    verdict = _verdict(command.state, state.verdict)
    observed = ev.ExternalObserved(command.state, verdict, command.action, command.by)
    if state.workload is not None or verdict is None or verdict == state.state:
        return applied(observed)
    return applied(observed, ev.AttemptConcluded(verdict, now, state.error))


def refuse(command: Command) -> Ruling:
    return rejected(
        "invalid_state", f"the task is dispatched by another system, such as Airflow: {command.type} it there"
    )


def confine(ruling: Ruling, state: TaskState, command: Command, now: datetime) -> Ruling:
    """Cuts the ordinary ruling on one of REPORTS down to the end of the hold, or of a claim that never started."""
    if ruling.outcome != "applied":
        return ruling
    if not state.held:
        return applied(ev.DispatchAbandoned(state.dispatch, now))
    moves = Transition(state, now).record(next(it for it in ruling.events if isinstance(it, ev.HoldEnded)))
    # Their supervisor exits cleanly after an ordinary failure too, so only they know the outcome.
    went_well = isinstance(command, Finish) and command.state == "success"
    return _conclude(moves, "awaiting_input" if went_well else "failed", getattr(command, "error", None)).applied()


def _conclude(moves: Transition, otherwise: State, error: str | None) -> Transition:
    moves.record(ev.AttemptConcluded(moves.state.verdict or otherwise, moves.now, error))
    return _begin(moves, moves.state.waiting[0]) if moves.state.waiting else moves


def _begin(moves: Transition, workload: Workload) -> Transition:
    """Takes their UUID and try wherever that keeps ours unique and rising."""
    state, theirs = moves.state, workload.external
    if state.try_number == 0:
        return moves.record(ev.WorkloadBegan(workload, theirs.id, max(1, theirs.try_number), moves.now))
    if not _is_live(state, theirs):
        number = max(theirs.try_number, state.try_number + 1)
        attempt_id = (
            new_attempt_id(state.task, number, moves.now, state.generation) if workload.id_was_used else theirs.id
        )
        moves.archive("superseded", workload.previous if workload.previous in FINISHED else state.state)
        moves.record(ev.AttemptAllocated(attempt_id, number, "superseded", state.max_tries, moves.now))
    return moves.record(ev.WorkloadBegan(workload, moves.state.attempt_id, moves.state.try_number, moves.now))


def _is_live(state: TaskState, theirs: External) -> bool:
    """An imported task has their pair as its own."""
    live = state.external or External(state.attempt_id, state.try_number)
    return (live.id, live.try_number) == (theirs.id, theirs.try_number)


def _verdict(theirs: StateName, earlier: State | None) -> State | None:
    """Our state for an attempt that has no workload. None while they still expect it to run."""
    if theirs == "null" or theirs == "restarting" or theirs == "up_for_retry":
        return earlier if earlier in FINISHED else "failed"
    return None if theirs in ("scheduled", "queued", "running") else theirs


def _external(pair: ExternalPair) -> External:
    return External(pair.id, pair.try_number, pair.region)


def _not_external(command: Command) -> Ruling:
    return rejected("invalid_state", f"{command.type} applies only to a task that `dispatch` has run")
