"""The route behind the task list."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel

from attemptlog.api.shared.auth import LimitedReader
from attemptlog.api.shared.context import Context
from attemptlog.api.shared.parameters import Limit, cursor_after, task_in_cursor
from attemptlog.api.web.answers import Answer
from attemptlog.client.views import TaskView
from attemptlog.tables.database import reading
from attemptlog_events import limits
from attemptlog_events.fields import WITHOUT_NUL
from attemptlog_events.times import format_time, parse_time
from attemptlog_events.vocabulary import State
from attemptlog_projections.listing import Listing, Place, list_page
from attemptlog_projections.queries import count_by_state
from attemptlog_projections.search import Field, interpret

router = APIRouter()


class Meaning(BaseModel):
    field: Field
    prefix: str
    exact: dict[str, str | int]


class TaskList(Answer):
    tasks: list[TaskView]
    next_cursor: str | None
    by_name: bool
    meaning: Meaning | None
    other_fields: list[Field]
    counts: dict[str, int]


@router.get("/tasks")
async def list_tasks(
    context: Context,
    caller: LimitedReader,
    q: Annotated[str, Query(max_length=limits.TASK_KEY_BYTES, pattern=WITHOUT_NUL)] = "",
    field: Field | None = None,
    state: Annotated[list[Literal[State, "null"]] | None, Query()] = None,
    cursor: str | None = None,
    limit: Limit = 50,
) -> TaskList:
    after = _place_in(cursor) if cursor else None
    async with reading(context.engine) as connection:
        matches = await interpret(connection, q, caller.reach) if q else []
        match = next((it for it in matches if it.field == field), next(iter(matches), None))
        if q and match is None:
            listing = Listing([], None)
        else:
            listing = await list_page(connection, match, sorted(set(state or ())), after, limit, caller.reach)
        counts = await count_by_state(connection, caller.reach)
    return TaskList(
        tasks=[TaskView.of(row) for row in listing.tasks],
        next_cursor=None if listing.next is None else cursor_at(listing.next),
        by_name=listing.by_name,
        meaning=None if match is None else Meaning.model_validate(match, from_attributes=True),
        other_fields=[it.field for it in matches if it is not match],
        counts=counts,
    )


def cursor_at(place: Place) -> str:
    return f"{cursor_after(place.task)}~{'' if place.state_since is None else format_time(place.state_since)}"


def _place_in(cursor: str) -> Place:
    task, _, since = cursor.partition("~")
    try:
        return Place(task_in_cursor(task), parse_time(since) if since else None)
    except ValueError:
        raise HTTPException(400, "cursor: not one that this route gave out") from None
