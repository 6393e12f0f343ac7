"""The tasks that an operator should look at. Each query reads a small index, or a bounded part of one."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, func, select, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_events.task import Task
from attemptlog_projections.reach import within
from attemptlog_projections.rows import task_of
from attemptlog_projections.tables import MANY_TRIES, PRESUMED, TABLES, TASK_COLUMNS

_LIVE, _HISTORY = TABLES.live, TABLES.history
_RETRIES_IN_A_LOOP = 3
_CANDIDATES = 1000
# The unfinished states that the index of many tries leaves out.
_BETWEEN_RUNS = (None, "deferred", "awaiting_input", "up_for_reschedule", "restarting")


@dataclass(frozen=True)
class Concern:
    task: Task
    try_number: int
    hostname: str | None
    since: datetime


async def long_restarts(
    connection: AsyncConnection, before: datetime, limit: int, reach: Reach = EVERYTHING
) -> list[Concern]:
    """Cleared before that time and not yet stopped, the longest wait first."""
    query = _concerns(_LIVE, _LIVE.c.state_since, reach).where(
        _LIVE.c.state == "restarting", _LIVE.c.state_since < before
    )
    return await _read(connection, query.order_by(_LIVE.c.state_since).limit(limit))


async def retry_loops(connection: AsyncConnection, limit: int, reach: Reach = EVERYTHING) -> list[Concern]:
    """Unfinished tasks whose last three tries were all retried, the most tries first."""
    indexed = _concerns(_LIVE, _LIVE.c.state_since, reach).where(MANY_TRIES).order_by(_LIVE.c.try_number.desc())
    candidates = [select(indexed.limit(_CANDIDATES).subquery())]
    for state in _BETWEEN_RUNS:
        columns = _LIVE.c[(*TASK_COLUMNS, "try_number", "hostname", "state_since", "queue")]
        newest = (_LIVE.c.state.desc(), _LIVE.c.state_since.desc())
        latest = select(*columns).where(_LIVE.c.state == state).order_by(*newest).limit(_CANDIDATES).subquery()
        candidates.append(
            _concerns(latest, latest.c.state_since, reach).where(latest.c.try_number > _RETRIES_IN_A_LOOP)
        )
    live = union_all(*candidates).subquery()
    retried = select(func.count()).where(
        *(_HISTORY.c[name] == live.c[name] for name in TASK_COLUMNS),
        _HISTORY.c.try_number >= live.c.try_number - _RETRIES_IN_A_LOOP,
        _HISTORY.c.archive_reason.in_(("retry", "orphan")),
    )
    query = select(live).where(retried.scalar_subquery() >= _RETRIES_IN_A_LOOP)
    return await _read(connection, query.order_by(live.c.try_number.desc()).limit(limit))


async def presumed_stops(
    connection: AsyncConnection, since: datetime, limit: int, reach: Reach = EVERYTHING
) -> list[Concern]:
    """Attempts, live or archived, whose process nothing proves to have stopped, the latest first."""
    found = []
    for table, at in ((_LIVE, _LIVE.c.state_since), (_HISTORY, _HISTORY.c.archived_at)):
        # A later mark or clear moves the indexed time, but not the attempt's end.
        ended = func.coalesce(table.c.end_date, at)
        query = _concerns(table, ended, reach).where(PRESUMED, at >= since, ended >= since).order_by(at.desc())
        latest = query.limit(_CANDIDATES).subquery()
        found += await _read(connection, select(latest).order_by(latest.c.since.desc()).limit(limit))
    return sorted(found, key=lambda concern: concern.since, reverse=True)[:limit]


def _concerns(table: FromClause, since: ColumnElement[Any], reach: Reach) -> Select[Any]:
    return select(*table.c[(*TASK_COLUMNS, "try_number", "hostname")], since.label("since")).where(within(reach, table))


async def _read(connection: AsyncConnection, query: Select[Any]) -> list[Concern]:
    rows = (await connection.execute(query)).mappings()
    return [Concern(task_of(row), row["try_number"], row["hostname"], row["since"]) for row in rows]
