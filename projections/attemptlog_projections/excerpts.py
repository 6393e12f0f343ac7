"""Parts of one task's history, so that a long history costs no more to show than a short one."""

from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.records import Decision
from attemptlog_events.state import ArchivedAttempt
from attemptlog_events.task import Task
from attemptlog_projections.bounded import first_rows
from attemptlog_projections.queries import is_task
from attemptlog_projections.rows import archived_of
from attemptlog_projections.tables import TABLES

_HISTORY, _DECISIONS = TABLES.history, TABLES.decisions


async def archived_tries(connection: AsyncConnection, task: Task, first: int, last: int) -> list[ArchivedAttempt]:
    query = select(_HISTORY).where(*is_task(_HISTORY, task), _HISTORY.c.try_number.between(first, last))
    return [archived_of(row) for row in (await connection.execute(query.order_by(_HISTORY.c.try_number))).mappings()]


async def newest_sequence(connection: AsyncConnection, task: Task) -> int:
    return (
        await connection.scalar(select(func.max(_DECISIONS.c.sequence)).where(_DECISIONS.c.task_key == task.key)) or 0
    )


async def latest_decisions(
    connection: AsyncConnection,
    task: Task,
    limit: int,
    *,
    before: int | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> tuple[list[tuple[int, Decision]], bool]:
    """With their numbers in the chain, newest first, and whether there are earlier ones."""
    query = select(_DECISIONS.c.sequence, _DECISIONS.c.decision).where(_DECISIONS.c.task_key == task.key)
    if before is not None:
        query = query.where(_DECISIONS.c.sequence < before)
    if since is not None:
        query = query.where(_DECISIONS.c.at >= since)
    if until is not None:
        query = query.where(_DECISIONS.c.at <= until)
    rows, more = await first_rows(connection, query.order_by(_DECISIONS.c.sequence.desc()).limit(limit + 1), limit)
    return [(row["sequence"], Decision.from_json(row["decision"])) for row in rows], more
