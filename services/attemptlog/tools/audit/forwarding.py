"""Checking across partitions that each forwarded command was decided once, unaltered, where it was sent."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from attemptlog.log.interface import Record, header
from attemptlog.state.sequencer import ORIGIN
from attemptlog.tools.audit.report import FINDINGS_PER_CHECK, Finding
from attemptlog.tools.scratch import notes_file, open_scratch
from attemptlog_events.chain import Checkpoint, digest
from attemptlog_events.records import Decision, Forwarded
from attemptlog_events.task import Task

# `origin` is spelled as in the header. `position` is an offset of the decisions, and null for an undecided copy.
SCHEMA = """
CREATE TABLE IF NOT EXISTS hop (
    side TEXT, origin TEXT, destination INTEGER, digest TEXT, position INTEGER, key TEXT
);
"""
_UNMATCHED = """
SELECT origin, destination, position, key FROM hop AS one WHERE side=? AND position IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM hop WHERE side<>one.side AND origin=one.origin AND destination=one.destination AND digest=one.digest
)
"""
_DECIDED_TWICE = """
SELECT origin, destination, max(position), key FROM hop WHERE side='arrived' GROUP BY origin HAVING count(position) > 1
"""


class Span(NamedTuple):
    """What the audit of a partition saw, so that a hop whose other end lies outside it is not taken for a loss."""

    decided: range
    published: int
    # For each other partition, the last of its offsets that had arrived before the audit's first record.
    arrived_before: dict[int, int]
    # The numbers in the chain of the records that it decided again.
    sequences: range


class Hops:
    def __init__(self, notes: sqlite3.Connection, partition: int) -> None:
        self._notes = notes
        self._partition = partition

    def sent(self, record: Forwarded, at: Checkpoint, key: str | None) -> None:
        origin = f"{self._partition}:{at.command_offset}"
        self._add("sent", origin, record.to_partition, record.link.command_digest, at.offset, key)

    def decided(self, record: Decision, at: Checkpoint) -> None:
        if record.origin is not None and record.link is not None:
            origin, key = f"{record.origin.partition}:{record.origin.offset}", record.task and record.task.key
            self._add("arrived", origin, self._partition, record.link.command_digest, at.offset, key)

    def waiting(self, sources: Iterable[Record]) -> None:
        for source in sources:
            if origin := header(source, ORIGIN):
                self._add("arrived", origin.decode("latin-1"), self._partition, digest(source.value or b""), None, None)

    def _add(self, *row: object) -> None:
        self._notes.execute("INSERT INTO hop VALUES (?, ?, ?, ?, ?, ?)", row)


def check_forwarding(folder: Path, spans: Sequence[Span | None]) -> list[Finding]:
    """A partition that was not audited to its end has no span, and no hop to or from it is judged."""
    findings: list[Finding] = []
    with closing(_gather(folder, len(spans))) as hops:
        for side in ("sent", "twice", "arrived"):
            rows = hops.execute(_DECIDED_TWICE) if side == "twice" else hops.execute(_UNMATCHED, (side,))
            for origin, destination, position, key in rows:
                source, offset = map(int, origin.split(":"))
                problem = _problem(side, source, offset, destination, spans)
                if problem is not None and len(findings) < FINDINGS_PER_CHECK:
                    partition = source if side == "sent" else destination
                    findings.append(Finding("forwarding", partition, position, problem, _task_of(key)))
    return findings


def _task_of(key: str | None) -> Task | None:
    """None also for a lock's key."""
    try:
        return None if key is None else Task.from_key(key)
    except ValueError:
        return None


def _problem(side: str, source: int, offset: int, destination: int, spans: Sequence[Span | None]) -> str | None:
    command = f"the command at offset {offset} of partition {source}"
    if side == "twice":
        return f"{command} was decided twice"
    if not (0 <= source < len(spans) and 0 <= destination < len(spans)):
        return f"{command} was forwarded from or to a partition that does not exist"
    sender, receiver = spans[source], spans[destination]
    if sender is None or receiver is None:
        return None
    if side == "sent" and offset > receiver.arrived_before.get(source, -1):
        return f"{command} was forwarded to partition {destination}, which neither decided it nor holds it"
    if side == "arrived" and (offset in sender.decided or offset >= sender.published):
        return f"it claims to answer {command}, but no such command was forwarded"
    return None


def _gather(folder: Path, partitions: int) -> sqlite3.Connection:
    hops = open_scratch(folder / "hops.db", SCHEMA)
    for partition in range(partitions):
        with closing(open_scratch(notes_file(folder, partition), SCHEMA)) as notes:
            hops.executemany("INSERT INTO hop VALUES (?, ?, ?, ?, ?, ?)", notes.execute("SELECT * FROM hop"))
    hops.execute("CREATE INDEX hop_by_origin ON hop (origin)")
    return hops
