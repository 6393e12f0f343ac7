"""The commands: the format of the `attemptlog.commands` topic.

A field that a later release adds must default to None, so that a remembered command keeps its content.
"""

from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import Field, model_validator

from attemptlog_events import limits
from attemptlog_events.fields import (
    Count,
    LockLimit,
    Model,
    Name,
    Payload,
    PayloadObject,
    Seconds,
    Text,
    Time,
    Token,
    TryNumber,
)
from attemptlog_events.policy import PolicyFields as PolicyFields
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import FINISHED, SUSPENDED, FinishedState, ReportedState, State, StateName, ValueKind


class BaseCommand(Model):
    """What every command may carry. `attempt_id`, `try_number`, `dispatch` and `if_state` are guards."""

    type: str
    task: Task
    command_id: Name | None = None
    actor: Name | None = None
    note: Text | None = None
    attempt_id: UUID | None = None
    try_number: Count | None = None
    dispatch: Count | None = None
    if_state: StateName | None = None
    at: Time | None = Field(default=None, description="The log time, for `replay`. The writer ignores it.")

    @property
    def key_on_log(self) -> str:
        """The Kafka key, which places the command."""
        return self.task.key


class _AttemptCommand(BaseCommand):
    @model_validator(mode="after")
    def _names_an_attempt(self) -> Self:
        if self.attempt_id is None and self.try_number is None:
            raise ValueError(f"attempt_id: {self.type} must name its attempt, by attempt_id or try_number")
        return self


class Register(PolicyFields, BaseCommand):
    """Create a task, or replace its policy."""

    type: Literal["register"] = "register"


class Schedule(BaseCommand):
    """Make the live attempt ready to be queued."""

    type: Literal["schedule"] = "schedule"


class Queue(BaseCommand):
    """Hand the attempt to an executor."""

    type: Literal["queue"] = "queue"
    executor: Name | None = None


class Start(_AttemptCommand):
    """Ask for permission to run the attempt."""

    type: Literal["start"] = "start"
    hostname: Name
    pid: Count
    owner_only: bool | None = Field(default=None, description="Refuse a `finish` that does not name this owner.")


class Heartbeat(_AttemptCommand):
    """Give a sign of life, and ask whether to go on."""

    type: Literal["heartbeat"] = "heartbeat"
    hostname: Name
    pid: Count


class Finish(_AttemptCommand):
    """Report an outcome, or acknowledge with `server_terminated` that the process has been reaped."""

    type: Literal["finish"] = "finish"
    state: ReportedState
    hostname: Name | None = None
    pid: Count | None = None
    end_date: Time | None = None
    error: Text | None = None
    retry_delay: Seconds | None = None
    reschedule_date: Time | None = None
    deferral: PayloadObject | None = None
    timeout: Seconds | None = None

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if (self.hostname is None) != (self.pid is None):
            raise ValueError(f"{'pid' if self.pid is None else 'hostname'}: hostname and pid come together")
        if (self.state == "up_for_reschedule") != (self.reschedule_date is not None):
            raise ValueError("reschedule_date: the state up_for_reschedule needs it, and no other state takes it")
        if self.retry_delay is not None and self.state != "up_for_retry":
            raise ValueError("retry_delay: only the state up_for_retry takes it")
        if self.state not in SUSPENDED and (self.deferral is not None or self.timeout is not None):
            field = "timeout" if self.deferral is None else "deferral"
            raise ValueError(f"{field}: only the states deferred and awaiting_input take it")
        return self


class Resume(BaseCommand):
    """End a deferral or a wait for input, with an event or an error."""

    type: Literal["resume"] = "resume"
    event: Payload = None
    error: Text | None = None


class Clear(BaseCommand):
    """Run the task again."""

    type: Literal["clear"] = "clear"
    prevent_running: bool = False


class Mark(BaseCommand):
    """Set a finished state by decree."""

    type: Literal["mark"] = "mark"
    state: FinishedState


class Forget(BaseCommand):
    """Delete a finished task, with its tries, values and logs."""

    type: Literal["forget"] = "forget"


class ExecutorEvent(_AttemptCommand):
    """Report that a dispatch's workload has gone."""

    type: Literal["executor-event"] = "executor-event"
    state: Literal["success", "failed"]
    started: bool = True
    error: Text | None = None


class HeartbeatTimeout(BaseCommand):
    """Propose that a silent worker has stopped."""

    type: Literal["heartbeat-timeout"] = "heartbeat-timeout"


class QueueTimeout(BaseCommand):
    """Propose that a queued attempt is stuck."""

    type: Literal["queue-timeout"] = "queue-timeout"


class Orphan(BaseCommand):
    """Replace an attempt whose executor is gone."""

    type: Literal["orphan"] = "orphan"
    silent_for: Seconds | None = None


class PutValue(_AttemptCommand):
    """Store an XCom or a rendered field with the attempt."""

    type: Literal["put-value"] = "put-value"
    kind: ValueKind = "xcom"
    key: Name
    value: Payload = None


