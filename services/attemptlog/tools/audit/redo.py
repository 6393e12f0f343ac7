"""Judging one record of a chain: deciding its command again, and checking the invariants on what was recorded."""

import sqlite3

from attemptlog.log.interface import Record
from attemptlog.state.sequencer import KEPT_RULES, Progress, Sequencer
from attemptlog.state.store import DiskStore
from attemptlog.tools.audit.difference import decision_difference
from attemptlog.tools.audit.forwarding import Hops
from attemptlog.tools.audit.invariants import Violation, check_invariants, check_limit
from attemptlog.tools.audit.locks import Slots
from attemptlog.tools.audit.reading import task_of
from attemptlog.tools.audit.report import Damage, Finding, PartitionReport
from attemptlog.tools.audit.stops import Stops
from attemptlog.tools.audit.table_check import TableCheck
from attemptlog_events.chain import Checkpoint
from attemptlog_events.records import ChainRecord, Decision, Forwarded, LockDecision


class Redo:
    def __init__(
        self, store: DiskStore, start: Progress, partitions: int, notes: sqlite3.Connection, report: PartitionReport
    ) -> None:
        self.hops = Hops(notes, report.partition)
        self._store = store
        self._sequencer = Sequencer(store, start, partitions)
        self._rules = start.rules
        self._report = report
        self._stops = Stops(notes, report.partition)
        self._slots = Slots(notes)
        self._stops.load_snapshot(store)

    @property
    def progress(self) -> Progress:
        return self._sequencer.progress

    def check(
        self, record: ChainRecord, at: Checkpoint, value: bytes, source: Record, tables: TableCheck | None
    ) -> None:
        """Raises Damage. `tables` is told of the decision if they should include it."""
        if not isinstance(record, Decision):
            key = self._repeat(record, at, value, source, ())
            if type(record) is Forwarded:
                self._report.forwarded += 1
                self.hops.sent(record, at, key)
            return
        key = None if record.task is None or record.live is None else record.task.key
        before = None if key is None else self._store.get(key)
        violations: tuple[Finding, ...] = ()
        try:
            if type(record) is LockDecision:
                check_limit(self._store.slots(record.lock), record)
            else:
                check_invariants(before, record, self._store)
        except Violation as error:
            violations = (Finding("invariant", at.partition, at.offset, str(error), record.task, field=error.field),)
        self._repeat(record, at, value, source, violations)
        if record.forwarded:
            self.hops.decided(record, at)
        if record.events:
            self._slots.observe(record, at)
        if before is not None:
            self._stops.observe(before, record, at.offset, source.value or b"")
        if tables is not None and key is not None:
            tables.expect_decision(key, record, at)

    def _repeat(
        self, record: ChainRecord, at: Checkpoint, value: bytes, source: Record, violations: tuple[Finding, ...]
    ) -> str | None:
        """Moves the state past the record. Returns the key of its command's task, if it was decided again."""
        assert record.link is not None
        rules, key = record.link.rules, None
        if rules < self._rules:
            problem = "it names older rules than the record before it, which no writer does"
            raise Damage(_finding(record, at, problem, "link.rules", self._rules, rules), *violations)
        self._rules = rules
        kept = KEPT_RULES.get(rules)
        if kept is not None:
            _, again, key, _ = self._sequencer.decide(source, at.offset, kept)
            if again != value:
                if difference := decision_difference(again, value):
                    problem = "the recorded decision is not the one that its command gives"
                    raise Damage(_finding(record, at, problem, *difference), *violations)
                self._sequencer.head = at
        if violations:
            raise Damage(*violations)
        if kept is None:
            self._restore(record, at)
        self._report.records += 1
        if isinstance(record, Decision):
            if kept is not None:
                self._report.decided_again += 1
            else:
                self._report.older_rules += 1
        return key

    def _restore(self, record: ChainRecord, at: Checkpoint) -> None:
        try:
            self._sequencer.restore(record, at)
        except (ValueError, sqlite3.IntegrityError) as error:
            raise Damage(_finding(record, at, f"its events cannot have happened: {error}", "events")) from None


def _finding(record: ChainRecord, at: Checkpoint, problem: str, field: str, *values: object) -> Finding:
    return Finding("decision", at.partition, at.offset, problem, task_of(record), None, field, *values)
