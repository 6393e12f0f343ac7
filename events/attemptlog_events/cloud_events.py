"""The format of the `attemptlog.events` topic and of webhooks: CloudEvents 1.0, as structured JSON."""

from datetime import datetime
from typing import Final, Literal, get_args
from uuid import UUID

import msgspec
from msgspec import Struct

from attemptlog_events.task import Task
from attemptlog_events.vocabulary import Callback, FailureCause, StopCause, StopEvidence

CONTENT_TYPE: Final = "application/cloudevents+json"
TYPE_PREFIX: Final = "attemptlog.attempt."

Happening = Literal[
    "registered",
    "imported",
    "policy_changed",
    "scheduled",
    "locks_granted",
    "queued",
    "started",
    "rescheduled",
    "deferred",
    "awaiting_input",
    "resumed",
    "succeeded",
    "failed",
    "skipped",
    "upstream_failed",
    "removed",
    "retried",
    "cleared",
    "stop_requested",
    "stopped",
    "presumed_stopped",
    "restarted",
    "held_back",
    "withdrawn",
    "superseded",
    "forgotten",
]
HAPPENINGS: Final[tuple[Happening, ...]] = get_args(Happening)
Cause = Literal[FailureCause, StopCause, "mark", "orphan", "abandoned", "external"]


class NextAttempt(Struct, frozen=True, gc=False):
    attempt_id: UUID
    try_number: int
    due_at: datetime | None


class EventData(Struct, frozen=True, omit_defaults=True, gc=False):
    """The attempt that something happened to. A field that does not apply is absent."""

    task: Task
    attempt_id: UUID
    try_number: int
    max_tries: int
    dispatch: int
    cause: Cause | None = None
    error: str | None = None
    callback: Callback | None = None
    next_attempt: NextAttempt | None = None
    due_at: datetime | None = None
    executor: str | None = None
    hostname: str | None = None
    pid: int | None = None
    fencing_token: int | None = None
    stop_evidence: StopEvidence | None = None
    command_id: str | None = None
    actor: str | None = None
    note: str | None = None


class CloudEvent(Struct, frozen=True, gc=False):
    """One thing that happened. If it is sent again, it has the same `id` and `sequence`."""

    specversion: Literal["1.0"]
    id: str
    source: str
    type: str
    subject: str
    time: datetime
    sequence: str
    datacontenttype: Literal["application/json"]
    data: EventData


def sequence_of(decision: int, event: int = 9999) -> str:
    """Text that sorts as the chain does. By default it lies just after the last event of that decision."""
    return f"{decision:020d}.{event:04d}"


encode_event: Final = msgspec.json.Encoder().encode
decode_event: Final = msgspec.json.Decoder(CloudEvent).decode
