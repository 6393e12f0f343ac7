"""The routes that read tasks, tries and decisions."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query
from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog.api.shared.auth import Reader
from attemptlog.api.shared.blockers import lock_blockers
from attemptlog.api.shared.context import Context
from attemptlog.api.shared.parameters import (
    AsOf,
    Fresh,
    Limit,
    NamedTask,
    cursor_after,
    refuse_unknown_parameters,
    task_in_cursor,
    unknown,
)
from attemptlog.api.shared.takers import lack_of_takers
from attemptlog.base.errors import NotFound
from attemptlog.client.pages import AttemptPlace, TaskPage, Tries
from attemptlog.client.views import TaskView, TryView
from attemptlog.explain import explain, waiting_for
from attemptlog.tables.database import reading
from attemptlog.tables.status import Status, StatusReader
from attemptlog_events.fields import MapIndex, Name, TryNumber
from attemptlog_events.state import ArchivedAttempt, TaskState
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
    _: Reader,
    dag_id: Name | None = None,
    run_id: Name | None = None,
    task_id: Name | None = None,
    map_index: MapIndex | None = None,
    state: Annotated[list[Literal[State, "null"]] | None, Query()] = None,
    cursor: str | None = None,
    limit: Limit = 100,
    fresh: Fresh = None,
    as_of: AsOf = None,
) -> TaskPage:
    """Live rows, in the order of their keys. With `as_of` a page may be short or empty, and still not be the last."""
    wanted = queries.TaskFilter(dag_id, run_id, task_id, map_index, state or ())
    after = task_in_cursor(cursor) if cursor else None
    await context.freshen(fresh)
    async with reading(context.engine) as connection:
        if as_of is not None:
            return _past_page(await past.list_tasks(connection, wanted, as_of, after, limit))
        found = await queries.list_tasks(connection, wanted, after, limit + 1)
    next_cursor = cursor_after(found[limit - 1].task) if len(found) > limit else None
    return TaskPage(tasks=[TaskView.of(row) for row in found[:limit]], next_cursor=next_cursor)


def _past_page(page: past.PastPage) -> TaskPage:
    return TaskPage(
        tasks=[TaskView.of_past(state) for state in page.tasks],
        next_cursor=None if page.continue_after is None else cursor_after(page.continue_after),
        without_history=page.without_history,
    )


@router.get("/tries", responses={410: {"description": "The decisions that `as_of` needs are no longer kept"}})
async def list_tries(context: Context, _: Reader, task: NamedTask, fresh: Fresh = None, as_of: AsOf = None) -> Tries:
    """The archive, then the live attempt, each try once. Try 0 is no attempt, so it is not listed."""
    await context.freshen(fresh, task)
    async with reading(context.engine) as connection:
        found = await (queries.get_tries(connection, task) if as_of is None else _past_tries(connection, task, as_of))
        if found is None:
            raise unknown(task)
        archive, live = found
        unserved = (
            await lock_blockers(connection, live) + await lack_of_takers(connection, live) if as_of is None else ""
        )
    tries = [TryView.of_archived(task, attempt) for attempt in archive]
    if live.try_number > 0:
        tries.append(TryView.of_live(live))
    if as_of is not None:
        return Tries(tries=tries, task=TaskView.of_past(live), deferral=live.deferral, waiting_for=None)
    return Tries(tries=tries, task=TaskView.of(live), deferral=live.deferral, waiting_for=waiting_for(live) + unserved)


async def _past_tries(
    connection: AsyncConnection, task: Task, time: datetime
) -> tuple[list[ArchivedAttempt], TaskState]:
    try:
        found = await past.get_tries(connection, task, time)
    except past.HistoryMissing:
        problem = f"the state of {task} at {format_time(time)} is unknown: the tables lack some of its decisions"
        raise HTTPException(410, problem) from None
    if found is None:
        raise NotFound(f"the task {task} was not registered at {format_time(time)}")
    return found


@router.get("/decisions")
async def list_decisions(
    context: Context,
    _: Reader,
    task: NamedTask,
    cursor: Annotated[int, Query(ge=0, le=2**53)] = 0,
    limit: Limit = 100,
    fresh: Fresh = None,
) -> DecisionPage:
    """A task's decisions, oldest first, each with an `explanation` in plain words.

    Applied heartbeats are only counted, in the event that ends their hold.
    """
    await context.freshen(fresh, task)
    async with reading(context.engine) as connection:
        found = await queries.task_decisions(connection, task, cursor, limit + 1)
        if not found and await queries.get_task(connection, task) is None:
            raise unknown(task)
    decisions = [msgspec.json.decode(it.to_json()) | {"explanation": explain(it)} for _, it in found[:limit]]
    return DecisionPage(decisions=decisions, next_cursor=found[limit - 1][0] if len(found) > limit else None)


@router.get("/attempts/{attempt_id}")
async def find_attempt(
    context: Context,
    _: Reader,
    attempt_id: UUID,
    external_try: Annotated[TryNumber | None, Query(description="Airflow's try, for a UUID that has had two.")] = None,
) -> AttemptPlace:
    """The task and try that an attempt belongs to. The UUID may be ours or Airflow's."""
    found = await context.find_attempt(attempt_id)
    if found is None:
        raise NotFound(f"no task has the attempt {attempt_id}")
    if external_try is None:
        return AttemptPlace(task=found[0], try_number=found[1])
    await context.freshen(None, found[0])
    async with reading(context.engine) as connection:
        tries = await queries.get_tries(connection, found[0])
    for attempt in () if tries is None else (tries[1], *reversed(tries[0])):
        if attempt.external and (attempt.external.id, attempt.external.try_number) == (attempt_id, external_try):
            return AttemptPlace(task=found[0], try_number=attempt.try_number)
    raise NotFound(f"Airflow has not dispatched {attempt_id} as try {external_try}")


@router.get("/status")
async def status(context: Context, _: Reader) -> Status:
    """Each partition's owners, lag and head hash, and what stalls it."""
    return await StatusReader(context.log, context.engine, context.gateway).read()
