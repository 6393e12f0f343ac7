"""What the executor knows of a workload, and what it asks of Airflow's database. Nothing here needs Airflow."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Final, Literal, NamedTuple, Protocol
from uuid import UUID

from attemptlog.client.views import ExternalView
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import StateName

# Callbacks and connection tests are recorded as tasks of this Dag. Airflow allows no Dag such a name.
ONE_OFFS: Final = "@airflow"


class Try(NamedTuple):
    """An attempt as Airflow names it."""

    task: Task
    id: UUID
    number: int

    @classmethod
    def of(cls, task: Task, external: ExternalView) -> "Try":
        return cls(task, external.id, external.try_number)

    @property
    def is_one_off(self) -> bool:
        return self.task.dag_id == ONE_OFFS

    def command(self, kind: str, **fields: Any) -> dict[str, Any]:
        return {"type": kind, "task": self.task, **fields}

    def observation(self, state: StateName, **fields: Any) -> dict[str, Any]:
        return self.command("observe", external={"id": self.id, "try_number": self.number}, state=state, **fields)


@dataclass(frozen=True)
class Standing:
    """What has become of a try in Airflow. A try that Airflow has left behind has a finished state."""

    state: StateName
    # False if the database has no trace of it, as for a deleted run or another Airflow's task.
    known: bool = True
    cleared: bool = False
    # When its task's current row last changed.
    changed_at: datetime | None = None

    @property
    def wanted(self) -> bool:
        return self.state in ("queued", "running")


class LogRow(NamedTuple):
    """A row of Airflow's audit log."""

    id: int
    at: datetime
    event: str
    owner: str | None
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    extra: str | None


class Database(Protocol):
    """Each method raises Unavailable if the database does not answer."""

    def standings(self, tries: Collection[Try]) -> Mapping[Try, Standing]: ...

    def log_rows(self, events: Collection[str], since: datetime) -> Sequence[LogRow]: ...

    def changed_runs(self, dag_id: str, since: datetime) -> Sequence[str]: ...


@dataclass(eq=False)
class Job:
    """A workload that this scheduler answers for. Once it is handed over, the scheduler sets only `revoked`."""

    key: Hashable
    theirs: Try
    id: str
    policy: dict[str, Any] = field(default_factory=dict)
    region: str | None = None
    # The workload with a new token. None for an adopted try that had already started.
    content: Callable[[], bytes] | None = field(default=None, repr=False)
    # Another scheduler queued it, and it is not yet known whether that one also dispatched it.
    adopted: bool = False
    revoked: bool = False

    # Kept, because a command that is sent again must be the same.
    command: dict[str, Any] | None = None
    dispatched: bool = False
    started: bool = False
    settled: bool = False
    stored_at: float | None = None
    observed: StateName | None = None


class News(NamedTuple):
    """For the scheduler. `settled` frees the job's slot. `gone` also ends the job, and says nothing more."""

    job: Job
    kind: Literal["started", "settled", "success", "failed", "gone"]
    info: str | None = None
