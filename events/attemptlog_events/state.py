"""What the writer knows of a task. Snapshots store these structures, so a new field needs a default."""

from datetime import datetime
from typing import Any, Protocol
from uuid import UUID

from msgspec import Struct

from attemptlog_events.policy import Policy as Policy
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import ArchiveReason, State, StateName, StopCause, StopEvidence


class External(Struct, frozen=True, omit_defaults=True, gc=False):
    """An attempt as the system that decides its task names it. Their pairs need not obey our invariants."""

    id: UUID
    try_number: int
    region: str | None = None


class Workload(Struct, frozen=True, omit_defaults=True, gc=False):
    """One `dispatch` of an external task. What it runs is kept outside the stream, under `id`."""

    id: str
    external: External
    policy: Policy
    at: datetime
    executor: str | None = None
    previous: State | None = None
    # The task has had an attempt with their UUID, so another try needs one of our own.
    id_was_used: bool = False


class Slot(Struct, frozen=True, gc=False):
    """A place in a lock, which belongs to one dispatch. Its token is higher than any that the lock gave before."""

    lock: str
    token: int
    limit: int
    task: Task
    attempt_id: UUID
    dispatch: int
    taken_at: datetime


class ArchivedAttempt(Struct, frozen=True, omit_defaults=True, gc=False):
    attempt_id: UUID
    try_number: int
    state: State
    archive_reason: ArchiveReason
    stop_evidence: StopEvidence
    max_tries: int
    archived_at: datetime
    dispatch: int = 0
    hostname: str | None = None
    pid: int | None = None
    queued_at: datetime | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    error: str | None = None
    run: dict[str, Any] | None = None
    external: External | None = None


class TaskState(Struct, frozen=True, omit_defaults=True, gc=False):
    """A task and its live attempt. Its size does not depend on the length of the task's history."""

    task: Task
    policy: Policy
    registered_at: datetime
    # The time of the last command, rejected or not: one record cannot move "now" back for a task.
    clock: datetime
    attempt_id: UUID
    try_number: int
    max_tries: int
    state_since: datetime
    state: State | None = None
    infra_retries_spent: int = 0
    remembered_commands: bytes = b""
    # Tries below this one came from another system.
    imported_at_try: int | None = None
    # Keeps its UUIDs apart from those of a task of the same name that was forgotten in the same millisecond.
    generation: int = 0

    dispatch: int = 0
    executor: str | None = None
    queued_at: datetime | None = None
    queue_timeouts: int = 0
    due_at: datetime | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    error: str | None = None

    hostname: str | None = None
    pid: int | None = None
    held: bool = False
    hold_timeout: float | None = None
    last_sign_of_life: datetime | None = None
    heartbeats: int = 0
    stop_evidence: StopEvidence = "never_started"

    reschedule_count: int = 0
    deferral: dict[str, Any] | None = None
    deferred_until: datetime | None = None
    resumed: bool = False
    resume_event: Any = None

    # A log time far behind the clock. One of the two is wrong, and the next record will show which.
    doubted_time: datetime | None = None
    # What the latest dispatch was given to execute.
    run: dict[str, Any] | None = None
    fencing_token: int = 0
    owner_only: bool = False
    run_timeout: float | None = None
    stop_cause: StopCause | None = None

    granted_dispatch: int = 0
    lock_tokens: dict[str, int] | None = None

    external: External | None = None
    workload: Workload | None = None
    waiting: tuple[Workload, ...] = ()
    # The attempt's state in their system, and ours for it once it has no workload.
    observed: StateName | None = None
    verdict: State | None = None

    @property
    def is_external(self) -> bool:
        return self.external is not None or bool(self.waiting)

    @property
    def next_start(self) -> int:
        """The dispatch that a scheduled or queued attempt would start as."""
        return self.dispatch + (self.state == "scheduled")

    @property
    def awaits_locks(self) -> bool:
        pending = self.state == "scheduled" or self.state == "queued"
        return pending and bool(self.policy.locks) and self.granted_dispatch != self.next_start

    @property
    def log_try_number(self) -> int | None:
        """The try whose logs to show: a pending try has none yet."""
        number = self.try_number - 1 if self.state is None or self.state == "up_for_retry" else self.try_number
        return number if number >= 1 else None

    def is_owned_by(self, hostname: str | None, pid: int | None) -> bool:
        return hostname is not None and hostname == self.hostname and pid == self.pid


class Successor(Struct, frozen=True, gc=False):
    """All that is kept of a forgotten task, and only while a task of its name could be given the same UUIDs."""

    # In milliseconds since 1970.
    until: int
    generation: int


class Archive(Protocol):
    """Point look-ups in a task's archived attempts, so that no rule reads a whole history."""

    def archived_try(self, key: str, attempt_id: UUID) -> int | None: ...

    def has_archived(self, key: str, try_number: int) -> bool: ...


class LogDigests(Protocol):
    """What only `log-digest` asks of an archive."""

    def log_digest(self, key: str, try_number: int, dispatch: str) -> Any: ...
