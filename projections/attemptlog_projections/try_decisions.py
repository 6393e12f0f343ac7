"""The decisions of one try: from the one that allocated it to the one that replaced it."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from itertools import takewhile

from sqlalchemy import and_, func, or_, select
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.records import Decision
from attemptlog_events.task import Task
from attemptlog_projections.bounded import first_rows
from attemptlog_projections.excerpts import latest_decisions
from attemptlog_projections.tables import TABLES

_DECISIONS = TABLES.decisions
_MARK_OR_CLEAR = _DECISIONS.c.type.in_(("mark", "clear"))
_TASKS_AT_ONCE = 50
_DEEDS_AT_ONCE = 1000


async def latest_of_try(
    connection: AsyncConnection, task: Task, try_number: int, limit: int, *, before: int | None = None
) -> tuple[list[tuple[int, Decision]], bool]:
    """As `latest_decisions`. What came before try 1 counts as its own."""

    def belongs(item: tuple[int, Decision]) -> bool:
        return (live := item[1].live) is None or max(1, live.try_number) >= try_number

    if before is None and (last := await _replacement(connection, task, try_number)) is not None:
        before = last + 1
    found, more = await latest_decisions(connection, task, limit + 1, before=before)
    own = list(takewhile(belongs, found))
    return own[:limit], len(own) > limit or (more and len(own) == len(found))


async def marks_and_clears(
    connection: AsyncConnection, task: Task, limit: int, *, since: datetime | None = None, until: datetime | None = None
) -> list[Decision]:
    """The latest of them, oldest first, with those made in Airflow."""
    query = select(_DECISIONS.c.decision).where(_DECISIONS.c.task_key == task.key, _MARK_OR_CLEAR)
    if since is not None:
        query = query.where(_DECISIONS.c.at >= since)
    if until is not None:
        query = query.where(_DECISIONS.c.at <= until)
    rows, _ = await first_rows(connection, query.order_by(_DECISIONS.c.sequence.desc()).limit(limit), limit)
    return [Decision.from_json(row["decision"]) for row in reversed(rows)]


async def marks_and_clears_since(
    connection: AsyncConnection, since: Mapping[Task, datetime]
) -> dict[str, list[Decision]]:
    """As `marks_and_clears`, for many tasks with a time each, and by their keys."""
    found = defaultdict(list)
    recent = [and_(_DECISIONS.c.task_key == task.key, _DECISIONS.c.at >= at) for task, at in since.items()]
    for start in range(0, len(recent), _TASKS_AT_ONCE):
        query = select(_DECISIONS.c.task_key, _DECISIONS.c.decision)
        query = query.where(_MARK_OR_CLEAR, or_(*recent[start : start + _TASKS_AT_ONCE]))
        query = query.order_by(_DECISIONS.c.sequence.desc()).limit(_DEEDS_AT_ONCE)
        rows, _ = await first_rows(connection, query, _DEEDS_AT_ONCE)
        for row in reversed(rows):
            found[row["task_key"]].append(Decision.from_json(row["decision"]))
    return found


async def _replacement(connection: AsyncConnection, task: Task, try_number: int) -> int | None:
    """The first decision that left a later try live. No column has the try, but it only rises, so this bisects."""
    own, sequence = _DECISIONS.c.task_key == task.key, _DECISIONS.c.sequence
    low = await connection.scalar(select(func.min(sequence)).where(own)) or 0
    high = await connection.scalar(select(func.max(sequence)).where(own)) or 0
    # The live try is the one most asked for, and needs only this first look.
    found, middle = None, high
    while low <= high:
        query = select(sequence, _DECISIONS.c.decision).where(own, sequence.between(low, middle))
        row = (await connection.execute(query.order_by(sequence.desc()).limit(1))).first()
        live = None if row is None else Decision.from_json(row.decision).live
        if row is not None and live is not None and live.try_number > try_number:
            found, high = row.sequence, row.sequence - 1
        else:
            low = middle + 1
        middle = (low + high) // 2
    return found
