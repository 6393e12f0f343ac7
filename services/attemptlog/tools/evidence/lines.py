"""What a bundle says: a header, then what a snapshot had of the task, then its commands and decisions."""

import json
from datetime import datetime
from typing import Final

import msgspec
from msgspec import Struct

from attemptlog_events.events import ValueStored
from attemptlog_events.state import ArchivedAttempt, TaskState
from attemptlog_events.task import Task

FORMAT: Final = 1


class _Line(Struct, frozen=True, omit_defaults=True, tag_field="kind", tag=str.lower):
    pass


class Header(_Line, frozen=True):
    format: int
    task: Task
    stream_id: str
    made_at: datetime
    # Of the task's partition, as `audit --since-head` takes it.
    head: str
    # If records have expired, the head at which a snapshot stands in for them.
    snapshot_head: str | None = None


class Snapshot(_Line, frozen=True):
    state: TaskState | None = None
    archived: ArchivedAttempt | None = None
    log_digest: ValueStored | None = None


class Decided(_Line, frozen=True):
    """Both as they are stored, so that their hashes are those of the chain. `raw` is a command that is not UTF-8."""

    log_time: datetime
    decision: str
    command: str | None = None
    raw: bytes = b""

    @classmethod
    def of(cls, log_time: datetime, command: bytes, decision: bytes) -> "Decided":
        try:
            return cls(log_time, decision.decode(), command.decode())
        except UnicodeDecodeError:
            return cls(log_time, decision.decode(), raw=command)

    @property
    def command_bytes(self) -> bytes:
        return self.raw if self.command is None else self.command.encode()


decode_header: Final = msgspec.json.Decoder(Header).decode
decode_line: Final = msgspec.json.Decoder(Snapshot | Decided).decode


def encode_line(line: Struct) -> bytes:
    """In ASCII, which a shell's redirection or an editor has no reason to change."""
    return json.dumps(msgspec.to_builtins(line), separators=(",", ":")).encode() + b"\n"
