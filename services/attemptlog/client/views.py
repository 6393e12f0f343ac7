"""The shapes in which the API shows tasks and tries, and the client reads them."""

from datetime import datetime
from typing import Any, Self
from uuid import UUID

from pydantic import BaseModel, ConfigDict

from attemptlog_events.policy import policy_values
from attemptlog_events.state import ArchivedAttempt, TaskState
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import ArchiveReason, State, StateName, StopCause, StopEvidence


class View(BaseModel):
    """Client and server may be different releases: unknown fields are kept, and a new field needs a default."""

    model_config = ConfigDict(extra="allow")


class ExternalView(View):
    """The attempt as Airflow names it."""

    model_config = ConfigDict(from_attributes=True)

    id: UUID
    try_number: int
    region: str | None = None


class _AttemptView(View):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    attempt_id: UUID
    try_number: int
    state: State | None
    max_tries: int
    dispatch: int
    hostname: str | None
    pid: int | None
    queued_at: datetime | None
    start_date: datetime | None
    end_date: datetime | None
    error: str | None
    # None while the attempt is held: its process is not known to have stopped.
    stop_evidence: StopEvidence | None
    # What it was given to execute, whatever was submitted later.
    run: dict[str, Any] | None = None
    external: ExternalView | None = None

    @property
    def task(self) -> Task:
        return Task(self.dag_id, self.run_id, self.task_id, self.map_index)

    def to_dict(self) -> dict[str, Any]:
        """The row as the API sent it."""
        return self.model_dump(mode="json", exclude_unset=True)

    @classmethod
    def _of(cls, task: Task, source: object, **others: Any) -> Self:
        fields = {name: getattr(task, name, None) for name in ("dag_id", "run_id", "task_id", "map_index")} | others
        return cls.model_validate(
            {name: fields[name] if name in fields else getattr(source, name) for name in cls.model_fields}
        )


class TaskView(_AttemptView):
    """A task's live row."""

    state_since: datetime
    registered_at: datetime
    due_at: datetime | None
    log_try_number: int | None
    executor: str | None
    held: bool
    hold_timeout: float | None
    last_sign_of_life: datetime | None
    # None for an attempt that was held at an earlier time, as `last_sign_of_life` then is.
    heartbeats: int | None
    reschedule_count: int
    deferred_until: datetime | None
    policy: dict[str, Any]
    fencing_token: int = 0
    awaits_locks: bool = False
    # Why it is `restarting`, if it was not cleared.
    stop_cause: StopCause | None = None
    # Its state in Airflow, as last seen.
    observed: StateName | None = None

    @classmethod
    def of(cls, state: TaskState) -> Self:
        evidence = None if state.held else state.stop_evidence
        return cls._of(state.task, state, policy=policy_values(state.policy), stop_evidence=evidence)

    @classmethod
    def of_past(cls, state: TaskState) -> Self:
        """The tables keep no single heartbeats, so it is unknown how many a hold had had so far."""
        view = cls.of(state)
        return view.model_copy(update={"heartbeats": None, "last_sign_of_life": None}) if state.held else view


class TryView(_AttemptView):
    """An attempt, archived or live."""

    live: bool
    archive_reason: ArchiveReason | None
    archived_at: datetime | None
    due_at: datetime | None

    @classmethod
    def of_archived(cls, task: Task, attempt: ArchivedAttempt) -> Self:
        return cls._of(task, attempt, live=False, due_at=None)

    @classmethod
    def of_live(cls, state: TaskState) -> Self:
        evidence = None if state.held else state.stop_evidence
        return cls._of(state.task, state, live=True, archive_reason=None, archived_at=None, stop_evidence=evidence)
