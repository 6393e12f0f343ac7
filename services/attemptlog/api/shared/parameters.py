"""Query parameters that several routes share."""

import base64
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError

from attemptlog.api.shared.auth import LimitedReader
from attemptlog.api.shared.context import Context
from attemptlog.base.errors import NotFound
from attemptlog_events.fields import MapIndex, Name, Segment, Time
from attemptlog_events.task import Task

Limit = Annotated[int, Query(ge=1, le=1000)]
Fresh = Annotated[
    bool | None,
    Query(
        description="true: the answer shows every decision made so far, or is 503. false: the tables as they are. "
        "Absent: wait up to a second for the tables, then answer from them as they are."
    ),
]
AsOf = Annotated[
    Time | None,
    Query(description="Answer as things stood at this log time: ISO 8601 with a zone, such as 2026-01-01T00:00:00Z."),
]


async def _named_task(dag_id: Segment, run_id: Name, task_id: Segment, map_index: MapIndex = -1) -> Task:
    return Task(dag_id, run_id, task_id, map_index)


NamedTask = Annotated[Task, Depends(_named_task)]


def unknown(task: Task) -> NotFound:
    return NotFound(f"the task {task} is not registered")


async def _visible_task(context: Context, caller: LimitedReader, task: NamedTask) -> Task:
    if not await context.reaches(caller.reach, task):
        raise unknown(task)
    return task


# It checks the token too. A task beyond its reach gets the answer of one that does not exist.
VisibleTask = Annotated[Task, Depends(_visible_task)]


async def refuse_unknown_parameters(request: Request) -> None:
    """For a route with filters, where a misspelt one would select everything."""
    known = {field.alias for field in request.scope["route"].dependant.query_params}
    if unknown := sorted(set(request.query_params) - known):
        problem = {"type": "extra_forbidden", "loc": ("query", unknown[0]), "msg": "is not a known parameter"}
        raise RequestValidationError([problem])


def cursor_after(task: Task) -> str:
    return base64.urlsafe_b64encode(task.key.encode()).decode()


def task_in_cursor(cursor: str) -> Task:
    try:
        task = Task.from_key(base64.urlsafe_b64decode(cursor).decode())
        if "\0" in task.key or not -1 <= task.map_index < 2**31:
            raise ValueError
    except ValueError:
        raise HTTPException(400, "cursor: not one that this route gave out") from None
    return task
