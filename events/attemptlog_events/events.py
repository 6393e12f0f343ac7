"""What can happen to a task, in the past tense. Decisions store these, so a new field needs a default."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from msgspec import Struct

from attemptlog_events.state import ArchivedAttempt, Policy, Slot, TaskState, Workload
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import (
    ArchiveReason,
    Callback,
    FailureCause,
    FinishedState,
    State,
    StateName,
    StopCause,
    StopEvidence,
    StoredKind,
    SuspendedState,
    ValueKind,
)


class RetryDelay(Struct, frozen=True, omit_defaults=True, gc=False):
    """How the wait before a retry was computed."""

    seconds: float
    basis: Literal["requested", "fixed", "backoff"]
    base: int | None = None
    jitter: int | None = None


class _Event(Struct, frozen=True, omit_defaults=True, gc=False, tag_field="event", tag=True):
    pass


class TaskRegistered(_Event, frozen=True):
    task: Task
    policy: Policy
    attempt_id: UUID
    at: datetime
    generation: int = 0


class TaskImported(_Event, frozen=True):
    imported: TaskState


class TaskForgotten(_Event, frozen=True):
    """The last event of a task. A task of its name that is created no later than `at` has the `next_generation`."""

    at: datetime
    next_generation: int = 0


class PolicyReplaced(_Event, frozen=True):
    policy: Policy
    max_tries: int


class AttemptScheduled(_Event, frozen=True):
    try_number: int
    at: datetime


class AttemptQueued(_Event, frozen=True):
    dispatch: int
    at: datetime
    executor: str | None = None
    run: dict[str, Any] | None = None


class DispatchAbandoned(_Event, frozen=True):
    """That dispatch will never start, and the attempt is scheduled for another."""

    dispatch: int
    at: datetime


class QueueTimedOut(_Event, frozen=True):
    count: int
    at: datetime


class AttemptStarted(_Event, frozen=True):
    hostname: str
    pid: int
    heartbeat_timeout: float
    at: datetime
    fencing_token: int = 0
    owner_only: bool = False
    run_timeout: float | None = None


class HeartbeatReceived(_Event, frozen=True):
    at: datetime


class HoldEnded(_Event, frozen=True):
    evidence: StopEvidence
    heartbeats: int
    last_sign_of_life: datetime | None


class AttemptFinished(_Event, frozen=True):
    state: FinishedState
    end_date: datetime
    at: datetime
    error: str | None = None


class AttemptFailed(_Event, frozen=True):
    """A failure that the retry budget was consulted about. If it allowed a retry, an allocation follows."""

    cause: FailureCause
    try_number: int
    max_tries: int
    end_date: datetime
    at: datetime
    error: str | None = None


class AttemptMarked(_Event, frozen=True):
    state: FinishedState
    at: datetime


class AttemptRescheduled(_Event, frozen=True):
    due_at: datetime
    at: datetime


class AttemptSuspended(_Event, frozen=True):
    state: SuspendedState
    at: datetime
    deferral: dict[str, Any] | None = None
    until: datetime | None = None


class AttemptResumed(_Event, frozen=True):
    at: datetime
    payload: Any = None


class RestartRequested(_Event, frozen=True):
    """The held attempt is to stop: for a clear, unless it has another cause."""

    at: datetime
    cause: StopCause | None = None


class AttemptReset(_Event, frozen=True):
    """A clear of an attempt that had not begun, which therefore keeps its identity."""

    max_tries: int
    at: datetime


class InfraRetrySpent(_Event, frozen=True):
    max_tries: int


class AttemptArchived(_Event, frozen=True):
    attempt: ArchivedAttempt


class AttemptAllocated(_Event, frozen=True):
    attempt_id: UUID
    try_number: int
    reason: ArchiveReason
    max_tries: int
    at: datetime
    due_at: datetime | None = None
    delay: RetryDelay | None = None


class CallbackRequested(_Event, frozen=True):
    callback: Callback
    attempt_id: UUID
    try_number: int


class ValueStored(_Event, frozen=True):
    try_number: int
    kind: StoredKind
    key: str
    value: Any = None


class ValuesDeleted(_Event, frozen=True):
    """One value, or with no key all of that kind."""

    try_number: int
    kind: ValueKind
    key: str | None = None


class CommandRemembered(_Event, frozen=True):
    receipt: bytes


class ClockDoubted(_Event, frozen=True):
    log_time: datetime


class ClockConfirmed(_Event, frozen=True):
    """The doubted log time was the wrong one."""

    sign_of_life: datetime | None = None


class ClockSetBack(_Event, frozen=True):
    """The clock was the wrong one. Nothing that happened so far can have happened after `to`."""

    to: datetime


class LocksGranted(_Event, frozen=True):
    dispatch: int
    tokens: dict[str, int]
    at: datetime


class WorkloadWaiting(_Event, frozen=True):
    workload: Workload


class WorkloadBegan(_Event, frozen=True):
    """It is this workload's turn, and the attempt is scheduled for it."""

    workload: Workload
    attempt_id: UUID
    try_number: int
    at: datetime


class WorkloadWithdrawn(_Event, frozen=True):
    id: str


class ExternalObserved(_Event, frozen=True):
    state: StateName
    verdict: State | None = None
    action: Literal["cleared", "marked"] | None = None
    by: str | None = None


class AttemptConcluded(_Event, frozen=True):
    """The state of an external attempt that has no workload. It is `awaiting_input` until their verdict is known."""

    state: State
    at: datetime
    error: str | None = None


class SlotTaken(_Event, frozen=True):
    slot: Slot


class SlotFreed(_Event, frozen=True):
    lock: str
    token: int


# What happens to a lock, and to no task.
LockEvent = SlotTaken | SlotFreed

Event = (
    TaskRegistered
    | TaskImported
    | TaskForgotten
    | PolicyReplaced
    | AttemptScheduled
    | AttemptQueued
    | QueueTimedOut
    | AttemptStarted
    | HeartbeatReceived
    | HoldEnded
    | AttemptFinished
    | AttemptFailed
    | AttemptMarked
    | AttemptRescheduled
    | AttemptSuspended
    | AttemptResumed
    | RestartRequested
    | AttemptReset
    | InfraRetrySpent
    | AttemptArchived
    | AttemptAllocated
    | CallbackRequested
    | ValueStored
    | ValuesDeleted
    | CommandRemembered
    | DispatchAbandoned
    | ClockDoubted
    | ClockConfirmed
    | ClockSetBack
    | LocksGranted
    | WorkloadWaiting
    | WorkloadBegan
    | WorkloadWithdrawn
    | ExternalObserved
    | AttemptConcluded
    | LockEvent
)
