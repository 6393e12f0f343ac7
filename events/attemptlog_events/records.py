"""The format of the `attemptlog.decisions` topic: one record for every record of the commands topic."""

from datetime import datetime
from typing import Any, Final
from uuid import UUID

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from attemptlog_events.events import Event, TaskForgotten
from attemptlog_events.state import ArchivedAttempt
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import Callback, Outcome, Reason, State

# Raise this when an earlier release could no longer read a record, or would restore the wrong state from it.
FORMAT_VERSION: Final = 2


class Position(Struct, frozen=True, gc=False):
    """A place in the commands topic."""

    partition: int
    offset: int


class Link(Struct, frozen=True, gc=False):
    """Ties a record to its command and to the record before it."""

    format: int
    rules: int
    sequence: int
    command_offset: int
    command_digest: str
    parent: str


class LiveAttempt(Struct, frozen=True, gc=False):
    attempt_id: UUID
    try_number: int
    state: State | None
    max_tries: int
    dispatch: int
    due_at: datetime | None
    log_try_number: int | None


class RunContext(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a worker needs in order to run, given with an accepted `start`."""

    registered_at: datetime
    start_date: datetime | None
    logical_date: datetime | None = None
    reschedule_count: int = 0
    deferral: dict[str, Any] | None = None
    event: Any = None
    fencing_token: int = 0
    lock_tokens: dict[str, int] | None = None
    run_timeout: float | None = None


class _Record(Struct, frozen=True, omit_defaults=True, gc=False, tag_field="kind", tag=str.lower):
    pass


class Decision(_Record, frozen=True):
    """The writer's answer to one command. `origin` is where the command was first published."""

    type: str | None
    task: Task | None
    command_id: str | None
    at: datetime
    outcome: Outcome
    reason: Reason | None
    message: str | None
    callback: Callback | None
    live: LiveAttempt | None
    archived: ArchivedAttempt | None
    origin: Position | None
    events: tuple[Event, ...] = ()
    actor: str | None = None
    note: str | None = None
    heartbeat_timeout: float | None = None
    context: RunContext | None = None
    forwarded: bool = False
    link: Link | None = None

    @property
    def accepted(self) -> bool:
        return self.outcome != "rejected"

    @property
    def forgets(self) -> bool:
        """Whether it deleted its task. `live` is then the attempt that was live until this decision."""
        return bool(self.events) and type(self.events[-1]) is TaskForgotten

    def to_json(self) -> bytes:
        """The decision as publishers see it, without its link in the chain."""
        return _encoder.encode(replace(self, link=None))

    @staticmethod
    def from_json(value: bytes | str) -> "Decision":
        decision: Decision = _decision_decoder.decode(value)
        return decision


class LockDecision(Decision, frozen=True, tag="lock"):
    """The answer to `acquire` or `release`. It is about no task. `token` is that of the slot, if there is one."""

    lock: str = ""
    token: int | None = None


class Forwarded(_Record, frozen=True):
    """The command was published to another partition than its task's, and has been passed on."""

    to_partition: int
    link: Link


class Repeated(_Record, frozen=True):
    """A forwarded command arrived again. Its first arrival has the decision."""

    origin: Position
    link: Link


ChainRecord = Decision | LockDecision | Forwarded | Repeated

_encoder: Final = msgspec.json.Encoder()
_decision_decoder: Final = msgspec.json.Decoder(Decision | LockDecision)
encode_record: Final = _encoder.encode
decode_record: Final = msgspec.json.Decoder(ChainRecord).decode
