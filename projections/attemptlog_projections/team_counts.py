"""Counting a limited token's tasks by state. No total is kept ready for them, so the work is bounded instead."""

from typing import NamedTuple

from sqlalchemy import func, select, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.reach import Reach
from attemptlog_projections.queries import count_by_state
from attemptlog_projections.reach import within
from attemptlog_projections.tables import TABLES

_LIVE = TABLES.live
_OWN_READ = 30_000
_READ_OF_A_STATE = 2000


class Counts(NamedTuple):
    by_state: dict[str, int]
    # The states that may have more tasks than were counted.
    uncounted: list[str]


async def count_within(connection: AsyncConnection, reach: Reach) -> Counts:
    """Exact for all but a very large team, and for that in the states that few tasks are in, such as `running`."""
    if not reach.is_limited:
        return Counts(await count_by_state(connection), [])
    own = select(_LIVE.c.state).where(within(reach)).order_by(*_LIVE.primary_key).limit(_OWN_READ + 1).subquery()
    rows = await connection.execute(select(own.c.state, func.count()).group_by(own.c.state))
    counts = {state or "null": tasks for state, tasks in rows}
    if sum(counts.values()) <= _OWN_READ:
        return Counts(counts, [])

    totals = await count_by_state(connection)
    newest = select(*_LIVE.c["state", "dag_id", "queue"]).order_by(_LIVE.c.state.desc(), _LIVE.c.state_since.desc())
    parts = (newest.where(_LIVE.c.state == (None if it == "null" else it)).limit(_READ_OF_A_STATE) for it in totals)
    latest = union_all(*(select(it.subquery()) for it in parts)).subquery()
    query = select(latest.c.state, func.count()).where(within(reach, latest)).group_by(latest.c.state)
    for state, tasks in await connection.execute(query):
        counts[state or "null"] = max(tasks, counts.get(state or "null", 0))
    return Counts(counts, [state for state, tasks in totals.items() if tasks > _READ_OF_A_STATE])
