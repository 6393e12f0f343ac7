"""Reading tasks, tries and decisions from the tables."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, Table, func, literal, or_, select, tuple_, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_events.records import Decision
from attemptlog_events.state import ArchivedAttempt, TaskState
from attemptlog_events.task import Task
from attemptlog_projections.bounded import BRIEF, each_row, first_rows
from attemptlog_projections.reach import within
from attemptlog_projections.rows import archived_of, state_of, task_columns, task_of
from attemptlog_projections.tables import TABLES, TASK_COLUMNS

_LIVE, _HISTORY = TABLES.live, TABLES.history


@dataclass(frozen=True)
class TaskFilter:
    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: int | None = None
    # The null state is spelled "null".
    states: Sequence[str] = ()
    held: bool | None = None
    reach: Reach = EVERYTHING

    def conditions(self) -> list[ColumnElement[bool]]:
        conditions = [_LIVE.c[name] == value for name in TASK_COLUMNS if (value := getattr(self, name)) is not None]
        if self.states:
            conditions.append(or_(*(_LIVE.c.state == (None if it == "null" else it) for it in self.states)))
        if self.held is not None:
            conditions.append(_LIVE.c.held if self.held else ~_LIVE.c.held)
        return [*conditions, within(self.reach)]


def is_task(table: Table, task: Task) -> list[ColumnElement[bool]]:
    return [table.c[name] == value for name, value in zip(TASK_COLUMNS, task_columns(task), strict=True)]


async def list_tasks(
    connection: AsyncConnection, wanted: TaskFilter, after: Task | None, limit: int
) -> tuple[list[TaskState], bool]:
    """Brief states, and whether more follow. No decision changes the keys' order, so paging repeats and misses none."""
    key = list(_LIVE.primary_key)
    query = select(*BRIEF).where(*wanted.conditions()).order_by(*key).limit(limit + 1)
    if after is not None:
        query = query.where(tuple_(*key) > tuple_(*map(literal, task_columns(after))))
    rows, more = await first_rows(connection, query, limit)
    return [state_of(row) for row in rows], more


async def get_task(connection: AsyncConnection, task: Task) -> TaskState | None:
    row = (await connection.execute(select(_LIVE).where(*is_task(_LIVE, task)))).mappings().first()
    return None if row is None else state_of(row)


async def archive_of(connection: AsyncConnection, live: TaskState) -> AsyncGenerator[ArchivedAttempt, None]:
    """Archived rows never change, so those below the live try are the archive as it was when that row was read."""
    earlier = _HISTORY.c.try_number < live.try_number
    query = select(_HISTORY).where(*is_task(_HISTORY, live.task), earlier).order_by(_HISTORY.c.try_number)
    async with aclosing(each_row(connection, query)) as rows:
        async for row in rows:
            yield archived_of(row)


async def get_tries(connection: AsyncConnection, task: Task) -> tuple[list[ArchivedAttempt], TaskState] | None:
    """The whole archive and the live attempt, as they were at one moment."""
    if (live := await get_task(connection, task)) is None:
        return None
    return [it async for it in archive_of(connection, live)], live


async def find_attempt(connection: AsyncConnection, attempt_id: UUID) -> tuple[Task, int] | None:
    """The task and try of an attempt, live or archived, by our UUID or else by Airflow's."""
    columns = (*TASK_COLUMNS, "try_number")
    for name in ("attempt_id", "external_id"):
        query = union_all(*(select(*it.c[columns]).where(it.c[name] == attempt_id) for it in (_LIVE, _HISTORY)))
        if row := (await connection.execute(query)).mappings().first():
            return task_of(row), row["try_number"]
    return None


async def task_decisions(
    connection: AsyncConnection, task: Task, after: int, limit: int
) -> tuple[list[tuple[int, Decision]], bool]:
    """With their numbers in the chain, oldest first, and whether more follow."""
    table = TABLES.decisions
    query = select(table.c.sequence, table.c.decision).where(table.c.task_key == task.key, table.c.sequence > after)
    rows, more = await first_rows(connection, query.order_by(table.c.sequence).limit(limit + 1), limit)
    return [(row["sequence"], Decision.from_json(row["decision"])) for row in rows], more


async def count_by_state(connection: AsyncConnection) -> dict[str, int]:
    """The totals are kept ready."""
    counts = TABLES.counts
    totals = select(counts.c.state, func.sum(counts.c.tasks)).group_by(counts.c.state)
    rows: Any = await connection.execute(totals)
    return {state or "null": int(tasks) for state, tasks in rows if tasks}
