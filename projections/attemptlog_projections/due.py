"""What the scheduler looks for, and the record of which executors are alive."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, bindparam, delete, exists, select, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.state import TaskState
from attemptlog_events.vocabulary import SUSPENDED
from attemptlog_projections.columns import UtcTime
from attemptlog_projections.rows import state_of
from attemptlog_projections.tables import EXECUTORS, TABLES

_LIVE = TABLES.live
_NOW = bindparam("now", type_=UtcTime)
_AT_ONCE = 1000
_REMEMBER_EXECUTORS = timedelta(days=7)


def _rows(*conditions: ColumnElement[Any]) -> Select[Any]:
    return select(select(_LIVE).where(*conditions).limit(_AT_ONCE).subquery())


# Built once, and one branch for each index, because these run several times a second.
_TO_SCHEDULE = union_all(
    _rows(_LIVE.c.runnable, _LIVE.c.state.is_(None)),
    *(
        _rows(_LIVE.c.runnable, _LIVE.c.state == state, due)
        for state in ("up_for_retry", "up_for_reschedule")
        for due in (_LIVE.c.due_at <= _NOW, _LIVE.c.due_at.is_(None))
    ),
)
_OUTLOOK = select(
    _TO_SCHEDULE.exists(), exists().where(_LIVE.c.runnable, _LIVE.c.state.in_(("queued", "running", "restarting")))
)
_GONE = select(EXECUTORS).where(EXECUTORS.c.expires_at <= _NOW)
_OVERDUE = union_all(
    _rows(_LIVE.c.held, _LIVE.c.deadline <= _NOW),
    *(_rows(_LIVE.c.state == state, _LIVE.c.deadline <= _NOW) for state in ("queued", *sorted(SUSPENDED))),
    _rows(
        _LIVE.c.state == "queued",
        _LIVE.c.deadline > _NOW,
        _LIVE.c.executor.in_(_GONE.with_only_columns(EXECUTORS.c.name)),
    ),
)


class Outlook(NamedTuple):
    """Whether any task with a `run` is due, and whether any is in a worker's hands."""

    due: bool
    under_way: bool


async def outlook(connection: AsyncConnection, now: datetime) -> Outlook:
    return Outlook(*(await connection.execute(_OUTLOOK, {"now": now})).one())


async def tasks_to_schedule(connection: AsyncConnection, now: datetime) -> list[TaskState]:
    """Tasks with a `run` whose pending attempt is due."""
    return [state_of(row) for row in (await connection.execute(_TO_SCHEDULE, {"now": now})).mappings()]


async def overdue_tasks(connection: AsyncConnection, now: datetime) -> list[TaskState]:
    """Tasks past their deadline, and those queued by an executor that is gone."""
    return [state_of(row) for row in (await connection.execute(_OVERDUE, {"now": now})).mappings()]


async def gone_executors(connection: AsyncConnection, names: set[str], now: datetime) -> dict[str, float]:
    """Those of these executors that have stopped announcing themselves, each with the timeout that it chose."""
    rows = await connection.execute(_GONE.where(EXECUTORS.c.name.in_(names)), {"now": now})
    return {row.name: row.timeout for row in rows}


async def forget_old_executors(connection: AsyncConnection, now: datetime) -> None:
    await connection.execute(delete(EXECUTORS).where(EXECUTORS.c.expires_at < now - _REMEMBER_EXECUTORS))
