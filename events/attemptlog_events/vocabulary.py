"""The closed sets of words that commands, events and decisions use."""

from typing import Final, Literal, get_args

FinishedState = Literal["success", "failed", "skipped", "upstream_failed", "removed"]
SuspendedState = Literal["deferred", "awaiting_input"]
State = Literal[
    "scheduled", "queued", "running", "restarting", "up_for_retry", "up_for_reschedule", SuspendedState, FinishedState
]
# Where null would mean absent, the null state is spelled out.
StateName = Literal[State, "null"]
ReportedState = Literal["up_for_retry", "up_for_reschedule", "server_terminated", SuspendedState, FinishedState]

StopEvidence = Literal["worker_report", "supervisor_ack", "executor_event", "presumed", "never_started", "unknown"]
ArchiveReason = Literal["retry", "clear", "orphan", "import", "superseded"]
FailureCause = Literal["worker", "trigger", "executor", "heartbeat_timeout", "queue_timeout", "run_timeout"]
# Why an attempt is `restarting`, if it was not cleared.
StopCause = Literal["run_timeout", "stop"]
Callback = Literal["retry", "failure"]
ValueKind = Literal["xcom", "rendered", "result"]
# A log's digest is kept like a value, but `put-value` and `delete-value` cannot name it.
StoredKind = Literal[ValueKind, "log"]

Outcome = Literal["applied", "unchanged", "rejected"]
Reason = Literal[
    "archived",
    "duplicate",
    "exists",
    "id_conflict",
    "invalid",
    "invalid_state",
    "locked",
    "not_due",
    "not_found",
    "not_running",
    "running",
    "running_elsewhere",
    "stale_dispatch",
    "stale_state",
]

STATES: Final[tuple[State, ...]] = get_args(State)
FINISHED: Final[frozenset[str]] = frozenset(get_args(FinishedState))
SUSPENDED: Final[frozenset[str]] = frozenset(get_args(SuspendedState))
