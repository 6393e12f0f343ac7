"""Deciding a command file offline."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from attemptlog.command_file import Entry, read_entries, source_name
from attemptlog.errors import BadInput
from attemptlog_events import ledger
from attemptlog_events.decoding import InvalidCommand, decode_command
from attemptlog_events.records import Decision
from attemptlog_events.store import MemoryStore
from attemptlog_events.times import EPOCH, parse_time


def replay(path: Path) -> Iterator[tuple[int, Decision]]:
    """Each line's number and decision. `at` is the log time; without it, the previous line's."""
    store = MemoryStore()
    log_time = EPOCH
    for entry in read_entries(path):
        log_time = _log_time(path, entry) or log_time
        try:
            yield entry.line, ledger.settle(store, decode_command(entry.text.encode()), log_time)
        except InvalidCommand as error:
            yield entry.line, ledger.refuse(error, log_time)


def _log_time(path: Path, entry: Entry) -> datetime | None:
    at = entry.document.get("at") if isinstance(entry.document, dict) else None
    try:
        return None if at is None else parse_time(at)
    except ValueError as error:
        raise BadInput(f"{source_name(path)}, line {entry.line}: at: {error}") from None
