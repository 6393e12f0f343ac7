"""The commands that import one task."""

import json
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any

import msgspec

from attemptlog.tools.airflow_import.conversion import convert
from attemptlog.tools.airflow_import.findings import Findings, NotImportable
from attemptlog.tools.airflow_import.lookups import check_regions, context_of
from attemptlog.tools.airflow_import.revisions import Release
from attemptlog.tools.airflow_import.rows import AttemptRow, Context, SourceTask
from attemptlog.tools.airflow_import.screening import policy_within_limits, screen, time_fits
from attemptlog.tools.airflow_import.workspace import Workspace
from attemptlog_events import limits
from attemptlog_events.commands import Command, Import
from attemptlog_events.decoding import InvalidCommand, decode_command
from attemptlog_events.rules.retry_delay import retry_delay
from attemptlog_events.state import Policy
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import FINISHED

# Even with the longest hostnames, this many leave room in one command for the largest deferral.
_ATTEMPTS_PER_COMMAND = 64
_ROWS_NAMED = 20


@dataclass
class Plan:
    """`command` is None for a task that cannot be imported. `further` adds the history that did not fit in it."""

    task: Task
    findings: Findings
    command: Import | None = None
    further: list[Command] = field(default_factory=list)
    size: int = 0


def plan(workspace: Workspace, release: Release, source: SourceTask) -> Plan:
    try:
        return _plan(workspace, release, source)
    except (NotImportable, InvalidCommand) as error:
        more = f" and {len(source.rows) - _ROWS_NAMED} more" if len(source.rows) > _ROWS_NAMED else ""
        rows = ", ".join(map(str, source.rows[:_ROWS_NAMED])) + more
        findings = Findings()
        findings.add(error.kind if isinstance(error, NotImportable) else "invalid", f"{error}; left out: {rows}")
        return Plan(source.task, findings)


def _plan(workspace: Workspace, release: Release, source: SourceTask) -> Plan:
    task, findings = source.task, Findings()
    check_regions(workspace, source)
    live, by_try = screen(source.rows, findings)
    context = context_of(workspace, task, live, findings)
    policy = policy_within_limits(context.policy, findings)
    live, history = convert(task, live, by_try, findings, converted=release.converted)
    attempt = _live_attempt(live, history, context)
    if live.state in ("up_for_retry", "up_for_reschedule"):
        attempt["due_at"] = _due_at(task, Policy(**policy), live, history, context, findings)
    chunks = [
        [_attempt(row) for row in history[start : start + _ATTEMPTS_PER_COMMAND]]
        for start in range(0, len(history) or 1, _ATTEMPTS_PER_COMMAND)
    ]
    note = "; ".join([f"From Airflow {release.series}", *(finding.message for finding in findings.found)])
    encoded = [_encode("import", task, note, policy=policy, live=attempt, history=chunks[0])]
    encoded += [_encode("import-history", task, None, history=chunk) for chunk in chunks[1:]]
    command, *further = map(decode_command, encoded)
    assert isinstance(command, Import)
    return Plan(task, findings, command, further, sum(map(len, encoded)))


def _encode(kind: str, task: Task, note: str | None, **content: object) -> bytes:
    """The id derives from the content, so a rerun recognises its own commands and a changed source does not."""
    try:
        digest = sha256(msgspec.json.encode(content)).hexdigest()[:32]
        command = {"type": kind, "task": asdict(task), "command_id": f"airflow-{digest}", "actor": "import-airflow"}
        note = note and note.replace("\0", "")[: limits.TEXT_CHARACTERS]
        return msgspec.json.encode(command | {"note": note} | content)
    except UnicodeError:
        raise NotImportable("invalid", "next_kwargs holds text that is not Unicode") from None


def _attempt(row: AttemptRow) -> dict[str, Any]:
    return {
        "attempt_id": row.id,
        "try_number": row.try_number,
        "state": row.state,
        "max_tries": row.max_tries,
        "hostname": row.hostname,
        "pid": row.pid,
        "queued_at": row.queued_dttm,
        "start_date": row.start_date,
        "end_date": row.end_date,
    }


def _live_attempt(live: AttemptRow, history: list[AttemptRow], context: Context) -> dict[str, Any]:
    attempt = _attempt(live)
    pending = live.state in (None, "up_for_retry")
    # Airflow's live row keeps the previous try's worker and dates until the next try starts.
    inherited = bool(history) and live.start_date == history[-1].start_date and live.next_method is None
    if pending or (live.state in ("scheduled", "queued") and inherited):
        attempt |= dict.fromkeys(("hostname", "pid", "start_date", "end_date"))
        return attempt | {"queued_at": live.queued_dttm if live.state == "queued" else None}
    if live.next_method is not None and live.state not in FINISHED:
        attempt["deferral"] = {"next_method": live.next_method, "next_kwargs": json.loads(live.next_kwargs or "{}")}
        if context.trigger_classpath is not None:
            attempt["deferral"]["classpath"] = context.trigger_classpath
    return attempt | {"last_heartbeat_at": live.last_heartbeat_at, "deferred_until": live.trigger_timeout}


def _due_at(
    task: Task, policy: Policy, live: AttemptRow, history: list[AttemptRow], context: Context, findings: Findings
) -> datetime | None:
    if live.state == "up_for_reschedule":
        due_at, lacking = context.reschedule_date, "task_reschedule has no date for it"
    else:
        due_at, lacking = live.retry_at or _retry_time(task, policy, live, history), "the failed try has no end_date"
    if due_at is None:
        findings.add("due_unknown", f"{live.state} is due at once: {lacking}")
    elif not time_fits(due_at):
        findings.add("value_past_limit", f"the due time {due_at} is left out")
        return None
    return due_at


def _retry_time(task: Task, policy: Policy, live: AttemptRow, history: list[AttemptRow]) -> datetime | None:
    failed_try = live.try_number - 1
    ended = live.end_date or next((row.end_date for row in history if row.try_number == failed_try), None)
    delay = retry_delay(task, policy, failed_try, live.retry_delay_override)
    return ended and ended + timedelta(seconds=delay.seconds)
