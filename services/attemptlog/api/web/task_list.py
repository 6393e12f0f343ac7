"""The routes behind the task list."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query

from attemptlog.api.shared.auth import LimitedReader
from attemptlog.api.shared.context import Context
from attemptlog.api.shared.parameters import Limit, cursor_after, task_in_cursor
from attemptlog.api.web.answers import Answer
from attemptlog.api.web.task_rows import TaskRow, task_rows
from attemptlog.base.errors import BadInput
from attemptlog.tables.database import reading
from attemptlog_events import limits
from attemptlog_events.fields import WITHOUT_NUL, Time
from attemptlog_events.task import Task
from attemptlog_events.times import format_time, parse_time
from attemptlog_events.vocabulary import State
from attemptlog_projections.listing import Place, Wanted, list_page, tasks_named
from attemptlog_projections.queries import count_by_state
from attemptlog_projections.search import Term, parse_search

router = APIRouter()


class Tasks(Answer):
    tasks: list[TaskRow]


class TaskList(Tasks):
    next_cursor: str | None
    by_name: bool
    meaning: list[Term]
    matches: int
    uncounted: bool
    # Of all tasks by state. They are kept ready, which those of a limited token are not.
    counts: dict[str, int] | None


@router.get("/tasks")
async def list_tasks(
    context: Context,
    caller: LimitedReader,
    q: Annotated[str, Query(max_length=limits.TASK_KEY_BYTES, pattern=WITHOUT_NUL)] = "",
    state: Annotated[list[Literal[State, "null"]] | None, Query()] = None,
    since: Time | None = None,
    until: Time | None = None,
    cursor: str | None = None,
    limit: Limit = 50,
) -> TaskList:
    if since and until and since >= until:
        raise BadInput("since must be before until")
    search = parse_search(q) if q.strip("*/ ") else None
    wanted = Wanted(search, sorted(set(state or ())), since, until, caller.reach)
    async with reading(context.engine) as connection:
        listing = await list_page(connection, wanted, _place_in(cursor) if cursor else None, limit)
        rows = await task_rows(connection, listing.tasks)
        counts = None if caller.reach.is_limited else await count_by_state(connection)
    return TaskList(
        tasks=rows,
        next_cursor=None if listing.next is None else cursor_at(listing.next),
        by_name=listing.by_name,
        meaning=[] if search is None else search.terms,
        matches=listing.matches,
        uncounted=listing.uncounted,
        counts=counts,
    )


@router.get("/tasks/named")
async def named_tasks(
    context: Context, caller: LimitedReader, task: Annotated[list[str], Query(max_length=50)]
) -> Tasks:
    """The tasks with these keys as they are now, for the preview of a bulk action."""
    named = [_task_with_key(key) for key in task]
    await context.freshen(None)
    async with reading(context.engine) as connection:
        return Tasks(tasks=await task_rows(connection, await tasks_named(connection, named, caller.reach)))


def cursor_at(place: Place) -> str:
    return f"{cursor_after(place.task)}~{place.scan if place.state_since is None else format_time(place.state_since)}"


def _place_in(cursor: str) -> Place:
    task, _, rest = cursor.partition("~")
    try:
        if rest.isdecimal():
            return Place(task_in_cursor(task), None, int(rest))
        return Place(task_in_cursor(task), parse_time(rest))
    except ValueError:
        raise HTTPException(400, "cursor: not one that this route gave out") from None


def _task_with_key(key: str) -> Task:
    try:
        return task_in_cursor(cursor_after(Task.from_key(key)))
    except (ValueError, HTTPException):
        raise BadInput("task: write it as dag_id/run_id/task_id/map_index") from None
