"""Arguments that several commands share."""

import re
from datetime import datetime
from typing import Annotated, Any

import typer

from attemptlog.base.errors import BadInput
from attemptlog_events.task import Task
from attemptlog_events.times import parse_time
from attemptlog_events.vocabulary import STATES

TaskPath = Annotated[str, typer.Argument(metavar="TASK", help="dag_id/run_id/task_id", show_default=False)]
MapIndex = Annotated[int | None, typer.Option(min=-1, help="The index of a mapped task.")]
Note = Annotated[str | None, typer.Option(help="Why. The stream keeps it.")]

_FILTERS = "Filters"
DagFilter = Annotated[str | None, typer.Option("--dag-id", "--dag", help="Only this Dag.", rich_help_panel=_FILTERS)]
RunFilter = Annotated[str | None, typer.Option("--run-id", "--run", help="Only this run.", rich_help_panel=_FILTERS)]
TaskFilter = Annotated[str | None, typer.Option("--task-id", help="Only this task id.", rich_help_panel=_FILTERS)]
IndexFilter = Annotated[int | None, typer.Option("--map-index", min=-1, help="The index of a mapped task.")]
StateFilter = Annotated[
    list[str] | None,
    typer.Option("--state", help="Only this state, or `null`. May be repeated.", rich_help_panel=_FILTERS),
]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="From this log time on.", rich_help_panel=_FILTERS)]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Before this log time.", rich_help_panel=_FILTERS)]


def time_in(flag: str, text: str | None) -> datetime | None:
    try:
        return None if text is None else parse_time(text)
    except ValueError as error:
        raise BadInput(f"{flag}: {error}") from None


def time_range(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    first, end = time_in("--since", since), time_in("--until", until)
    if first and end and first >= end:
        raise BadInput("--since must be before --until")
    return first, end


def require_utf8(*filters: str | None) -> None:
    try:
        "".join(filter(None, filters)).encode()
    except UnicodeEncodeError:
        raise BadInput("an id in a filter is not UTF-8") from None


def parse_task(path: str, map_index: int | None = None) -> Task:
    """A mapped task may be named as it is printed. With --map-index, brackets are part of the task id."""
    if map_index is None and (mapped := re.fullmatch(r"(.*[^/])\[([0-9]{1,10})\]", path, re.DOTALL)):
        path, map_index = mapped[1], int(mapped[2])
    try:
        path.encode()
        return Task.parse(path, -1 if map_index is None else map_index)
    except UnicodeEncodeError:
        raise BadInput("the task's name is not UTF-8") from None
    except ValueError as error:
        raise BadInput(str(error)) from None


def filter_query(
    dag_id: str | None, run_id: str | None, task_id: str | None, map_index: int | None, states: list[str] | None
) -> dict[str, Any]:
    """The filters that were given, as the parameters of GET /v1/tasks."""
    wanted = [state.strip().lower() for listed in states or () for state in listed.split(",")]
    if unknown := [state for state in wanted if state not in (*STATES, "null")]:
        raise BadInput(f"--state: {unknown[0]!r} is not one of null, {', '.join(STATES)}")
    require_utf8(dag_id, run_id, task_id)
    query = {"dag_id": dag_id, "run_id": run_id, "task_id": task_id, "map_index": map_index, "state": wanted or None}
    return {name: value for name, value in query.items() if value is not None}
