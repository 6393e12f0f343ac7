"""Holds that ended on a presumption, and what was heard from their workers afterwards."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from attemptlog.state.store import DiskStore, decode_archived, decode_state
from attemptlog.tools.audit.report import PresumedStop, SignOfLife
from attemptlog.tools.scratch import notes_file, open_scratch
from attemptlog_events.decoding import InvalidCommand, decode_command
from attemptlog_events.events import AttemptAllocated, HoldEnded
from attemptlog_events.records import Decision
from attemptlog_events.state import ArchivedAttempt, TaskState
from attemptlog_events.task import Task

SCHEMA = """
CREATE TABLE IF NOT EXISTS stop (key TEXT, try_number INTEGER, attempt_id BLOB, stop BLOB, UNIQUE (key, try_number));
CREATE INDEX IF NOT EXISTS stop_by_id ON stop (key, attempt_id);
"""
_FROM_WORKERS = frozenset({"start", "heartbeat", "finish", "put-value", "delete-value"})
_PRESUMING = frozenset({"heartbeat-timeout", "orphan"})
_decode = msgspec.json.Decoder(PresumedStop).decode


class Stops:
    def __init__(self, notes: sqlite3.Connection, partition: int) -> None:
        self._notes = notes
        self._partition = partition

    def load_snapshot(self, store: DiskStore) -> None:
        """The workers of stops that have expired can still be heard from."""
        for table, rows in store.committed_rows():
            for key, *_, value in rows:
                if table in ("task", "archive") and b'"presumed"' in value:
                    attempt = decode_state(value) if table == "task" else decode_archived(value)
                    if attempt.stop_evidence == "presumed":
                        self._save(self._from_snapshot(Task.from_key(key), attempt))

    def observe(self, before: TaskState, decision: Decision, offset: int, command: bytes) -> None:
        if decision.type in _PRESUMING and any(type(event) is HoldEnded for event in decision.events):
            owner = (before.task, before.attempt_id, before.try_number, before.hostname, before.pid)
            self._save(PresumedStop(*owner, decision.at, self._partition, offset))
        elif decision.type in _FROM_WORKERS and (decision.outcome != "applied" or before.stop_evidence == "presumed"):
            self._hear(before.task.key, decision, offset, command)
        old = decision.archived
        if old and old.stop_evidence == "presumed" and (stop := self._find(before.task.key, old.try_number)):
            stop.replaced_at = decision.at
            stop.replaced_by = next((it.attempt_id for it in decision.events if type(it) is AttemptAllocated), None)
            self._save(stop)

    def _hear(self, key: str, decision: Decision, offset: int, value: bytes) -> None:
        if self._notes.execute("SELECT 1 FROM stop WHERE key=?", (key,)).fetchone() is None:
            return
        try:
            command = decode_command(value)
        except InvalidCommand:
            return
        stop = self._find(key, command.try_number if command.attempt_id is None else command.attempt_id.bytes)
        sender = (getattr(command, "hostname", None), getattr(command, "pid", None))
        if stop is not None and sender in ((None, None), (stop.hostname, stop.pid)):
            stop.signs_of_life += 1
            stop.last_sign_of_life = SignOfLife(decision.at, command.type, offset)
            stop.first_sign_of_life = stop.first_sign_of_life or stop.last_sign_of_life
            self._save(stop)

    def _find(self, key: str, attempt: int | bytes | None) -> PresumedStop | None:
        column = "attempt_id" if isinstance(attempt, bytes) else "try_number"
        row = self._notes.execute(f"SELECT stop FROM stop WHERE key=? AND {column}=?", (key, attempt)).fetchone()
        return None if row is None else _decode(row[0])

    def _save(self, stop: PresumedStop) -> None:
        row = (stop.task.key, stop.try_number, stop.attempt_id.bytes, msgspec.json.encode(stop))
        self._notes.execute("INSERT INTO stop VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET stop=excluded.stop", row)

    def _from_snapshot(self, task: Task, attempt: TaskState | ArchivedAttempt) -> PresumedStop:
        replaced_at = attempt.archived_at if isinstance(attempt, ArchivedAttempt) else None
        at = attempt.end_date or (attempt.archived_at if isinstance(attempt, ArchivedAttempt) else attempt.state_since)
        owner = (task, attempt.attempt_id, attempt.try_number, attempt.hostname, attempt.pid)
        return PresumedStop(*owner, at, self._partition, None, replaced_at)


def presumed_stops(folder: Path, partitions: int) -> Iterator[PresumedStop]:
    """Those that an audit left in its folder."""
    for partition in range(partitions):
        with closing(open_scratch(notes_file(folder, partition), SCHEMA)) as notes:
            for (stop,) in notes.execute("SELECT stop FROM stop ORDER BY rowid"):
                yield _decode(stop)
