"""The routes behind a task's page."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query
from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.api.shared.auth import LimitedReader
from attemptlog.api.shared.context import Context
from attemptlog.api.shared.parameters import Limit, VisibleTask, unknown
from attemptlog.api.web.answers import Answer
from attemptlog.api.web.interventions import Intervention, interventions_in
from attemptlog.api.web.obstacles import Obstacles, obstacles_of
from attemptlog.api.web.phases import Phase, phases_of
from attemptlog.client.runs import spelled_out
from attemptlog.client.views import TaskView, TryView
from attemptlog.explain import explain
from attemptlog.tables.database import reading
from attemptlog_events.records import Decision
from attemptlog_events.state import TaskState
from attemptlog_events.vocabulary import FINISHED
from attemptlog_projections import excerpts
from attemptlog_projections.queries import get_task
from attemptlog_projections.try_decisions import latest_of_try, marks_and_clears
from attemptlog_projections.values import result_of

_TRIES_SHOWN = 8
_DECISIONS_DRAWN = 500
_RESULT_CHARACTERS = 10_000
Number = Annotated[int | None, Query(ge=0, le=2**53)]

router = APIRouter()


class DrawnTry(BaseModel):
    attempt: TryView
    phases: list[Phase]
    interventions: list[Intervention]
    # As one would type it. For a try that no worker has claimed, what it would be given now.
    command: str | None
    # As JSON text, since a browser would round large numbers.
    result: str | None
    result_is_cut: bool


class TaskDetail(Answer):
    task: TaskView
    sequence: int
    obstacles: Obstacles
    airflow_url: str | None
    # These two are None if nothing has been decided since the sequence that the page has `seen`.
    tries: list[DrawnTry] | None = None
    # Those of the live attempt, which may be on another page of tries, or not yet a try.
    interventions: list[Intervention] | None = None


class Explained(BaseModel):
    sequence: int
    explanation: str
    decision: dict[str, Any]


class History(Answer):
    decisions: list[Explained]
    more: bool


@router.get("/task")
async def show_task(
    context: Context, caller: LimitedReader, task: VisibleTask, try_number: Number = None, seen: Number = None
) -> TaskDetail:
    """The live row, and the few tries around the chosen one."""
    async with reading(context.engine) as connection:
        sequence = await excerpts.newest_sequence(connection, task)
        if (live := await get_task(connection, task)) is None:
            raise unknown(task)
        detail = TaskDetail(
            task=TaskView.of(live),
            sequence=sequence,
            obstacles=await obstacles_of(connection, live, caller.reach),
            airflow_url=context.settings.airflow_url,
        )
        # A decision that landed between the two reads may have changed the tries as well.
        if not seen == sequence == await excerpts.newest_sequence(connection, task):
            detail.tries = await _tries_around(connection, live, try_number or live.try_number)
            deeds = await marks_and_clears(connection, task, _DECISIONS_DRAWN)
            detail.interventions = interventions_in(live.try_number, deeds)
    return detail


@router.get("/decisions")
async def list_decisions(
    context: Context, task: VisibleTask, try_number: Number = None, before: Number = None, limit: Limit = 30
) -> History:
    """Newest first. Those of one try, or of all."""
    async with reading(context.engine) as connection:
        if try_number:
            found, more = await latest_of_try(connection, task, try_number, limit, before=before)
        else:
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
    # Asked for apart, since one try's reschedules may be more than all the decisions that are drawn.
    deeds = await marks_and_clears(connection, live.task, _DECISIONS_DRAWN, since=since, until=until)
    drawn = []
    for attempt in tries:
        result = await result_of(connection, live.task, attempt.try_number)
        drawn.append(
            DrawnTry(
                attempt=attempt,
                phases=phases_of(attempt, decisions),
                interventions=interventions_in(attempt.try_number, deeds),
                command=_command(attempt, live),
                result=result and result[:_RESULT_CHARACTERS],
                result_is_cut=len(result or "") > _RESULT_CHARACTERS,
            )
        )
    return drawn


def _command(attempt: TryView, live: TaskState) -> str | None:
    will_be_claimed = attempt.live and not live.held and live.state not in (*FINISHED, "queued")
    run = live.policy.run if will_be_claimed else attempt.run
    # An Airflow workload is only a name here.
    return None if run is None or attempt.external else spelled_out(run)
