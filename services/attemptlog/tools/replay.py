"""Deciding a command file offline."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import UUID

from msgspec.structs import replace
from pydantic_core import to_json

from attemptlog.base.errors import BadInput
from attemptlog.state.sequencer import KEPT_RULES, Progress
from attemptlog.state.store import DiskStore
from attemptlog.tools.command_file import Entry, Envelope, omits_task, read_entries, source_name
from attemptlog.tools.scratch import open_scratch
from attemptlog_events import ledger
from attemptlog_events.commands import Command
from attemptlog_events.decide import RULES_VERSION
from attemptlog_events.decoding import InvalidCommand, decode_command
from attemptlog_events.events import (
    AttemptAllocated,
    AttemptArchived,
    SlotTaken,
    TaskForgotten,
    TaskImported,
    TaskRegistered,
    WorkloadBegan,
)
from attemptlog_events.records import Decision, Position
from attemptlog_events.task import Task
from attemptlog_events.times import EPOCH, parse_time

_PLAIN = Envelope()
_COMMIT_AFTER_LINES = 50_000
_NOTES = {
    "context": "lines before the exported range were replayed as context, and their decisions are not printed",
    "recorded": "decisions were made under older rules, and are taken as recorded",
}


def replay(path: Path, tell: Callable[[str], None] = lambda message: None) -> Iterator[tuple[int, Decision]]:
    """Each line's number and decision. `at` is the log time; without it, the previous line's."""
    log_time = EPOCH
    counts: Counter[str] = Counter()
    with TemporaryDirectory(prefix="attemptlog-replay-") as folder, closing(_Tasks(Path(folder))) as tasks:
        for number, entry in enumerate(read_entries(path, only_commands=False), 1):
            log_time = _log_time(path, entry) or log_time
            envelope = entry.envelope or _PLAIN
            if envelope.recorded or envelope.is_snapshot:
                decision = _restore(path, entry.line, tasks, envelope)
                counts["recorded"] += decision is not None
            elif _rules_of(envelope) not in KEPT_RULES:
                problem = f"was decided by rules {envelope.rules}, and this release has {RULES_VERSION}; upgrade"
                raise BadInput(f"{source_name(path)}, line {entry.line}: {problem}")
            else:
                decision = tasks.decide(entry, envelope, log_time, envelope.sequence or number)
            if decision is None or envelope.context:
                counts["context"] += 1
            else:
                yield entry.line, decision
            if number % _COMMIT_AFTER_LINES == 0:
                tasks.commit()
    for kind, count in (+counts).items():
        tell(f"{count:,} {_NOTES[kind]}")


class _Tasks:
    """The state that a replay has reached, on disk so that a file of any size fits."""

    def __init__(self, folder: Path) -> None:
        self._store = DiskStore(folder / "state.db")
        self._ids = open_scratch(folder / "ids.db", "CREATE TABLE attempt (id BLOB, key TEXT, PRIMARY KEY (id, key))")

    def decide(self, entry: Entry, envelope: Envelope, log_time: datetime, sequence: int) -> Decision:
        partition, offset = envelope.partition, envelope.offset
        origin = None if partition is None or offset is None else Position(partition, offset)
        rules = KEPT_RULES[_rules_of(envelope)]
        try:
            if envelope.raw is None and omits_task(entry.document):
                return self._decide_by_attempt(entry, log_time, sequence)
            command = rules.decode(entry.text.encode() if envelope.raw is None else envelope.raw)
        except InvalidCommand as error:
            return replace(ledger.refuse(error, log_time, origin), forwarded=envelope.forwarded)
        given = (self._store, command, log_time, origin, None, envelope.forwarded)
        return self._index(ledger.settle(*given, rules=rules.version, sequence=sequence))

    def restore(self, envelope: Envelope) -> Decision | None:
        if (state := envelope.state) is not None:
            self._store.put(state.task.key, state)
            self._remember(state.attempt_id, state.task)
        if envelope.archived is not None:
            task, attempt = envelope.archived
            self._store.archive(task.key, attempt)
            self._remember(attempt.attempt_id, task)
        if envelope.successor is not None:
            self._store.put_successor(envelope.successor[0].key, envelope.successor[1])
        if envelope.log_digest is not None:
            self._store.change_value(envelope.log_digest[0].key, envelope.log_digest[1])
        if envelope.slot is not None:
            self._store.change_slot(SlotTaken(envelope.slot))
        if envelope.recorded is not None:
            ledger.restore(self._store, self._index(envelope.recorded))
        return envelope.recorded

    def commit(self) -> None:
        self._store.commit(Progress.genesis(0))

    def close(self) -> None:
        self._store.close()
        self._ids.close()

    def _decide_by_attempt(self, entry: Entry, log_time: datetime, sequence: int) -> Decision:
        try:
            command = _addressed(entry, Task("-", "-", "-"))
        except InvalidCommand as error:
            return replace(ledger.refuse(error, log_time), task=None)
        assert command.attempt_id is not None
        found = self._ids.execute("SELECT key FROM attempt WHERE id=? LIMIT 2", (command.attempt_id.bytes,)).fetchall()
        if len(found) == 1:
            command = _addressed(entry, Task.from_key(found[0][0]))
            return self._index(ledger.settle(self._store, command, log_time, sequence=sequence))
        if found:
            raise InvalidCommand("task: is required, because several tasks have this attempt_id", entry.document)
        unknown = InvalidCommand(f"no task has an attempt {command.attempt_id}", entry.document)
        return replace(ledger.refuse(unknown, log_time), type=command.type, reason="not_found")

    def _index(self, decision: Decision) -> Decision:
        for event in decision.events:
            if type(event) is TaskRegistered or type(event) is AttemptAllocated or type(event) is WorkloadBegan:
                self._remember(event.attempt_id, decision.task)
            elif type(event) is TaskImported:
                self._remember(event.imported.attempt_id, decision.task)
            elif type(event) is AttemptArchived and event.attempt.archive_reason == "import":
                self._remember(event.attempt.attempt_id, decision.task)
            elif type(event) is TaskForgotten and decision.task is not None:
                self._ids.execute("CREATE INDEX IF NOT EXISTS attempt_by_key ON attempt (key)")
                self._ids.execute("DELETE FROM attempt WHERE key=?", (decision.task.key,))
        return decision

    def _remember(self, attempt_id: UUID, task: Task | None) -> None:
        self._ids.execute("INSERT OR IGNORE INTO attempt VALUES (?, ?)", (attempt_id.bytes, task and task.key))


def _rules_of(envelope: Envelope) -> int:
    if envelope.rules is not None:
        return envelope.rules
    return RULES_VERSION if envelope.offset is None else 1


def _addressed(entry: Entry, task: Task) -> Command:
    try:
        value = to_json(entry.document | {"task": task})
    except ValueError as error:
        raise InvalidCommand(f"command: not JSON ({error})") from None
    return decode_command(value)


def _restore(path: Path, line: int, tasks: _Tasks, envelope: Envelope) -> Decision | None:
    try:
        return tasks.restore(envelope)
    except (ValueError, sqlite3.IntegrityError) as error:
        raise BadInput(f"{source_name(path)}, line {line}: does not follow from the lines before it: {error}") from None


def _log_time(path: Path, entry: Entry) -> datetime | None:
    at = entry.document.get("at") if isinstance(entry.document, dict) else None
    try:
        return None if at is None else parse_time(at)
    except ValueError as error:
        raise BadInput(f"{source_name(path)}, line {entry.line}: at: {error}") from None
