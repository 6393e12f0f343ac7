"""Checking the stored logs against their digests, as the audited copy of the tables has them."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from sqlalchemy import Table

from attemptlog.base.settings import Settings
from attemptlog.task_logs.store import Digest, open_store
from attemptlog.tools.audit.report import FINDINGS_PER_CHECK, Finding
from attemptlog.tools.audit.table_copy import COMPARED, copy_file, encode_row
from attemptlog.tools.scratch import open_scratch
from attemptlog_projections.rows import task_columns, task_of
from attemptlog_projections.tables import TABLES

NOT_CHECKED = "the task logs; `--logs` checks them against their digests"
_WITHOUT_DIGEST = "logs that have no digest in the tables, such as unfinished ones and those of earlier releases"
_EXCUSED = {
    "cut": "logs of which the cap has since dropped a part, to make room for another dispatch",
    "gone": "logs that are gone, which ATTEMPTLOG_ALLOW_EXPIRY accepts",
    "forgotten": "logs of tasks that were forgotten during the audit",
    "more": "more logs that differ from their digests, beyond the findings shown",
}


class _Recorded(msgspec.Struct):
    attempt_id: UUID
    sha256: str
    size: int


class CheckedLogs(NamedTuple):
    verified: int
    findings: list[Finding]
    not_covered: list[str]


def check_logs(
    settings: Settings, folder: Path, on_logs: Callable[[int], None], is_forgotten: Callable[[UUID], bool]
) -> CheckedLogs:
    store, outcomes, findings = open_store(settings), Counter[str](), list[Finding]()
    with closing(open_scratch(copy_file(folder))) as copy:
        for row, dispatch, recorded in _digests(copy):
            wanted, found = Digest(recorded.sha256, recorded.size), store.digest(recorded.attempt_id, dispatch)
            if found == wanted:
                outcomes["verified"] += 1
            elif is_forgotten(recorded.attempt_id):
                outcomes["forgotten"] += 1
            elif found.size == 0 and settings.allow_expiry:
                outcomes["gone"] += 1
            elif store.is_cut_by_cap(recorded.attempt_id, dispatch) and _dispatches(copy, row) > 1:
                outcomes["cut"] += 1
            elif len(findings) == FINDINGS_PER_CHECK:
                outcomes["more"] += 1
            else:
                log = f"the log of try {row['try_number']}, dispatch {dispatch}, of attempt {recorded.attempt_id}"
                problem = f"{log} {'differs from its digest' if found.size else 'is missing'}"
                where = (row["log_partition"], None, problem, task_of(row), None)
                findings.append(Finding("log", *where, "sha256", wanted.sha256, found.sha256))
            on_logs(1)
    excused = [f"{outcomes[name]:,} {what}" for name, what in _EXCUSED.items() if outcomes[name]]
    return CheckedLogs(outcomes["verified"], findings, [_WITHOUT_DIGEST, *excused])


def _digests(copy: sqlite3.Connection) -> Iterator[tuple[dict[str, Any], int, _Recorded]]:
    for (data,) in copy.execute("SELECT data FROM found WHERE kind=?", (COMPARED.index(TABLES.values),)):
        if (row := _row(TABLES.values, data))["kind"] == "log":
            try:
                yield row, int(row["key"]), msgspec.json.decode(row["value"], type=_Recorded)
            except (ValueError, TypeError):
                # The comparison of the tables reports this row.
                continue


def _dispatches(copy: sqlite3.Connection, value: dict[str, Any]) -> int:
    """How many the try has had."""
    ids = task_columns(task_of(value))
    for table, key in ((TABLES.history, (*ids, value["try_number"])), (TABLES.live, ids)):
        where = (value["log_partition"], COMPARED.index(table), encode_row(key))
        if found := copy.execute("SELECT data FROM found WHERE part=? AND kind=? AND key=?", where).fetchone():
            return int(_row(table, found[0])["dispatch"])
    return 0


def _row(table: Table, data: bytes) -> dict[str, Any]:
    return dict(zip(table.columns.keys(), msgspec.msgpack.decode(data), strict=True))
