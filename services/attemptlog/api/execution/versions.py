"""The API's versions as plain data, which both Cadwyn (`versioned.py`) and the direct path follow."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any, Final

from attemptlog.api.execution.deferral import wrap_for_old_worker
from attemptlog.api.execution.refusal import Refusal, malformed

VERSION_HEADER: Final = "Airflow-API-Version"
GONE_SINCE: Final = "2026-10-30"


@dataclass(frozen=True)
class Change:
    """What a version added."""

    description: str
    run_fields: tuple[str, ...] = ()
    report_fields: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    response_fields: tuple[str, ...] = ()
    dag_run_fields: tuple[str, ...] = ()
    # Whatever else turns this version's run response into the previous one's.
    rewrite: Callable[[dict[str, Any]], None] | None = None

    def undo(self, response: dict[str, Any]) -> None:
        for name in self.response_fields:
            del response[name]
        for name in self.dag_run_fields:
            del response["dag_run"][name]
        if self.rewrite is not None:
            self.rewrite(response)


# None: Airflow changed nothing that we serve.
CHANGES: Final[dict[str, Change | None]] = {
    "2026-12-01": Change(
        "A start can reserve the report for its owner, and its response names the timeouts and the fencing tokens.",
        run_fields=("owner_only",),
        response_fields=("heartbeat_timeout", "run_timeout", "fencing_token", "lock_tokens"),
    ),
    GONE_SINCE: Change(
        "Workers acknowledge a stop with server_terminated, and an archived attempt is 410 instead of 404.",
        report_fields=("hostname", "pid", "loop_decision"),
        states=("server_terminated",),
        response_fields=("first_task_reschedule_start_date",),
    ),
    "2026-06-30": Change(
        "A task can wait for input, and a retry can have a delay and a reason.",
        report_fields=("retry_delay_seconds", "retry_reason", "timeout"),
        states=("awaiting_input",),
    ),
    "2026-04-06": Change(
        "Deferral arguments are plain JSON, and a resumed attempt learns when it first started.",
        report_fields=("queue",),
        response_fields=("start_date",),
        dag_run_fields=("partition_key",),
        rewrite=wrap_for_old_worker,
    ),
    "2025-11-05": Change("A Dag run names who triggered it.", dag_run_fields=("triggering_user_name",)),
    "2025-10-27": None,
    "2025-09-23": None,
    "2025-08-10": Change("A Dag run has a state.", dag_run_fields=("state",)),
    "2025-05-20": None,
    "2025-04-28": Change("A report can carry the rendered map index.", report_fields=("rendered_map_index",)),
    "2025-04-11": None,
}
NEWEST: Final = max(CHANGES)


@cache
def changes_after(version: str) -> tuple[Change, ...]:
    """Newest first."""
    return tuple(change for since, change in CHANGES.items() if change is not None and since > version)


def choose_version(header: str) -> str:
    """The newest version that is not after the date asked for."""
    if header in CHANGES:
        return header
    try:
        wanted = date.fromisoformat(header).isoformat() if header else ""
    except ValueError:
        problem = {
            "loc": ["header", VERSION_HEADER],
            "msg": f"expected a date such as {NEWEST}",
            "type": "date_parsing",
        }
        raise malformed([problem]) from None
    for version in CHANGES:
        if version <= wanted:
            return version
    raise Refusal(404, f"{VERSION_HEADER}: the oldest version is {min(CHANGES)}")
