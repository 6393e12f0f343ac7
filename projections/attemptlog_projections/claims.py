"""Finding the attempts that wait for a worker."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import literal, or_, select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.task import Task
from attemptlog_projections.rows import task_columns, task_of
from attemptlog_projections.tables import TABLES

_LIVE = TABLES.live


class Waiting(NamedTuple):
    task: Task
    attempt_id: UUID
    dispatch: int
    since: datetime
    # As JSON.
    policy: str


async def waiting_attempts(
    connection: AsyncConnection, fragments: Sequence[str], after: Waiting | None, limit: int
) -> list[Waiting]:
    """Scheduled attempts with a `run`, whose policy holds one of the fragments. The longest wait comes first."""
    order = [_LIVE.c.state_since, *_LIVE.primary_key]
    mentioned = or_(*(_LIVE.c.policy.contains(fragment, autoescape=True) for fragment in fragments))
    query = select(*order, _LIVE.c.attempt_id, _LIVE.c.dispatch, _LIVE.c.policy)
    query = query.where(_LIVE.c.runnable, _LIVE.c.state == "scheduled", mentioned)
    if after is not None:
        last = (literal(after.since, _LIVE.c.state_since.type), *map(literal, task_columns(after.task)))
        query = query.where(_LIVE.c.state_since >= after.since, tuple_(*order) > tuple_(*last))
    return [
        Waiting(task_of(row), UUID(int=row["attempt_id"].int), row["dispatch"], row["state_since"], row["policy"])
        for row in (await connection.execute(query.order_by(*order).limit(limit))).mappings()
    ]