class DeleteValue(_AttemptCommand):
    """Remove a value that the attempt stored."""

    type: Literal["delete-value"] = "delete-value"
    kind: ValueKind = "xcom"
    key: Name


class LogDigest(BaseCommand):
    """Record the hash of a dispatch's finished log, once. The attempt may have been archived."""

    type: Literal["log-digest"] = "log-digest"
    attempt_id: UUID
    for_dispatch: Count
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    size: Annotated[int, Field(ge=0, lt=2**53)]


class ImportedAttempt(Model):
    """An attempt as another system recorded it. Without an `attempt_id`, the writer makes one."""

    attempt_id: UUID | None = None
    try_number: TryNumber
    state: State | None = None
    max_tries: TryNumber = 0
    hostname: Name | None = None
    pid: Count | None = None
    queued_at: Time | None = None
    start_date: Time | None = None
    end_date: Time | None = None


class ImportedLiveAttempt(ImportedAttempt):
    due_at: Time | None = None
    last_heartbeat_at: Time | None = None
    deferral: PayloadObject | None = None
    deferred_until: Time | None = None

    @model_validator(mode="after")
    def _try_zero_is_no_attempt(self) -> Self:
        if self.try_number == 0 and self.state is not None and self.state not in FINISHED:
            raise ValueError(f"an attempt that is {self.state} cannot be try 0")
        return self


# Without fail_fast, a long list of bad items would cost an error each.
_History = Annotated[tuple[ImportedAttempt, ...], Field(max_length=limits.IMPORTED_ATTEMPTS, fail_fast=True)]


class Import(BaseCommand):
    """Create a task with the attempts that another system recorded. History at try 0 is not archived."""

    type: Literal["import"] = "import"
    policy: PolicyFields = Field(default_factory=PolicyFields)
    live: ImportedLiveAttempt
    history: _History = ()


class ImportHistory(BaseCommand):
    """Add to an imported task the earlier attempts that did not fit its `import`."""

    type: Literal["import-history"] = "import-history"
    history: _History


class ExternalPair(Model):
    """An attempt as the system that decides the task names it."""

    id: UUID
    try_number: TryNumber
    region: Name | None = None


class Dispatch(BaseCommand):
    """Run a workload of an external task, once the one before it has gone. Its `command_id` names the workload."""

    type: Literal["dispatch"] = "dispatch"
    external: ExternalPair
    policy: PolicyFields = Field(default_factory=PolicyFields)
    executor: Name | None = None
    previous: State | None = Field(default=None, description="How the attempt before this one ended there.")

    @model_validator(mode="after")
    def _can_be_served(self) -> Self:
        if self.command_id is None:
            raise ValueError("command_id: is required, because it names the workload")
        if self.policy.locks or self.policy.not_before:
            raise ValueError("policy: an external task takes neither locks nor not_before")
        return self


class Stop(_AttemptCommand):
    """Tell the workload of an external task to stop."""

    type: Literal["stop"] = "stop"


class Withdraw(BaseCommand):
    """Drop a workload that has not started."""

    type: Literal["withdraw"] = "withdraw"
    workload: Name


class Observe(BaseCommand):
    """Record the state that an attempt has in the system that decides it, and who put it there."""

    type: Literal["observe"] = "observe"
    external: ExternalPair
    state: StateName
    action: Literal["cleared", "marked"] | None = None
    by: Name | None = None


class Grant(_AttemptCommand):
    """Tell a task that a slot of each of its locks is taken for one dispatch."""

    type: Literal["grant"] = "grant"
    for_dispatch: Count
    tokens: Annotated[dict[Name, Token], Field(max_length=limits.LOCKS_PER_TASK)]


def lock_key(name: str) -> str:
    return f"lock:{name}"


class LockCommand(BaseCommand):
    """It goes to the lock's partition. `task`, `attempt_id` and `dispatch` name the slot's holder and guard nothing."""

    lock: Name

    @property
    def key_on_log(self) -> str:
        return lock_key(self.lock)


class Acquire(LockCommand):
    """Take a slot of a lock for one dispatch."""

    type: Literal["acquire"] = "acquire"
    limit: LockLimit

    @model_validator(mode="after")
    def _names_a_dispatch(self) -> Self:
        if self.attempt_id is None or self.dispatch is None:
            raise ValueError(f"{'dispatch' if self.attempt_id else 'attempt_id'}: is required, to name the holder")
        return self


class Release(LockCommand):
    """Free a slot whose dispatch is over."""

    type: Literal["release"] = "release"
    token: Token


Command = (
    Register
    | Schedule
    | Queue
    | Start
    | Heartbeat
    | Finish
    | Resume
    | Clear
    | Mark
    | Forget
    | ExecutorEvent
    | HeartbeatTimeout
    | QueueTimeout
    | Orphan
    | PutValue
    | DeleteValue
    | LogDigest
    | Import
    | ImportHistory
    | Dispatch
    | Stop
    | Withdraw
    | Observe
    | Grant
    | Acquire
    | Release
)
