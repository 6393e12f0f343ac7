"""The decided commands as a file from which `replay` gives the recorded decisions."""

import codecs
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import aclosing, closing, nullcontext
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from pydantic_core import from_json, to_json

from attemptlog.base.errors import AttemptlogError
from attemptlog.base.settings import Settings
from attemptlog.log import open_log
from attemptlog.log.interface import Log, Record
from attemptlog.state.sequencer import KEPT_RULES
from attemptlog.state.store import DiskStore, decode_archived, decode_slot, decode_state, decode_successor, decode_value
from attemptlog.tools.audit.reading import answered_commands, earliest_start
from attemptlog.tools.audit.report import Damage
from attemptlog.tools.command_file import ENVELOPE, Envelope
from attemptlog.tools.progress import Stage, silently
from attemptlog.tools.saved.log import open_saved
from attemptlog.tools.scratch import open_scratch, scratch_folder
from attemptlog_events.chain import Chain
from attemptlog_events.decoding import decode_command
from attemptlog_events.records import Decision, LockDecision
from attemptlog_events.task import Task
from attemptlog_events.times import format_time, from_milliseconds

# `time` never falls within a partition, so sorting by it keeps each task's order. A line that touches no task's state
# has no key. `opening` is the line up to its envelope.
_SCHEMA = "CREATE TABLE line (time INTEGER, key TEXT, wanted INTEGER, opening BLOB, envelope BLOB);"
_DROP_UNNEEDED_CONTEXT = """
CREATE TABLE last (key TEXT PRIMARY KEY, line INTEGER);
INSERT INTO last SELECT key, max(rowid) FROM line WHERE wanted AND key IS NOT NULL GROUP BY key;
DELETE FROM line WHERE NOT wanted AND rowid > ifnull((SELECT line FROM last WHERE last.key = line.key), 0);
"""
_ENVELOPE_KEY = f'"{ENVELOPE}":'.encode()
_encode = msgspec.json.Encoder().encode


class Selection(NamedTuple):
    """`ids` are the fields that a task must have. The range of log times includes `since` and not `until`."""

    ids: Mapping[str, Any] = {}
    since: datetime | None = None
    until: datetime | None = None

    def has_task(self, task: Task | None) -> bool:
        return all(getattr(task, name, None) == value for name, value in self.ids.items())

    def has_time(self, time: datetime) -> bool:
        return (self.since is None or self.since <= time) and (self.until is None or time < self.until)


async def export_lines(
    settings: Settings | None,
    selection: Selection,
    tell: Callable[[str], None],
    stage: Stage = silently,
    saved: str | None = None,
) -> AsyncIterator[bytes]:
    """In the order of log time. The whole stream is read and its chains verified before the first line.

    With `saved`, the stream begins with the records that trims saved there. Without `settings`, it is those alone.
    """
    with (
        scratch_folder() as folder,
        closing(open_scratch(folder / "lines.db", _SCHEMA)) as lines,
    ):
        async with nullcontext() if settings is None else open_log(settings) as live:
            log = live if saved is None else open_saved(saved, live)
            assert log is not None
            held = await log.bounds("decisions", range(log.partitions))
            commands = await log.bounds("commands", held)
            collector = _Collector(log, lines, selection, tell, stage("records read", sum(map(len, held.values()))))
            for partition, decisions in held.items():
                with TemporaryDirectory(dir=folder) as own, closing(DiskStore(Path(own, "state.db"))) as store:
                    await collector.collect(partition, decisions, commands[partition], store)
        if selection.since or selection.until:
            lines.executescript(_DROP_UNNEEDED_CONTEXT)
        for opening, envelope in lines.execute("SELECT opening, envelope FROM line ORDER BY time, rowid"):
            yield b"%b%b%b}" % (opening, _ENVELOPE_KEY, envelope)


