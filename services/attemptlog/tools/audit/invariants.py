"""The lifecycle's invariants, checked on recorded events. Nothing here calls a rule, so a faulty rule is caught too."""

from collections.abc import Callable, Sequence
from typing import Any, Final

from attemptlog_events import events as ev
from attemptlog_events.records import Decision
from attemptlog_events.state import Archive, ArchivedAttempt, Slot, TaskState
from attemptlog_events.vocabulary import FINISHED

_CONTINUING: Final = (ev.AttemptSuspended, ev.AttemptRescheduled, ev.AttemptResumed)
_WHILE_REJECTING: Final = (ev.HeartbeatReceived, ev.ClockDoubted, ev.ClockConfirmed, ev.ClockSetBack)
_WITNESSES: Final = {
    "worker_report": ("finish",),
    "supervisor_ack": ("finish",),
    "executor_event": ("executor-event",),
    "presumed": ("heartbeat-timeout", "orphan"),
}


class Violation(Exception):
    def __init__(self, invariant: int, field: str, problem: str) -> None:
        super().__init__(f"invariant {invariant} is broken: {problem}")
        self.field = field


def check_invariants(before: TaskState | None, decision: Decision, archive: Archive) -> None:
    """Raises Violation. `before` and `archive` are the task as the previous decision left it."""
    events, live = decision.events, decision.live
    if decision.outcome == "rejected" and not all(map(_may_come_with_a_rejection, events)):
        raise Violation(6, "events", "a rejected command changed the task")
    if live is None or decision.task is None:
        if events:
            raise Violation(6, "live", "the decision has events but no live attempt")
        return
    attempt = _Attempt(before, decision, archive)
    for event in events:
        if (step := _STEPS.get(type(event))) is not None:
            step(attempt, event)
    if attempt.archived:
        raise Violation(1, "events", f"try {attempt.number} was archived and no replacement was allocated")
    if live.try_number != attempt.number:
        raise Violation(1, "live.try_number", f"the live try is {live.try_number}; the events give {attempt.number}")
    if live.attempt_id.int != attempt.id.int:
        raise Violation(1, "live.attempt_id", "the live attempt's UUID changed with no allocation")
    if not attempt.held and live.state in ("running", "restarting"):
        raise Violation(4, "live.state", f"the attempt is {live.state} but not held")


def check_limit(before: Sequence[Slot], decision: Decision) -> None:
    """Raises Violation. `before` are the slots of the decision's lock that were taken until then."""
    for slot in (event.slot for event in decision.events if type(event) is ev.SlotTaken):
        if len(before) >= (limit := min(it.limit for it in (*before, slot))):
            raise Violation(7, "events", f"the lock {slot.lock!r} has more holders than its limit of {limit}")
        if any(it.token >= slot.token for it in before):
            raise Violation(7, "events", f"the token {slot.token} of the lock {slot.lock!r} did not rise")


def _may_come_with_a_rejection(event: ev.Event) -> bool:
    """What the command's arrival shows, whatever it asked for."""
    return isinstance(event, _WHILE_REJECTING) or (type(event) is ev.RestartRequested and event.cause == "run_timeout")


