"""The bodies of the lifecycle routes in the newest version. `versions.py` says how older ones differ."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from attemptlog_events.fields import Count, Factor, Name, Payload, Time


class RunRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    state: Literal["running"] = "running"
    hostname: Name
    pid: Count
    unixname: str | None = None
    start_date: Time | None = Field(default=None, description="Not kept: an attempt starts at the log's time.")
    owner_only: bool = Field(default=False, description="Refuse any report that does not name this host and pid.")


class HeartbeatRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    hostname: Name
    pid: Count


class ReportedState(StrEnum):
    success = "success"
    failed = "failed"
    skipped = "skipped"
    removed = "removed"
    upstream_failed = "upstream_failed"
    up_for_retry = "up_for_retry"
    up_for_reschedule = "up_for_reschedule"
    deferred = "deferred"
    awaiting_input = "awaiting_input"
    server_terminated = "server_terminated"


class StateReport(BaseModel):
    """A field that does not concern the reported state is ignored."""

    model_config = ConfigDict(extra="forbid")

    state: ReportedState
    hostname: Name | None = None
    pid: Count | None = None
    end_date: Time | None = None
    retry_reason: str | None = Field(default=None, description="Kept as the attempt's error.")
    retry_delay_seconds: Factor | None = None
    reschedule_date: Time | None = None

    next_method: Name | None = None
    next_kwargs: Payload = None
    classpath: Name | None = None
    trigger_kwargs: Payload = None
    queue: Name | None = None
    trigger_timeout: timedelta | None = None
    timeout: timedelta | None = None

    rendered_map_index: str | None = Field(default=None, description="Not kept.")
    task_outlets: list[Any] | None = Field(default=None, description="Not kept.")
    outlet_events: list[Any] | None = Field(default=None, description="Not kept.")
    loop_decision: Any = Field(default=None, description="Not kept.")

    @model_validator(mode="after")
    def _has_what_its_state_needs(self) -> Self:
        if self.state == "up_for_reschedule" and self.reschedule_date is None:
            raise ValueError("the state up_for_reschedule needs a reschedule_date")
        if self.state in ("deferred", "awaiting_input") and self.next_method is None:
            raise ValueError(f"the state {self.state} needs a next_method")
        return self


class DagRun(BaseModel):
    """attemptlog has no Dag runs. This one is made from the task and its policy."""

    dag_id: str
    run_id: str
    run_type: Literal["manual"]
    state: Literal["running"]
    logical_date: datetime | None
    data_interval_start: datetime | None
    data_interval_end: datetime | None
    run_after: datetime
    start_date: datetime
    end_date: None
    conf: dict[str, Any]
    consumed_asset_events: list[Any]
    triggering_user_name: None
    partition_key: None


class RunResponse(BaseModel):
    dag_run: DagRun
    max_tries: int
    should_retry: bool
    task_reschedule_count: int
    first_task_reschedule_start_date: datetime | None
    start_date: datetime | None = Field(description="When a resumed attempt first started.")
    next_method: str | None
    next_kwargs: dict[str, Any] | None
    heartbeat_timeout: float = Field(description="Seconds of silence after which the worker is presumed stopped.")
    run_timeout: float | None = Field(description="Seconds after which the task must be stopped.")
    fencing_token: int = Field(description="Higher than that of every earlier start of the task.")
    lock_tokens: dict[str, int] | None = Field(description="The same for each of its locks.")
