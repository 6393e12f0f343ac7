"""From Airflow's numbering of tries to ours, in which a UUID and a try number are allocated together."""

from msgspec.structs import replace

from attemptlog.tools.airflow_import.findings import Findings
from attemptlog.tools.airflow_import.rows import AttemptRow
from attemptlog.tools.airflow_import.screening import finished
from attemptlog_events.identity import new_attempt_id
from attemptlog_events.task import Task
from attemptlog_events.times import EPOCH
from attemptlog_events.vocabulary import FINISHED

History = dict[int, AttemptRow]


def convert(
    task: Task, live: AttemptRow, history: History, findings: Findings, *, converted: bool
) -> tuple[AttemptRow, list[AttemptRow]]:
    """The live attempt and the history, oldest first, in their final form."""
    history = dict(history)
    if not converted:
        live = _allocate_pending(task, live, history, findings)
    live = _above_history(live, history, findings)
    live, earlier = _own_uuids(task, live, [history[number] for number in sorted(history)], findings)
    if 0 in history:
        findings.add("history_at_try_zero", f"{history[0]} is no attempt")
    if gaps := _gaps(history, live.try_number):
        findings.add("gap", f"the history lacks try {gaps}")
    return live, [finished(row, findings) for row in earlier]


def _allocate_pending(task: Task, live: AttemptRow, history: History, findings: Findings) -> AttemptRow:
    """The rule of Airflow's migration 0138."""
    old, new = live.try_number, live.try_number + 1
    if live.state == "up_for_retry" and old not in history:
        history[old] = replace(live, live=False, state="failed")
        live = _with_new_uuid(task, replace(live, try_number=new))
        findings.add("retry_archived", f"up_for_retry at try {old}: archived {history[old]}; try {new} is {live.id}")
    elif live.state == "up_for_retry":
        findings.add("retry_advanced", f"up_for_retry at try {old} became try {new}")
    elif live.state is None and old > 0:
        findings.add("cleared_advanced", f"null at try {old} became try {new}")
    else:
        return live
    return replace(live, try_number=new)


def _above_history(live: AttemptRow, history: History, findings: Findings) -> AttemptRow:
    number, highest = live.try_number, max(history, default=0)
    if live.state == "restarting" and number == highest > 0:
        held = history.pop(number)
        findings.add("restart_restored", f"try {number} is {held.id} again, restarting; {live.id} never ran")
        hostname, pid = (held.hostname, held.pid) if held.hostname else (live.hostname, live.pid)
        return replace(live, id=held.id, hostname=hostname, pid=pid, start_date=held.start_date or live.start_date)
    if highest > 0 and number <= highest:
        findings.add(
            "renumbered", f"{live.state or 'null'} at try {number} became try {highest + 1}, above the history"
        )
        return replace(live, try_number=highest + 1)
    if number == 0 and live.state is not None and live.state not in FINISHED:
        findings.add("active_at_try_zero", f"{live.state} at try 0 became try 1")
        return replace(live, try_number=1)
    return live


def _own_uuids(
    task: Task, live: AttemptRow, history: list[AttemptRow], findings: Findings
) -> tuple[AttemptRow, list[AttemptRow]]:
    """A shared UUID stays with the attempt whose worker may still use it, and a pending attempt has no worker."""
    rows = [*history, live] if live.state in (None, "up_for_retry") else [live, *history]
    seen = set()
    for position, row in enumerate(rows):
        if not row.live and row.try_number == 0:
            continue
        if row.id is None or row.id in seen:
            rows[position] = _with_new_uuid(task, row)
            findings.add("new_uuid", f"{row} is now {rows[position].id}")
        seen.add(row.id)
    return next(row for row in rows if row.live), [row for row in rows if not row.live]


def _with_new_uuid(task: Task, row: AttemptRow) -> AttemptRow:
    """It derives from the row alone, so that every run of the import makes the same one."""
    return replace(row, id=new_attempt_id(task, row.try_number, row.end_date or row.start_date or EPOCH))


def _gaps(history: History, live_try: int) -> str:
    spans, previous = [], 0
    for number in [*sorted(history), live_try]:
        if number - previous > 1:
            spans.append(str(number - 1) if number - previous == 2 else f"{previous + 1} to {number - 1}")
        previous = number
    return ", ".join(spans)
