"""The queues in which attempts wait for a worker."""

from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.reach import Reach
from attemptlog_events.state import TaskState
from attemptlog_projections.bounded import BRIEF
from attemptlog_projections.reach import within
from attemptlog_projections.rows import state_of
from attemptlog_projections.tables import TABLES

_LIVE = TABLES.live


class Backlog(NamedTuple):
    queue: str
    first_in_line: TaskState
    tasks: int


async def backlogs(connection: AsyncConnection, reach: Reach, most_queues: int, most_counted: int) -> list[Backlog]:
    """By name, hopping through the index from one queue to the next."""
    waiting = (_LIVE.c.claimable, within(reach))
    in_order = (_LIVE.c.queue, _LIVE.c.priority.desc(), _LIVE.c.state_since)
    first = select(*BRIEF).where(*waiting).order_by(*in_order).limit(1)
    found: list[Backlog] = []
    while len(found) < most_queues:
        query = first.where(_LIVE.c.queue > found[-1].queue) if found else first
        if (row := (await connection.execute(query)).mappings().first()) is None:
            break
        line = select(_LIVE.c.queue).where(*waiting, _LIVE.c.queue == row["queue"]).order_by(*in_order)
        tasks = await connection.scalar(select(func.count()).select_from(line.limit(most_counted).subquery()))
        found.append(Backlog(row["queue"], state_of(row), tasks or 1))
    return found
