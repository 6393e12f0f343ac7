"""The routes behind a task's page."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query
from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.api.shared.context import Context
from attemptlog.api.shared.parameters import Limit, VisibleTask, unknown
from attemptlog.api.web.answers import Answer
from attemptlog.api.web.phases import Phase, phases_of
from attemptlog.client.views import TaskView, TryView
from attemptlog.explain import explain
from attemptlog.tables.database import reading
from attemptlog_events.records import Decision
from attemptlog_events.state import TaskState
from attemptlog_projections import excerpts
from attemptlog_projections.queries import get_task

_TRIES_SHOWN = 8
_DECISIONS_DRAWN = 500
Number = Annotated[int | None, Query(ge=0, le=2**53)]

router = APIRouter()


class DrawnTry(BaseModel):
    attempt: TryView
    phases: list[Phase]


class TaskDetail(Answer):
    task: TaskView
    sequence: int
    # None if nothing has been decided since the sequence that the page has `seen`.
    tries: list[DrawnTry] | None


class Explained(BaseModel):
    sequence: int
    explanation: str
    decision: dict[str, Any]


class History(Answer):
    decisions: list[Explained]
    more: bool


@router.get("/task")
async def show_task(context: Context, task: VisibleTask, try_number: Number = None, seen: Number = None) -> TaskDetail:
    """The live row, and the few tries around the chosen one."""
    async with reading(context.engine) as connection:
        sequence = await excerpts.newest_sequence(connection, task)
        if (live := await get_task(connection, task)) is None:
            raise unknown(task)
        # A decision that landed between the two reads may have changed the tries as well.
        unchanged = seen == sequence == await excerpts.newest_sequence(connection, task)
        tries = None if unchanged else await _tries_around(connection, live, try_number or live.try_number)
    return TaskDetail(task=TaskView.of(live), sequence=sequence, tries=tries)


@router.get("/decisions")
async def list_decisions(context: Context, task: VisibleTask, before: Number = None, limit: Limit = 30) -> History:
    """Newest first."""
    async with reading(context.engine) as connection:
        found, more = await excerpts.latest_decisions(connection, task, limit, before=before)
    return History(decisions=[_explained(*item) for item in found], more=more)


def _explained(sequence: int, decision: Decision) -> Explained:
    return Explained(sequence=sequence, explanation=explain(decision), decision=msgspec.json.decode(decision.to_json()))


async def _tries_around(connection: AsyncConnection, live: TaskState, chosen: int) -> list[DrawnTry]:
    """Pages are counted back from the live try, so the first is always full."""
    last = live.try_number - max(0, live.try_number - chosen) // _TRIES_SHOWN * _TRIES_SHOWN
    first = max(1, last - _TRIES_SHOWN + 1)
    # One try earlier than is shown: its end is where the first one's decisions begin.
    archive = await excerpts.archived_tries(connection, live.task, first - 1, min(last, live.try_number - 1))
    since = archive.pop(0).archived_at if archive and archive[0].try_number < first else None
    tries = [TryView.of_archived(live.task, attempt) for attempt in archive]
    if last == live.try_number > 0:
        tries.append(TryView.of_live(live))
    until = tries[-1].archived_at if tries else None
    found, _ = await excerpts.latest_decisions(connection, live.task, _DECISIONS_DRAWN, since=since, until=until)
    decisions = [decision for _, decision in reversed(found)]
    return [DrawnTry(attempt=attempt, phases=phases_of(attempt, decisions)) for attempt in tries]
