"""Sending plans a window at a time, and telling from the decisions what became of each task."""

from collections.abc import Iterable, Iterator
from typing import Final, Literal

from attemptlog.base.errors import AttemptlogError
from attemptlog.base.settings import Settings
from attemptlog.client.client import Client
from attemptlog.tools.airflow_import.loading import Progress
from attemptlog.tools.airflow_import.planning import Plan
from attemptlog.tools.airflow_import.workspace import Workspace
from attemptlog_events import limits
from attemptlog_events.commands import Import
from attemptlog_events.records import Decision
from attemptlog_events.rules.importing import ALREADY_IMPORTED

Result = Literal["importable", "imported", "imported_earlier", "left_alone", "not_imported"]

_WINDOW_TASKS: Final = 1000
_WINDOW_BYTES: Final = 4 * 1024 * 1024


def in_windows(plans: Iterable[Plan]) -> Iterator[list[Plan]]:
    window: list[Plan] = []
    size = 0
    for plan in plans:
        window.append(plan)
        size += plan.size
        if len(window) == _WINDOW_TASKS or size >= _WINDOW_BYTES:
            yield window
            window, size = [], 0
    if window:
        yield window


async def note_existing(settings: Settings, workspace: Workspace, progress: Progress) -> None:
    """Reads our live rows, only to spare the stream needless commands. Without them, the writer gives the answer."""
    try:
        async with Client.through_api(settings, patience=0) as client:
            for dag_id in workspace.dag_ids():
                if len(dag_id) > limits.NAME_CHARACTERS or "/" in dag_id:
                    continue
                async for row in client.tasks(dag_id=dag_id, fresh=True):
                    key = (dag_id, row.run_id, row.task_id, row.map_index)
                    workspace.remember("ours", key, [str(row.attempt_id), row.try_number, row.state, row.max_tries])
                    progress(f"reading the tasks of {dag_id} that exist already")
    except AttemptlogError:
        return


async def send(client: Client, workspace: Workspace, window: list[Plan]) -> list[Result]:
    results: dict[int, Result] = {}
    wanted: dict[int, Import] = {}
    for number, plan in enumerate(window):
        if plan.command is None:
            results[number] = "not_imported"
        elif not plan.further and _is_in_place(workspace, plan.command):
            results[number] = "imported_earlier"
        else:
            wanted[number] = plan.command
    for number, decision in zip(wanted, await client.send_all(wanted.values()), strict=True):
        results[number] = _result(window[number], decision)
    # Only the decision on the import shows that the task is ours to add history to.
    ours = [window[number] for number in wanted if results[number] in ("imported", "imported_earlier")]
    further = [(plan, command) for plan in ours for command in plan.further]
    for (plan, _), decision in zip(further, await client.send_all(command for _, command in further), strict=True):
        if not decision.accepted and decision.reason != "id_conflict":
            plan.findings.add("rejected", f"part of its history: {decision.message}")
    return [results[number] for number in range(len(window))]


def _is_in_place(workspace: Workspace, command: Import) -> bool:
    task, live = command.task, command.live
    ours = workspace.recall("ours", (task.dag_id, task.run_id, task.task_id, task.map_index))
    return bool(ours == [str(live.attempt_id), live.try_number, live.state, live.max_tries])


def _result(plan: Plan, decision: Decision) -> Result:
    if decision.outcome == "applied":
        return "imported"
    # The id covers the attempts and the policy, so a conflict means only that another actor sent them.
    if decision.reason in ("duplicate", "id_conflict"):
        return "imported_earlier"
    plan.findings.found.clear()
    if decision.reason != "exists" or decision.live is None or plan.command is None:
        plan.findings.add("rejected", f"{decision.reason}: {decision.message}")
        return "not_imported"
    here, there = decision.live, plan.command.live
    message = f"here try {here.try_number}, {here.state or 'null'}; in the source {there.try_number}, "
    message += there.state or "null"
    if decision.message != ALREADY_IMPORTED:
        plan.findings.add("exists", message)
    else:
        unchecked = "; if that import was interrupted, its history may be incomplete" if plan.further else ""
        plan.findings.add("changed", message + unchecked)
    return "left_alone"
