"""Clears and marks, as Airflow's audit log has them. A row is a request: it names no try, and may have failed."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Final, Literal

from attemptlog.airflow.records import LogRow, Standing
from attemptlog_events.task import Task

_CLEARS: Final = ("post_clear_task_instances", "clear_dag_run", "clear_dag_runs", "cli_task_clear", "cli_dag_clear")
_MARKS: Final = ("patch_task_instance", "patch_task_group_instances", "patch_dag_run")
EVENTS: Final = (*_CLEARS, *_MARKS)
_REACH: Final = ("include_upstream", "include_downstream")


@dataclass(frozen=True)
class Deed:
    row: LogRow
    action: Literal["cleared", "marked"]
    # The state that a mark asked for.
    state: str | None
    note: str | None
    # None if it may have reached other runs.
    run_id: str | None
    # Task ids, each with its map index or None for all. None if it may have reached any task.
    targets: tuple[tuple[str, int | None], ...] | None

    def covers(self, task: Task) -> bool:
        return self.targets is None or any(
            name == task.task_id and index in (None, task.map_index) for name, index in self.targets
        )

    def explains(self, standing: Standing) -> bool:
        if standing.changed_at is None or standing.changed_at < self.row.at:
            return False
        return standing.cleared if self.action == "cleared" else standing.state == self.state


def deed_in(row: LogRow) -> Deed | None:
    """None for a row that changes no state. Airflow logs a body before it checks it, so that may be anything."""
    try:
        body = json.loads(row.extra or "{}")
        state = body.get("new_state") or body.get("state")
        if row.dag_id is None or body.get("dry_run") is True or (row.event in _MARKS and not isinstance(state, str)):
            return None
        named = None if any(body.get(it) for it in _REACH) else tuple(_targets(row, body)) or None
    except (ValueError, TypeError, AttributeError):
        return None
    note = body.get("note") if isinstance(body.get("note"), str) else None
    run_id = None if body.get("include_past") or body.get("include_future") else row.run_id
    return Deed(row, "cleared" if row.event in _CLEARS else "marked", state, note, run_id, named)


def _targets(row: LogRow, body: Mapping[str, Any]) -> Iterator[tuple[str, int | None]]:
    if row.task_id is not None:
        yield row.task_id, None if body.get("map_index") is None else int(body["map_index"])
    for target in body.get("task_ids") or ():
        name, index = (target, None) if isinstance(target, str) else target
        yield name, index
