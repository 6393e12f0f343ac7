"""A temporary SQLite file that holds the source and the report, so that memory does not grow with either."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from typing import Any, Final

import msgspec

from attemptlog.base.errors import AttemptlogError
from attemptlog.tools.airflow_import.findings import Finding
from attemptlog.tools.airflow_import.rows import AttemptRow, SourceTask
from attemptlog_events.task import Task

_SCHEMA: Final = """
PRAGMA journal_mode = OFF;
PRAGMA temp_store = FILE;
PRAGMA cache_size = -32000;
CREATE TABLE attempt (dag_id, run_id, task_id, map_index, row);
CREATE TABLE fact (topic, key, rank, value, PRIMARY KEY (topic, key)) WITHOUT ROWID;
CREATE TABLE finding (kind, dag_id, run_id, task_id, map_index, message);
CREATE INDEX finding_kind ON finding (kind);
"""
_REMEMBER: Final = """
INSERT INTO fact VALUES (?, ?, ?, ?)
ON CONFLICT DO UPDATE SET rank = excluded.rank, value = excluded.value WHERE excluded.rank >= rank
"""
_encode: Final = msgspec.msgpack.Encoder().encode
_decode_row: Final = msgspec.msgpack.Decoder(AttemptRow).decode


class Workspace:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection.execute

    def add_attempt(self, task: Task, row: AttemptRow) -> None:
        self._sql("INSERT INTO attempt VALUES (?, ?, ?, ?, ?)", (*_columns(task), _encode(row)))

    def dag_ids(self) -> list[str]:
        return [dag_id for (dag_id,) in self._sql("SELECT DISTINCT dag_id FROM attempt")]

    def tasks(self) -> Iterator[SourceTask]:
        """Each task with all its rows, in whatever order the source had them."""
        ordered = self._sql("SELECT * FROM attempt ORDER BY dag_id, run_id, task_id, map_index")
        for key, rows in groupby(ordered, lambda row: row[:4]):
            yield SourceTask(Task(*key), [_decode_row(row[4]) for row in rows])

    def remember(self, topic: str, key: Sequence[object], value: object, rank: int | str = 0) -> None:
        """Keeps a JSON value for `recall`. Of several under one key, the highest rank stays."""
        self._sql(_REMEMBER, (topic, _encode(key), rank, json.dumps(value)))

    def recall(self, topic: str, key: Sequence[object]) -> Any:
        found = self._sql("SELECT value FROM fact WHERE topic = ? AND key = ?", (topic, _encode(key))).fetchone()
        return found and json.loads(found[0])

    def add_finding(self, task: Task, finding: Finding) -> None:
        self._sql("INSERT INTO finding VALUES (?, ?, ?, ?, ?, ?)", (finding.kind, *_columns(task), finding.message))

    def finding_counts(self) -> dict[str, int]:
        return dict(self._sql("SELECT kind, count(*) FROM finding GROUP BY kind"))

    def findings(self, kind: str) -> Iterator[tuple[Task, str]]:
        for _, *task, message in self._sql("SELECT * FROM finding WHERE kind = ? ORDER BY rowid", [kind]):
            yield Task(*task), message


def _columns(task: Task) -> tuple[str, str, str, int]:
    return task.dag_id, task.run_id, task.task_id, task.map_index


@contextmanager
def open_workspace() -> Iterator[Workspace]:
    # SQLite unlinks a nameless database at once, so not even a kill leaves it behind.
    with closing(sqlite3.connect("")) as connection:
        try:
            connection.executescript(_SCHEMA)
            yield Workspace(connection)
        except sqlite3.OperationalError as error:
            raise AttemptlogError(f"the temporary file failed: {error}; point TMPDIR at a disk with room") from None
