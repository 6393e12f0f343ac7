"""Comparing one partition's rows in the copy of the tables with those that the stream gives."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from sqlalchemy import Table

from attemptlog.state.store import DiskStore
from attemptlog.state.table_rows import TableRows
from attemptlog.tools.audit.report import FINDINGS_PER_CHECK, Check, Finding
from attemptlog.tools.audit.table_copy import COMPARED, copy_file, encode_row, key_getter, task_in_row
from attemptlog.tools.scratch import open_scratch
from attemptlog_events.chain import Checkpoint
from attemptlog_events.records import Decision
from attemptlog_projections.rows import Row, decision_row
from attemptlog_projections.tables import TABLES

_SCHEMA = """
CREATE TABLE expected (kind INTEGER, key BLOB, data BLOB, position INTEGER, task TEXT);
CREATE TABLE forgetting (sequence INTEGER PRIMARY KEY);
"""
_DECISIONS = COMPARED.index(TABLES.decisions)
_BUFFERED_ROWS = 2000
_ALTERED_OR_MISSING = """
SELECT expected.kind, position, expected.data, found.data FROM expected
LEFT JOIN found ON part=:part AND found.kind=expected.kind AND found.key=expected.key
WHERE found.data IS NOT expected.data ORDER BY expected.kind, expected.rowid LIMIT :limit
"""
_DROP_ABSENT = """
DELETE FROM expected WHERE kind=:decisions AND key <= :trimmed
AND NOT EXISTS (SELECT 1 FROM found WHERE part=:part AND found.kind=expected.kind AND found.key=expected.key)
"""
_COUNT = "SELECT count(*) FROM found WHERE part=:part AND NOT (kind=:decisions AND key BETWEEN 1 AND :expired)"
_EXTRA = """
SELECT kind, NULL, NULL, data FROM found WHERE part=:part AND NOT (kind=:decisions AND key BETWEEN 1 AND :expired)
GROUP BY kind, key HAVING count(*) > 1 OR (kind, key) NOT IN (SELECT kind, key FROM expected) LIMIT :limit
"""


class TableCheck:
    def __init__(self, folder: Path, scratch: Path, partition: int) -> None:
        self.rows = 0
        # Trimmed decisions that have no row, as after a rebuild into empty tables.
        self.lost = 0
        self._copy = copy_file(folder)
        self._db = open_scratch(scratch / "expected.db", _SCHEMA)
        self._partition = partition
        self._buffer: list[Row] = []

    def expect_decision(self, key: str, decision: Decision, at: Checkpoint) -> None:
        if decision.forgets:
            self._flush()
            self._db.execute("CREATE INDEX IF NOT EXISTS expected_by_task ON expected (task) WHERE task IS NOT NULL")
            self.rows -= self._db.execute("DELETE FROM expected WHERE task=?", (key,)).rowcount
            self._db.execute("INSERT INTO forgetting VALUES (?)", (at.sequence,))
        if decision.type != "heartbeat" or decision.outcome != "applied":
            row = encode_row(decision_row(at.partition, at.sequence, key, decision, at.hash))
            self._buffer.append((_DECISIONS, at.sequence, row, at.offset, key))
            if len(self._buffer) >= _BUFFERED_ROWS:
                self._flush()

    def is_copied(self) -> bool:
        return self._copy.exists()

    def compare(self, store: DiskStore, at: Checkpoint, expired: int, trimmed: int) -> list[Finding]:
        """The store must be committed as of `at`.

        Decisions up to the sequence number `expired` are not compared, and those up to `trimmed` may lack their rows.
        """
        self._flush()
        self._expect_state(store)
        self._db.commit()
        self._db.execute("ATTACH ? AS copy", (str(self._copy),))
        given = {"part": self._partition, "decisions": _DECISIONS, "expired": expired, "limit": FINDINGS_PER_CHECK}
        if trimmed > expired:
            # A trim deletes the rows of the decisions that forgot tasks.
            self.rows -= self._db.execute(
                f"{_DROP_ABSENT} AND key IN forgetting", given | {"trimmed": trimmed}
            ).rowcount
            self.lost = self._db.execute(_DROP_ABSENT, given | {"trimmed": trimmed}).rowcount
            self.rows -= self.lost
        differing = self._db.execute(_ALTERED_OR_MISSING, given).fetchall()
        if differing or self._db.execute(_COUNT, given).fetchone()[0] != self.rows:
            differing += self._db.execute(_EXTRA, given)
        return [
            self._finding(COMPARED[kind], at.offset if position is None else position, expected, found)
            for kind, position, expected, found in sorted(differing, key=lambda row: row[0])
        ]

    def close(self) -> None:
        self._db.close()

    def _expect_state(self, store: DiskStore) -> None:
        rows = TableRows(self._partition)
        for page in store.committed_rows():
            self._expect(*rows.of_page(*page))
        self._expect(*rows.counts())

    def _expect(self, table: Table, rows: Iterable[Row]) -> None:
        kind, key_of = COMPARED.index(table), key_getter(table)
        self._buffer += [(kind, key_of(row), encode_row(row), None, None) for row in rows]
        self._flush()

    def _flush(self) -> None:
        self._db.executemany("INSERT INTO expected VALUES (?, ?, ?, ?, ?)", self._buffer)
        self.rows += len(self._buffer)
        self._buffer = []

    def _finding(self, table: Table, offset: int, expected: bytes | None, found: bytes | None) -> Finding:
        wanted, held = (msgspec.msgpack.decode(row) if row else None for row in (expected, found))
        row = dict(zip(table.columns.keys(), wanted or held, strict=True))  # type: ignore[arg-type]
        where: tuple[Check, int, int | None] = ("table", self._partition, offset if offset >= 0 else None)
        task = task_in_row(table, list(row.values()))
        name = next((f"the row for {label} {row[column]}" for column, label in _labels(table)), "the row")
        if wanted is None or held is None:
            problem = f"{name} is missing" if held is None else f"{name} comes from no decision"
            return Finding(*where, problem, task, table.name)
        cells = zip(row, wanted, held, strict=True)
        field, ours, theirs = next(cell for cell in cells if encode_row(cell[1]) != encode_row(cell[2]))
        return Finding(*where, f"{name} differs from the stream", task, table.name, field, ours, theirs)


def _labels(table: Table) -> Iterator[tuple[str, str]]:
    for column, label in (("try_number", "try"), ("sequence", "decision"), ("state", "the state"), ("token", "slot")):
        if column in table.primary_key.columns:
            yield column, label
