"""What the writer knows of a task. Snapshots store these structures, so a new field needs a default."""

from datetime import datetime
from typing import Any, Protocol
from uuid import UUID

from msgspec import Struct

from attemptlog_events.task import Task
from attemptlog_events.vocabulary import ArchiveReason, State, StopEvidence


class Policy(Struct, frozen=True, omit_defaults=True, gc=False):
    retries: int = 0
    retry_delay: float = 300.0
    retry_backoff: float = 0.0
    max_retry_delay: float | None = None
    logical_date: datetime | None = None
    infra_retries: int = 0
    heartbeat_timeout: float = 300.0
    queue_timeout: float = 600.0
    run: dict[str, Any] | None = None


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


class TaskState(Struct, frozen=True, omit_defaults=True, gc=False):
    """A task and its live attempt. Its size does not depend on the length of the task's history."""

    task: Task
    policy: Policy
    registered_at: datetime
    # The time of the last command, rejected or not: "now" never moves back for a task.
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

    @property
    def log_try_number(self) -> int | None:
        """The try whose logs to show: a pending try has none yet."""
        number = self.try_number - 1 if self.state is None or self.state == "up_for_retry" else self.try_number
        return number if number >= 1 else None

    def is_owned_by(self, hostname: str | None, pid: int | None) -> bool:
        return hostname is not None and hostname == self.hostname and pid == self.pid


class Archive(Protocol):
    """Point look-ups in a task's archived attempts, so that no rule reads a whole history."""

    def archived_try(self, key: str, attempt_id: UUID) -> int | None: ...

    def has_archived(self, key: str, try_number: int) -> bool: ...