class _Attempt:
    """Follows the live attempt's identity and hold through one decision."""

    __slots__ = ("archive", "archived", "before", "decision", "evidence", "held", "id", "number")

    def __init__(self, before: TaskState | None, decision: Decision, archive: Archive) -> None:
        self.decision, self.archive, self.archived = decision, archive, False
        first = decision.events[0] if decision.events else None
        if before is None and type(first) is ev.TaskImported:
            before = first.imported
        self.before = before
        if before is not None:
            self.id, self.number, self.held = before.attempt_id, before.try_number, before.held
            self.evidence = before.stop_evidence
        elif type(first) is ev.TaskRegistered:
            self.id, self.number, self.held, self.evidence = first.attempt_id, 0, False, "never_started"
        else:
            raise Violation(1, "live", "the task has a live attempt but was never registered")

    @property
    def key(self) -> str:
        assert self.decision.task is not None
        return self.decision.task.key

    def schedule(self, event: ev.AttemptScheduled) -> None:
        if event.try_number != max(1, self.number):
            raise Violation(2, "events", f"a schedule turned try {self.number} into try {event.try_number}")
        self.number = event.try_number

    def start(self, event: ev.AttemptStarted) -> None:
        if self.number == 0:
            raise Violation(2, "events", "try 0 was started")
        if self.held:
            raise Violation(4, "events", f"try {self.number} was started while it was held")
        if (before := self.before) and before.policy.locks and before.granted_dispatch != before.dispatch:
            raise Violation(7, "events", f"try {self.number} was started without its locks")
        self.held = True

    def begin_workload(self, event: ev.WorkloadBegan) -> None:
        if self.held:
            raise Violation(4, "events", f"a workload was let go while try {self.number} was held")
        if self.number and (event.attempt_id, event.try_number) != (self.id, self.number):
            raise Violation(1, "live.attempt_id", f"a workload replaced try {self.number} with no allocation")
        self.id, self.number = event.attempt_id, event.try_number

    def end_hold(self, event: ev.HoldEnded) -> None:
        if not self.held:
            raise Violation(4, "events", f"a hold on try {self.number} ended, but it had none")
        if self.decision.type not in _WITNESSES.get(event.evidence, ()):
            invariant = 5 if event.evidence == "supervisor_ack" else 4
            raise Violation(invariant, "events", f"a {self.decision.type} is no evidence of the kind {event.evidence}")
        self.held, self.evidence = False, event.evidence

    def put_in_archive(self, event: ev.AttemptArchived) -> None:
        old = event.attempt
        if old.try_number < 1:
            raise Violation(2, "archived.try_number", "try 0 was archived")
        if old.state not in FINISHED:
            raise Violation(1, "archived.state", f"try {old.try_number} was archived as {old.state}")
        if self.archived or self.archive.has_archived(self.key, old.try_number):
            raise Violation(1, "archived.try_number", f"try {old.try_number} was archived twice")
        if old.archive_reason != "import":
            self._retire(old)
        elif old.try_number >= self.number:
            raise Violation(1, "events", f"the imported try {old.try_number} is not below the live one")

    def allocate(self, event: ev.AttemptAllocated) -> None:
        if not self.archived:
            raise Violation(1, "events", f"try {event.try_number} was allocated and try {self.number} not archived")
        # The tries of an external task that were never dispatched leave gaps.
        if event.try_number <= self.number or (event.try_number > self.number + 1 and event.reason != "superseded"):
            raise Violation(1, "live.try_number", f"try {event.try_number} follows try {self.number}")
        if event.attempt_id == self.id or self.archive.archived_try(self.key, event.attempt_id) is not None:
            raise Violation(1, "live.attempt_id", f"try {event.try_number} has the UUID of an earlier try")
        if any(isinstance(other, _CONTINUING) for other in self.decision.events):
            raise Violation(3, "events", "a deferral, a wait for input or a reschedule replaced the attempt")
        self.id, self.number, self.evidence, self.archived = event.attempt_id, event.try_number, "never_started", False

    def forget(self, event: ev.TaskForgotten) -> None:
        before = self.before
        if self.held or before is None or before.state not in FINISHED or before.workload or before.waiting:
            raise Violation(4, "events", f"the task was forgotten while try {self.number} was unfinished or held")
        if self.decision.type != "forget":
            raise Violation(6, "events", f"a {self.decision.type} deleted the task")

    def _retire(self, old: ArchivedAttempt) -> None:
        if (old.attempt_id, old.try_number) != (self.id, self.number):
            raise Violation(1, "archived.attempt_id", f"the archived attempt is not the live one, try {self.number}")
        if self.held:
            raise Violation(4, "archived", f"try {self.number} was replaced while it was held")
        if old.stop_evidence != self.evidence:
            problem = f"the archive says {old.stop_evidence}, but the evidence was {self.evidence}"
            raise Violation(4, "archived.stop_evidence", problem)
        self.archived = True


_STEPS: Final[dict[type[ev.Event], Callable[[_Attempt, Any], None]]] = {
    ev.TaskForgotten: _Attempt.forget,
    ev.AttemptScheduled: _Attempt.schedule,
    ev.AttemptStarted: _Attempt.start,
    ev.WorkloadBegan: _Attempt.begin_workload,
    ev.HoldEnded: _Attempt.end_hold,
    ev.AttemptArchived: _Attempt.put_in_archive,
    ev.AttemptAllocated: _Attempt.allocate,
}
