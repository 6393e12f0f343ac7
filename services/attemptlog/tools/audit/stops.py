"""How each hold ended, and what was heard from its worker afterwards."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from attemptlog.state.store import DiskStore, decode_archived, decode_state
from attemptlog.tools.audit.report import SignOfLife, Stop
from attemptlog.tools.scratch import notes_file, open_scratch
from attemptlog_events.commands import Command, Finish, PutValue
from attemptlog_events.decoding import InvalidCommand, decode_command
from attemptlog_events.events import AttemptAllocated, HoldEnded
from attemptlog_events.records import Decision
from attemptlog_events.state import ArchivedAttempt, TaskState
from attemptlog_events.task import Task

# `report` is the command that ended the hold, if that was a `finish` and has not expired.
SCHEMA = """
CREATE TABLE IF NOT EXISTS stop (
    key TEXT, try_number INTEGER, attempt_id BLOB, presumed INTEGER, alive INTEGER, report BLOB, stop BLOB
);
CREATE INDEX IF NOT EXISTS stop_by_try ON stop (key, try_number);
CREATE INDEX IF NOT EXISTS stop_by_id ON stop (key, attempt_id);
"""
_FROM_WORKERS = frozenset({"start", "heartbeat", "finish", "put-value", "delete-value"})
_decode = msgspec.json.Decoder(Stop).decode


class Stops:
    def __init__(self, notes: sqlite3.Connection, partition: int) -> None:
        self._notes = notes
        self._partition = partition

    def load_snapshot(self, store: DiskStore) -> None:
        """The workers of stops that have expired can still be heard from."""
        for table, rows in store.committed_rows():
            for key, *_, value in rows if table in ("task", "archive") else ():
                attempt = decode_state(value) if table == "task" else decode_archived(value)
                if attempt.stop_evidence not in ("never_started", "unknown") and not getattr(attempt, "held", False):
                    self._add(self._from_snapshot(Task.from_key(key), attempt), None)

    def observe(self, before: TaskState, decision: Decision, offset: int, command: bytes) -> None:
        if ended := next((event for event in decision.events if type(event) is HoldEnded), None):
            owner = (before.task, before.attempt_id, before.try_number, before.hostname, before.pid)
            stop = Stop(*owner, decision.at, self._partition, offset, ended.evidence, before.dispatch)
            self._add(stop, command if decision.type == "finish" else None)
        elif decision.type in _FROM_WORKERS and not (decision.outcome == "applied" and before.held):
            self._hear(before, decision, offset, command)
        if (old := decision.archived) is not None:
            replacement = next((it.attempt_id for it in decision.events if type(it) is AttemptAllocated), None)
            for row, stop, _ in self._find(before.task.key, old.attempt_id.bytes):
                stop.replaced_at, stop.replaced_by = decision.at, replacement
                self._update(row, stop)

    def _hear(self, before: TaskState, decision: Decision, offset: int, value: bytes) -> None:
        if decision.type == "start" and decision.accepted:
            return
        try:
            command = decode_command(value)
        except InvalidCommand:
            return
        attempt = command.try_number if command.attempt_id is None else command.attempt_id.bytes
        if attempt in (before.try_number, before.attempt_id.bytes):
            if _may_be_from_a_later_dispatch(command, before):
                return
            attempt = before.attempt_id.bytes
        for row, stop, report in self._find(before.task.key, attempt):
            if _may_be_from(command, stop):
                if not _is_routine(command, decision, stop, report):
                    stop.signs_of_life += 1
                    stop.last_sign_of_life = SignOfLife(decision.at, command.type, offset)
                    stop.first_sign_of_life = stop.first_sign_of_life or stop.last_sign_of_life
                    self._update(row, stop)
                return

    def _find(self, key: str, attempt: int | bytes | None) -> list[tuple[int, Stop, bytes | None]]:
        """The attempt's stops, latest first."""
        column = "attempt_id" if isinstance(attempt, bytes) else "try_number"
        query = f"SELECT rowid, stop, report FROM stop WHERE key=? AND {column}=? ORDER BY rowid DESC"
        return [(row, _decode(stop), report) for row, stop, report in self._notes.execute(query, (key, attempt))]

    def _add(self, stop: Stop, report: bytes | None) -> None:
        attempt = (stop.task.key, stop.try_number, stop.attempt_id.bytes)
        row = (*attempt, stop.evidence == "presumed", report, msgspec.json.encode(stop))
        self._notes.execute("INSERT INTO stop VALUES (?, ?, ?, ?, 0, ?, ?)", row)

    def _update(self, row: int, stop: Stop) -> None:
        values = (stop.signs_of_life > 0, msgspec.json.encode(stop), row)
        self._notes.execute("UPDATE stop SET alive=?, stop=? WHERE rowid=?", values)

    def _from_snapshot(self, task: Task, attempt: TaskState | ArchivedAttempt) -> Stop:
        replaced_at = attempt.archived_at if isinstance(attempt, ArchivedAttempt) else None
        at = attempt.end_date or (attempt.archived_at if isinstance(attempt, ArchivedAttempt) else attempt.state_since)
        owner = (task, attempt.attempt_id, attempt.try_number, attempt.hostname, attempt.pid)
        return Stop(*owner, at, self._partition, None, attempt.stop_evidence, attempt.dispatch, replaced_at)


def _may_be_from(command: Command, holder: Stop | TaskState) -> bool:
    sender = (getattr(command, "hostname", None), getattr(command, "pid", None))
    return command.dispatch in (None, holder.dispatch) and sender in ((None, None), (holder.hostname, holder.pid))


def _may_be_from_a_later_dispatch(command: Command, live: TaskState) -> bool:
    """A resumed or rescheduled attempt keeps its identity, and may even have the same worker."""
    if live.held:
        return _may_be_from(command, live)
    return live.state == "queued" and command.type == "start" and command.dispatch in (None, live.dispatch)


def _is_routine(command: Command, decision: Decision, stop: Stop, report: bytes | None) -> bool:
    """What a worker that has reported still sends. After another's word that it has gone, nothing is routine."""
    if stop.evidence not in ("worker_report", "supervisor_ack"):
        return False
    if decision.reason == "duplicate":
        return True
    if isinstance(command, Finish):
        reported = command if report is None else decode_command(report)
        return command.state in ("server_terminated", getattr(reported, "state", None))
    # Airflow's Task SDK stores an operator's links and rendered fields after it has reported.
    links_or_fields = isinstance(command, PutValue) and (command.kind == "rendered" or command.key.startswith("_link_"))
    return links_or_fields and stop.evidence == "worker_report"


def presumed_stops(folder: Path, partitions: int) -> Iterator[Stop]:
    """Those that an audit left in its folder."""
    return _stops(folder, partitions, "presumed")


def alive_after_stop(folder: Path, partitions: int) -> Iterator[Stop]:
    """The stops, on whatever evidence, whose workers were heard from afterwards."""
    return _stops(folder, partitions, "alive")


def _stops(folder: Path, partitions: int, flag: str) -> Iterator[Stop]:
    for partition in range(partitions):
        with closing(open_scratch(notes_file(folder, partition), SCHEMA)) as notes:
            for (stop,) in notes.execute(f"SELECT stop FROM stop WHERE {flag} ORDER BY rowid"):
                yield _decode(stop)