class _Collector(NamedTuple):
    log: Log
    lines: sqlite3.Connection
    selection: Selection
    tell: Callable[[str], None]
    on_records: Callable[[int], None]

    async def collect(self, partition: int, decisions: range, commands: range, store: DiskStore) -> None:
        start = await earliest_start(self.log, partition, decisions, commands, store)
        if start is None:
            raise AttemptlogError(f"records of partition {partition} are gone, and no snapshot covers them")
        if start.head.sequence:
            self.tell(f"partition {partition}: a snapshot stands in for its first {start.head.sequence:,} records")
            self._add(self._snapshot_lines(store))
        latest = 0
        try:
            async with aclosing(answered_commands(self.log, Chain(start.head), decisions.stop, commands)) as batches:
                async for batch in batches:
                    rows = []
                    for record, _, _, source in batch:
                        latest = max(latest, source.timestamp)
                        if isinstance(record, Decision) and (row := self._command_line(record, source)):
                            rows.append((latest, *row))
                    self._add(rows)
                    self.on_records(len(batch))
        except Damage as error:
            where = f"decisions partition {partition}, offset {error.findings[0].offset}"
            advice = "run `attemptlog audit`, with `--saved` for saved records"
            raise AttemptlogError(f"{where}: {error}; nothing was exported; {advice}") from None

    def _command_line(self, decision: Decision, source: Record) -> tuple[str | None, bool, bytes, bytes] | None:
        if not self.selection.has_task(decision.task):
            return None
        log_time = from_milliseconds(source.timestamp)
        wanted = self.selection.has_time(log_time)
        key = None if decision.task is None or decision.live is None else decision.task.key
        if isinstance(decision, LockDecision):
            key = decision.lock
        if not wanted and key is None:
            return None
        assert decision.origin is not None and decision.link is not None
        value = source.value or b""
        command = _without_time(value)
        envelope = Envelope(
            decision.origin.partition,
            decision.origin.offset,
            decision.forwarded,
            decision.link.rules,
            decision.link.sequence,
            context=not wanted,
            raw=value if command is None else None,
            recorded=None if decision.link.rules in KEPT_RULES else replace(decision, link=None),
        )
        opening = b'%b"at":"%b",' % (b"{" if command is None else command[:-1] + b",", format_time(log_time).encode())
        return key, wanted, opening, _encode(envelope)

    def _snapshot_lines(self, store: DiskStore) -> Iterator[tuple[object, ...]]:
        """Rules read no stored value but a log's digest, so the others are left out."""
        for table, rows in store.committed_rows():
            for row in (row for row in rows if table != "value" or row[2] == "log"):
                key, value = row[0], row[-1]
                if table == "slot":
                    if self.selection.has_task(None):
                        yield -1, key, False, b"{", _encode(Envelope(context=True, slot=decode_slot(value)))
                elif self.selection.has_task(task := Task.from_key(key)):
                    if table == "task":
                        envelope = Envelope(context=True, state=decode_state(value))
                    elif table == "successor":
                        envelope = Envelope(context=True, successor=(task, decode_successor(row[-1])))
                    elif table == "value":
                        envelope = Envelope(context=True, log_digest=(task, decode_value(row)))
                    else:
                        envelope = Envelope(context=True, archived=(task, decode_archived(value)))
                    yield -1, key, False, b"{", _encode(envelope)

    def _add(self, rows: Iterable[tuple[object, ...]]) -> None:
        self.lines.executemany("INSERT INTO line VALUES (?, ?, ?, ?, ?)", rows)


def _without_time(value: bytes) -> bytes | None:
    """The command on one line and with no `at` of its own. None unless that decodes to the same command."""
    try:
        command = decode_command(value)
        document = from_json(value.removeprefix(codecs.BOM_UTF8))
        document.pop("at", None)
        rewritten = to_json(document)
        same = rewritten == value or decode_command(rewritten) == command.model_copy(update={"at": None})
    except ValueError:
        return None
    return rewritten if same else None
