"""Reading files of commands as people save them: JSON Lines, a JSON array or indented objects, in UTF-8 or UTF-16."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from pydantic_core import from_json, to_json

from attemptlog.base.errors import BadInput
from attemptlog.tools.text_files import open_text
from attemptlog_events.events import ValueStored
from attemptlog_events.records import Decision, LockDecision
from attemptlog_events.state import ArchivedAttempt, Slot, Successor, TaskState
from attemptlog_events.task import Task

_SPACE = re.compile(r"[\s\ufeff]*")
_SEPARATOR = re.compile(r"[\s\ufeff]*,?[\s\ufeff]*")
_BLANK = " \t\r\n\ufeff\xa0\x1a"
_parser = json.JSONDecoder()
ENVELOPE = "log"


class Envelope(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What an export adds to a line, under the name `log`."""

    # Where the command was first published.
    partition: int | None = None
    offset: int | None = None
    forwarded: bool = False
    # The rules that decided it, which is version 1 in an export that names none, and its number in the chain.
    rules: int | None = None
    sequence: int = 0
    # The line is there only so that later ones can be decided.
    context: bool = False
    # The record, if it is no command or would not survive being written out as one.
    raw: bytes | None = None
    # The decision, if rules that this release no longer has made it.
    recorded: Decision | LockDecision | None = None
    # In place of a command: what expired records left behind.
    state: TaskState | None = None
    archived: tuple[Task, ArchivedAttempt] | None = None
    slot: Slot | None = None
    log_digest: tuple[Task, ValueStored] | None = None
    successor: tuple[Task, Successor] | None = None

    @property
    def is_snapshot(self) -> bool:
        return bool(self.state or self.archived or self.slot or self.log_digest or self.successor)


class Entry(NamedTuple):
    """One JSON value, with the line on which it begins."""

    line: int
    text: str
    document: Any
    envelope: Envelope | None = None


def source_name(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def omits_task(document: Any) -> bool:
    """Whether a command leaves its task to be found from its `attempt_id`."""
    return isinstance(document, dict) and document.get("task") is None and document.get("attempt_id") is not None


def read_entries(path: Path, *, only_commands: bool = True) -> Iterator[Entry]:
    """`-` is standard input. JSON Lines is streamed; other layouts are read whole. Raises BadInput, naming the line."""
    for entry in _read_values(path):
        if isinstance(entry.document, dict) and isinstance(entry.document.get(ENVELOPE), dict):
            entry = _unwrap(source_name(path), entry)
            log = entry.envelope
            if only_commands and log is not None and (log.raw is not None or log.is_snapshot):
                held = "a snapshot's state" if log.raw is None else "the raw bytes of a record"
                raise BadInput(f"{source_name(path)}, line {entry.line}: holds {held}, which only `replay` reads")
        yield entry


def _unwrap(name: str, entry: Entry) -> Entry:
    """The text loses `at` too: the record may have been too near the size limit to have room for it."""
    document = dict(entry.document)
    wrapping = document.pop(ENVELOPE)
    if wrapping.keys().isdisjoint(Envelope.__struct_fields__):
        return entry
    try:
        envelope = msgspec.json.decode(to_json(wrapping), type=Envelope)
        text = to_json({field: value for field, value in document.items() if field != "at"}).decode()
    except ValueError as error:
        raise BadInput(f"{name}, line {entry.line}: {ENVELOPE}: not as `export` writes it ({error})") from None
    return Entry(entry.line, text, document, envelope)


def _read_values(path: Path) -> Iterator[Entry]:
    name = source_name(path)
    try:
        with open_text(path) as file:
            for number, line in enumerate(file, 1):
                if not (text := line.strip(_BLANK)):
                    continue
                _refuse_undecodable(name, number, text)
                try:
                    document = from_json(text)
                except ValueError:
                    document = []
                if isinstance(document, list):
                    yield from _read_free_form(name, number, "".join(itertools.chain([line], file)))
                    return
                yield Entry(number, text, document)
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}") from None
    except UnicodeError as error:
        raise BadInput(f"{name} is not text in UTF-8 or UTF-16: {error}") from None


def _refuse_undecodable(name: str, line: int, text: str) -> None:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            line += text.count("\n", 0, error.start)
            raise BadInput(f"{name}, line {line}: not UTF-8; save the file as UTF-8") from None


def _read_free_form(name: str, first_line: int, text: str) -> Iterator[Entry]:
    """Reads values one after another, stepping into top-level arrays."""
    _refuse_undecodable(name, first_line, text)
    text = text.rstrip(_BLANK)
    position, line, counted, in_array = _skip(_SPACE, text, 0), first_line, 0, False
    while position < len(text):
        line, counted = line + text.count("\n", counted, position), position
        if text[position] == ("]" if in_array else "["):
            position, in_array = _skip(_SPACE, text, position + 1), not in_array
            continue
        try:
            document, end = _parser.raw_decode(text, position)
        except json.JSONDecodeError as error:
            problem = f"{error.msg}, at line {first_line + error.lineno - 1}, column {error.colno}"
            raise BadInput(f"{name}, line {line}: not JSON ({problem})") from None
        except (RecursionError, ValueError):
            raise BadInput(f"{name}, line {line}: nested too deeply, or holds too long a number") from None
        yield Entry(line, text[position:end], document)
        position = _skip(_SEPARATOR, text, end)
    if in_array:
        raise BadInput(f"{name}, line {line}: the array is not closed; is the file cut short?")


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return position if match is None else match.end()
