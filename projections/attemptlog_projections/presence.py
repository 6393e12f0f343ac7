"""Which executors are alive by their own word, and what each of them has in hand."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import select, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.reach import Reach
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import State
from attemptlog_projections.bulk import write_rows
from attemptlog_projections.reach import within
from attemptlog_projections.rows import task_of
from attemptlog_projections.tables import EXECUTORS, TABLES, TASK_COLUMNS

_LIVE = TABLES.live


class Presence(NamedTuple):
    name: str
    seen_at: datetime
    # As JSON, if it announces more than its name.
    capacity: str | None


class InHand(NamedTuple):
    task: Task
    attempt_id: UUID
    try_number: int
    state: State | None


async def announce_executor(
    connection: AsyncConnection, name: str, timeout: float, now: datetime, capacity: str | None = None
) -> None:
    await write_rows(connection, EXECUTORS, [(name, now + timedelta(seconds=timeout), timeout, capacity)], "replace")


async def live_executors(connection: AsyncConnection, now: datetime, name: str | None = None) -> list[Presence]:
    query = select(EXECUTORS).where(EXECUTORS.c.expires_at > now).order_by(EXECUTORS.c.name)
    rows = await connection.execute(query if name is None else query.where(EXECUTORS.c.name == name))
    return [Presence(row.name, row.expires_at - timedelta(seconds=row.timeout), row.capacity) for row in rows]


async def tasks_in_hand(connection: AsyncConnection, now: datetime, reach: Reach) -> dict[str, list[InHand]]:
    """The queued and held attempts of each live executor."""
    alive = _LIVE.c.executor.in_(select(EXECUTORS.c.name).where(EXECUTORS.c.expires_at > now))
    # One branch for each index.
    columns = _LIVE.c[(*TASK_COLUMNS, "executor", "attempt_id", "try_number", "state")]
    query = union_all(
        *(select(*columns).where(alive, it, within(reach)) for it in (_LIVE.c.held, _LIVE.c.state == "queued"))
    )
    found = defaultdict(list)
    for row in (await connection.execute(query)).mappings():
        found[row["executor"]].append(
            InHand(task_of(row), UUID(int=row["attempt_id"].int), row["try_number"], row["state"])
        )
    return found
