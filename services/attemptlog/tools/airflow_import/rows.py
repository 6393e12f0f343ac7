"""What the import keeps of Airflow's rows."""

from datetime import datetime
from typing import Any
from uuid import UUID

from msgspec import Struct

from attemptlog_events.task import Task


class AttemptRow(Struct, frozen=True, omit_defaults=True, gc=False):
    """A row of task_instance or task_instance_history, under Airflow's column names."""

    live: bool
    id: UUID | None = None
    try_number: int = 0
    state: str | None = None
    max_tries: int = 0
    hostname: str | None = None
    pid: int | None = None
    queued_dttm: datetime | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    last_heartbeat_at: datetime | None = None
    dag_version_id: UUID | None = None
    region_id: UUID | None = None
    retry_at: datetime | None = None
    retry_delay_override: float | None = None
    trigger_id: int | None = None
    trigger_timeout: datetime | None = None
    next_method: str | None = None
    # As JSON text, since it may hold numbers that no other encoding carries.
    next_kwargs: str | None = None

    def __str__(self) -> str:
        return f"try {self.try_number} ({self.state or 'null'}, {self.id or 'no UUID'})"


class Context(Struct, frozen=True, gc=False):
    """What the other tables say of a live row."""

    policy: dict[str, Any]
    reschedule_date: datetime | None = None
    trigger_classpath: str | None = None


class SourceTask(Struct, frozen=True, gc=False):
    task: Task
    rows: list[AttemptRow]
