"""The routes that read tasks, tries and decisions."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import BaseModel
from pydantic_core import to_json
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.api.shared.auth import LimitedReader, Reader
from attemptlog.api.shared.blockers import lock_blockers
from attemptlog.api.shared.context import Context
from attemptlog.api.shared.parameters import (
    AsOf,
    Fresh,
    Limit,
    VisibleTask,
    cursor_after,
    refuse_unknown_parameters,
    task_in_cursor,
    unknown,
)
from attemptlog.api.shared.spool import Spool
from attemptlog.api.shared.takers import lack_of_takers
from attemptlog.base.errors import NotFound
from attemptlog.client.pages import AttemptPlace, TaskPage, Tries
from attemptlog.client.views import TaskView, TryView
from attemptlog.explain import explain, waiting_for
from attemptlog.tables.database import reading
from attemptlog.tables.status import Status, StatusReader
from attemptlog_events.fields import MapIndex, Name, TryNumber
from attemptlog_events.state import TaskState
from attemptlog_events.task import Task
from attemptlog_events.times import format_time
from attemptlog_events.vocabulary import State
from attemptlog_projections import as_of as past
from attemptlog_projections import queries

router = APIRouter(prefix="/v1", responses={404: {"description": "No such task or attempt"}})


class DecisionPage(BaseModel):
    decisions: list[dict[str, Any]]
    next_cursor: int | None


@router.get(
    "/tasks", dependencies=[Depends(refuse_unknown_parameters)], responses={400: {"description": "A bad cursor"}}
)
async def list_tasks(
    context: Context,
    caller: LimitedReader,
    dag_id: Name | None = None,
    run_id: Name | None = None,
    task_id: Name | None = None,
    map_index: MapIndex | None = None,
    state: Annotated[list[Literal[State, "null"]] | None, Query()] = None,
    held: Annotated[bool | None, Query(description="Whether its process may be running, whatever its state.")] = None,
    cursor: str | None = None,
    limit: Limit = 100,
    fresh: Fresh = None,
    as_of: AsOf = None,
) -> TaskPage:
    """Live rows, in the order of their keys. A page may be short, or with `as_of` empty, and still not be the last."""
    wanted = queries.TaskFilter(dag_id, run_id, task_id, map_index, state or (), held=held, reach=caller.reach)
    after = task_in_cursor(cursor) if cursor else None
    await context.freshen(fresh)
    async with reading(context.engine) as connection:
        if as_of is not None:
            return _past_page(await past.list_tasks(connection, wanted, as_of, after, limit))
        found, more = await queries.list_tasks(connection, wanted, after, limit)
    next_cursor = cursor_after(found[-1].task) if more else None
    return TaskPage(tasks=[TaskView.of(row) for row in found], next_cursor=next_cursor)


def _past_page(page: past.PastPage) -> TaskPage:
    return TaskPage(
        tasks=[TaskView.of_past(state) for state in page.tasks],
        next_cursor=None if page.continue_after is None else cursor_after(page.continue_after),
        without_history=page.without_history,
    )


@router.get(
    "/tries",
    response_model=Tries,
    responses={410: {"description": "The decisions that `as_of` needs are no longer kept"}},
)
async def list_tries(
    context: Context, caller: LimitedReader, task: VisibleTask, fresh: Fresh = None, as_of: AsOf = None
) -> Response:
    """The archive, then the live attempt, each try once. Try 0 is no attempt, so it is not listed."""
    await context.freshen(fresh, task)
    # A task may have had any number of tries.
    spool, why = Spool(), None
    async with reading(context.engine) as connection:
        live = await (queries.get_task(connection, task) if as_of is None else _past_task(connection, task, as_of))
        if live is None:
            raise unknown(task)
        if as_of is None:
            why = waiting_for(live) + await lock_blockers(connection, live, caller.reach)
            why += await lack_of_takers(connection, live)
        places = [
            spool.add(to_json(TryView.of_archived(task, attempt)))
            async for attempt in queries.archive_of(connection, live)
            if as_of is None or attempt.archived_at <= as_of
        ]
    if live.try_number > 0:
        places.append(spool.add(to_json(TryView.of_live(live))))
    view = TaskView.of(live) if as_of is None else TaskView.of_past(live)
    rest = Tries(tries=[], task=view, deferral=live.deferral, waiting_for=why).model_dump_json(exclude={"tries"})
    return spool.response(places, b'{"tries":[', b"]," + rest.removeprefix("{").encode())


async def _past_task(connection: AsyncConnection, task: Task, time: datetime) -> TaskState:
    try:
        found = await past.get_task(connection, task, time)
    except past.HistoryMissing:
        problem = f"the state of {task} at {format_time(time)} is unknown: the tables lack some of its decisions"
        raise HTTPException(410, problem) from None
    if found is None:
        raise NotFound(f"the task {task} was not registered at {format_time(time)}")
    return found


@router.get("/decisions")
async def list_decisions(
    context: Context,
    task: VisibleTask,
    cursor: Annotated[int, Query(ge=0, le=2**53)] = 0,
    limit: Limit = 100,
    fresh: Fresh = None,
) -> DecisionPage:
    """A task's decisions, oldest first, each with an `explanation` in plain words.

    Applied heartbeats are only counted, in the event that ends their hold.
    """
    await context.freshen(fresh, task)
    async with reading(context.engine) as connection:
        found, more = await queries.task_decisions(connection, task, cursor, limit)
        if not found and await queries.get_task(connection, task) is None:
            raise unknown(task)
    decisions = [msgspec.json.decode(it.to_json()) | {"explanation": explain(it)} for _, it in found]
    return DecisionPage(decisions=decisions, next_cursor=found[-1][0] if more else None)


@router.get("/attempts/{attempt_id}")
async def find_attempt(
    context: Context,
    caller: LimitedReader,
    attempt_id: UUID,
    external_try: Annotated[TryNumber | None, Query(description="Airflow's try, for a UUID that has had two.")] = None,
) -> AttemptPlace:
    """The task and try that an attempt belongs to. The UUID may be ours or Airflow's."""
    found = await context.find_attempt(attempt_id, caller.reach)
    if found is None:
        raise NotFound(f"no task has the attempt {attempt_id}")
    if external_try is None:
        return AttemptPlace(task=found[0], try_number=found[1])
    await context.freshen(None, found[0])
    async with reading(context.engine) as connection:
        live = await queries.get_task(connection, found[0])
        named = (
            [] if live is None else [(it.try_number, it.external) async for it in queries.archive_of(connection, live)]
        )
    for number, theirs in () if live is None else [(live.try_number, live.external), *reversed(named)]:
        if theirs and (theirs.id, theirs.try_number) == (attempt_id, external_try):
            return AttemptPlace(task=found[0], try_number=number)
    raise NotFound(f"Airflow has not dispatched {attempt_id} as try {external_try}")


@router.get("/status")
async def status(context: Context, _: Reader) -> Status:
    """Each partition's owners, lag and head hash, and what stalls it."""
    return await StatusReader(context.log, context.engine, context.gateway).read()
