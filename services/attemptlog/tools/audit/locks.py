"""Checking across partitions that every slot which a task was granted is one that its lock gave to that dispatch."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from attemptlog.log.placement import partition_of
from attemptlog.tools.audit.forwarding import Span
from attemptlog.tools.audit.report import FINDINGS_PER_CHECK, Finding
from attemptlog.tools.scratch import notes_file, open_scratch
from attemptlog_events.chain import Checkpoint
from attemptlog_events.commands import lock_key
from attemptlog_events.events import LocksGranted, SlotTaken
from attemptlog_events.records import Decision
from attemptlog_events.task import Task

SCHEMA = """
CREATE TABLE IF NOT EXISTS slot (
    side TEXT, lock TEXT, token INTEGER, key TEXT, attempt_id TEXT, dispatch INTEGER, part INTEGER, position INTEGER
);
"""
_INSERT = "INSERT INTO slot VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_NEVER_TAKEN = """
SELECT lock, token, key, part, position FROM slot AS one WHERE side='granted' AND NOT EXISTS (
    SELECT 1 FROM slot WHERE side='taken' AND (lock, token, key, attempt_id, dispatch)
        = (one.lock, one.token, one.key, one.attempt_id, one.dispatch)
)
"""


class Slots:
    def __init__(self, notes: sqlite3.Connection) -> None:
        self._notes = notes

    def observe(self, decision: Decision, at: Checkpoint) -> None:
        for event in decision.events:
            if type(event) is SlotTaken:
                slot = event.slot
                holder = (slot.task.key, str(slot.attempt_id), slot.dispatch)
                self._notes.execute(_INSERT, ("taken", slot.lock, slot.token, *holder, at.partition, at.offset))
            elif type(event) is LocksGranted and decision.task is not None and decision.live is not None:
                holder = (decision.task.key, str(decision.live.attempt_id), event.dispatch)
                for slot_of_lock in event.tokens.items():
                    self._notes.execute(_INSERT, ("granted", *slot_of_lock, *holder, at.partition, at.offset))


def check_grants(folder: Path, spans: Sequence[Span | None]) -> list[Finding]:
    """A token is the number of the record that took the slot, so it tells whether the audit saw that record."""
    findings: list[Finding] = []
    with closing(open_scratch(folder / "slots.db", SCHEMA)) as slots:
        for partition in range(len(spans)):
            with closing(open_scratch(notes_file(folder, partition), SCHEMA)) as notes:
                slots.executemany(_INSERT, notes.execute("SELECT * FROM slot"))
        slots.execute("CREATE INDEX slot_by_token ON slot (lock, token)")
        for lock, token, key, partition, offset in slots.execute(_NEVER_TAKEN):
            span = spans[partition_of(lock_key(lock), len(spans))]
            if span is not None and token in span.sequences and len(findings) < FINDINGS_PER_CHECK:
                problem = f"the task was granted slot {token} of the lock {lock!r}, which the lock never gave it"
                findings.append(Finding("lock", partition, offset, problem, Task.from_key(key)))
    return findings
