"""Turning each record of a commands partition into the next record of its chain. No I/O, so an audit can redo it."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from attemptlog.log.interface import Message, Record, header
from attemptlog.log.placement import partition_of
from attemptlog_events import ledger
from attemptlog_events.chain import Checkpoint, NewerRelease, digest
from attemptlog_events.commands import Command
from attemptlog_events.decide import RULES_VERSION
from attemptlog_events.decoding import InvalidCommand, decode_as_version_1, decode_command
from attemptlog_events.records import (
    FORMAT_VERSION,
    ChainRecord,
    Decision,
    Forwarded,
    Link,
    Position,
    Repeated,
    encode_record,
)
from attemptlog_events.state import TaskState
from attemptlog_events.store import Store
from attemptlog_events.times import from_milliseconds

ORIGIN = "attemptlog-origin"
_ORIGIN_VALUE = re.compile(rb"(\d{1,4}):(\d{1,18})")


class Rules(NamedTuple):
    version: int
    settle: Callable[[Store, Command, datetime, Position, Link, bool], Decision]
    decode: Callable[[bytes], Command] = decode_command
    format: int = FORMAT_VERSION


CURRENT_RULES = Rules(RULES_VERSION, ledger.settle)
# Those by which this release can decide a recorded command again.
KEPT_RULES = {1: Rules(1, partial(ledger.settle, rules=1), decode_as_version_1, 1), RULES_VERSION: CURRENT_RULES}


class Progress(Struct, frozen=True):
    """What, besides its tasks, a partition needs in order to go on."""

    head: Checkpoint
    rules: int = 0
    # For each other partition, the last of its offsets that arrived here by forwarding.
    watermarks: dict[int, int] = {}

    @classmethod
    def genesis(cls, partition: int) -> "Progress":
        return cls(Checkpoint.genesis(partition))


class Step(NamedTuple):
    record: ChainRecord
    value: bytes
    key: str | None
    # The task as the command found it.
    before: TaskState | None


class Sequencer:
    def __init__(self, store: Store, progress: Progress, partitions: int, rules: Rules = CURRENT_RULES) -> None:
        self.head = progress.head
        self._store = store
        self._partitions = partitions
        self._rules = rules
        self._head_rules = progress.rules
        self._watermarks = dict(progress.watermarks)
        self._log_time = (0, from_milliseconds(0))
        self._refuse_newer_rules()

    @property
    def progress(self) -> Progress:
        return Progress(self.head, self._head_rules, dict(self._watermarks))

    def decide(self, source: Record, offset: int, rules: Rules | None = None) -> Step:
        """Decides the command in `source`, as the record that will lie at `offset` of the decisions."""
        head, rules = self.head, rules or self._rules
        value = source.value or b""
        link = Link(rules.format, rules.version, head.sequence + 1, source.offset, digest(value), head.hash)
        record, key, before = self._answer(source, value, link, rules)
        encoded = encode_record(record)
        self.head = Checkpoint(head.partition, link.sequence, digest(encoded), offset, source.offset)
        self._head_rules = link.rules
        return Step(record, encoded, key, before)

    def restore(self, record: ChainRecord, checkpoint: Checkpoint) -> None:
        """Applies an accepted record as it stands, without deciding again."""
        self.head = checkpoint
        if record.link is not None:
            self._head_rules = record.link.rules
            self._refuse_newer_rules()
        if isinstance(record, Decision):
            ledger.restore(self._store, record)
            if record.forwarded and record.origin is not None:
                self._watermarks[record.origin.partition] = record.origin.offset

    def _answer(
        self, source: Record, value: bytes, link: Link, rules: Rules
    ) -> tuple[ChainRecord, str | None, TaskState | None]:
        here = self.head.partition
        if source.timestamp != self._log_time[0]:
            self._log_time = (source.timestamp, from_milliseconds(source.timestamp))
        log_time = self._log_time[1]
        origin = self._forwarded_from(source) if source.headers else None
        if origin is not None and origin.offset <= self._watermarks.get(origin.partition, -1):
            return Repeated(origin, link), None, None
        position, before = origin or Position(here, source.offset), None
        try:
            command = rules.decode(value)
        except InvalidCommand as error:
            decision, key = replace(ledger.refuse(error, log_time, position, link), forwarded=origin is not None), None
        else:
            key = command.key_on_log
            # A task that is known here belongs here, and looking it up is cheaper than hashing its key.
            if (before := self._store.get(key)) is None and (home := partition_of(key, self._partitions)) != here:
                return Forwarded(home, link), key, None
            decision = rules.settle(self._store, command, log_time, position, link, origin is not None)
        if origin is not None:
            self._watermarks[origin.partition] = origin.offset
        return decision, key, before

    def _forwarded_from(self, source: Record) -> Position | None:
        match = _ORIGIN_VALUE.fullmatch(header(source, ORIGIN) or b"")
        if match is None or int(match[1]) >= self._partitions or int(match[1]) == self.head.partition:
            return None
        return Position(int(match[1]), int(match[2]))

    def _refuse_newer_rules(self) -> None:
        if self._head_rules > self._rules.version:
            problem = f"it was decided by rules {self._head_rules} and this release has {self._rules.version}; upgrade"
            raise NewerRelease(self.head.partition, self.head.offset, problem)


def forwarded_copy(source: Record, partition: int, key: str) -> Message:
    return Message(source.value or b"", key.encode(), ((ORIGIN, b"%d:%d" % (partition, source.offset)),))
