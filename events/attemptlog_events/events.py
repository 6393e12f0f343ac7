"""What can happen to a task, in the past tense. Decisions store these, so a new field needs a default."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from msgspec import Struct

from attemptlog_events.state import ArchivedAttempt, Policy, TaskState
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import (
    ArchiveReason,
    Callback,
    FailureCause,
    FinishedState,
    StopEvidence,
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


class TaskImported(_Event, frozen=True):
    imported: TaskState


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


class QueueTimedOut(_Event, frozen=True):
    count: int
    at: datetime


class AttemptStarted(_Event, frozen=True):
    hostname: str
    pid: int
    heartbeat_timeout: float
    at: datetime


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
    at: datetime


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
    kind: ValueKind
    key: str
    value: Any = None


class ValuesDeleted(_Event, frozen=True):
    """One value, or with no key all of that kind."""

    try_number: int
    kind: ValueKind
    key: str | None = None


class CommandRemembered(_Event, frozen=True):
    receipt: bytes


Event = (
    TaskRegistered
    | TaskImported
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
)
