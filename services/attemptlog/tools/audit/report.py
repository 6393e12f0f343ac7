"""What an audit finds. These structures are its JSON output."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from msgspec import Struct

from attemptlog_events.task import Task
from attemptlog_events.vocabulary import StopEvidence

# In the order of the report: damage to the stream explains what follows it.
Check = Literal["decision", "command", "invariant", "chain", "retention", "head", "forwarding", "lock", "table", "log"]
FINDINGS_PER_CHECK = 10


class Finding(Struct, frozen=True):
    """`offset` is in the decisions topic. For a table's row it is the position at which the tables were compared."""

    check: Check
    partition: int | None
    offset: int | None
    problem: str
    task: Task | None = None
    table: str | None = None
    field: str | None = None
    expected: Any = None
    found: Any = None


class Damage(Exception):
    """A finding after which the rest of the partition cannot be judged."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(findings[0].problem)
        self.findings = findings


class PartitionReport(Struct):
    partition: int
    # As `--since-head` takes it. None unless the chain was verified to its end.
    head: str | None = None
    # The first offsets of the decisions topic whose hash, and whose content, were verified.
    chain_from: int = 0
    decided_from: int | None = 0
    records: int = 0
    decided_again: int = 0
    older_rules: int = 0
    forwarded: int = 0
    skipped: int = 0
    undecided: int = 0
    # How many records the tables lacked when they were compared. None if they were not compared.
    tables_behind: int | None = None
    rows: int = 0


class SignOfLife(Struct, frozen=True):
    at: datetime
    type: str
    offset: int


class Stop(Struct):
    """The end of a hold. `offset` is None if that decision has expired."""

    task: Task
    attempt_id: UUID
    try_number: int
    hostname: str | None
    pid: int | None
    at: datetime
    partition: int
    offset: int | None
    evidence: StopEvidence
    dispatch: int
    replaced_at: datetime | None = None
    replaced_by: UUID | None = None
    signs_of_life: int = 0
    first_sign_of_life: SignOfLife | None = None
    last_sign_of_life: SignOfLife | None = None


class Report(Struct):
    ok: bool
    stream_id: str
    commands: int
    older_rules: int
    rows: int
    heads_verified: int
    findings: list[Finding]
    not_covered: list[str]
    partitions: list[PartitionReport]
    logs_verified: int = 0
