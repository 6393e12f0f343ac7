"""Sorting a task's rows into one live row and a history that fits our limits, and reporting what did not fit."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Final

from msgspec.structs import replace

from attemptlog.tools.airflow_import.findings import Findings, NotImportable
from attemptlog.tools.airflow_import.rows import AttemptRow
from attemptlog_events import limits
from attemptlog_events.vocabulary import FINISHED, STATES

_TIMES: Final = ("queued_dttm", "start_date", "end_date", "last_heartbeat_at", "retry_at", "trigger_timeout")
_POLICY_LIMITS: Final = {
    "retries": limits.RETRIES,
    "retry_delay": limits.DURATION_SECONDS,
    "max_retry_delay": limits.DURATION_SECONDS,
    "retry_backoff": math.inf,
}


def screen(rows: list[AttemptRow], findings: Findings) -> tuple[AttemptRow, dict[int, AttemptRow]]:
    """The live row, and the history by try number."""
    distinct = _distinct(rows, findings)
    live_rows = [row for row in distinct if row.live]
    if not live_rows:
        raise NotImportable("no_live_row", "the task has no live row")
    if len(live_rows) > 1:
        raise NotImportable("conflicting_rows", f"the task has {len(live_rows)} live rows that differ")
    live = live_rows[0]
    if live.state is not None and live.state not in STATES:
        raise NotImportable("unknown_state", f"the state {live.state!r:.60} is unknown")
    if any(not 0 <= row.try_number < limits.TRY_NUMBER for row in distinct):
        raise NotImportable("invalid", f"a try number is not between 0 and {limits.TRY_NUMBER:,}")
    history = _history(live, [row for row in distinct if not row.live], findings)
    return _within_limits(live, findings), history


def _distinct(rows: list[AttemptRow], findings: Findings) -> list[AttemptRow]:
    distinct: set[AttemptRow] = set()
    for row in rows:
        if row in distinct:
            findings.add("duplicate_row", f"{row} appears again")
        distinct.add(row)
    return sorted(distinct, key=lambda row: (row.try_number, row.id.int if row.id else 0))


def _history(live: AttemptRow, rows: list[AttemptRow], findings: Findings) -> dict[int, AttemptRow]:
    history: dict[int, AttemptRow] = {}
    for row in sorted(rows, key=lambda row: row.region_id != live.region_id):
        if row.region_id != live.region_id and (row.try_number in history or row.try_number >= live.try_number):
            findings.add("superseded", f"{row} belongs to an expansion that Airflow replaced")
        elif row.try_number in history:
            raise NotImportable("conflicting_rows", f"history rows for try {row.try_number} differ")
        else:
            history[row.try_number] = _within_limits(row, findings)
    return history


def finished(row: AttemptRow, findings: Findings) -> AttemptRow:
    if row.state in FINISHED:
        return row
    findings.add("history_unfinished", f"{row} is archived as failed")
    return replace(row, state="failed")


def _within_limits(row: AttemptRow, findings: Findings) -> AttemptRow:
    changes: dict[str, Any] = {name: None for name in _TIMES if not time_fits(getattr(row, name))}
    if row.hostname is not None and (len(row.hostname) > limits.NAME_CHARACTERS or "\0" in row.hostname):
        changes["hostname"] = None
    if row.pid is not None and not 0 <= row.pid <= limits.INTEGER:
        changes["pid"] = None
    for name, most in (("max_tries", limits.TRY_NUMBER), ("retry_delay_override", limits.DURATION_SECONDS)):
        if (value := getattr(row, name)) is not None and not 0 <= value <= most:
            changes[name] = min(max(value, 0), most)
    for name, value in changes.items():
        findings.add("value_past_limit", f"try {row.try_number}: {_replaced(name, getattr(row, name), value)}")
    return replace(row, **changes) if changes else row


def policy_within_limits(policy: Mapping[str, Any], findings: Findings) -> dict[str, Any]:
    fitted = {}
    for name, given in policy.items():
        if name == "logical_date":
            value = given if time_fits(given) else None
        elif isinstance(given, int | float) and math.isfinite(given):
            value = (int if name == "retries" else float)(min(max(given, 0), _POLICY_LIMITS[name]))
        else:
            value = None
        if value != given:
            findings.add("value_past_limit", _replaced(name, given, value))
        if value is not None:
            fitted[name] = value
    return fitted


def time_fits(time: datetime | None) -> bool:
    return time is None or limits.FIRST_YEAR <= time.year <= limits.LAST_YEAR


def _replaced(name: str, given: object, value: object) -> str:
    return f"{name} {str(given)!r:.60} " + ("is left out" if value is None else f"became {value}")
