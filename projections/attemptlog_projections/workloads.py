"""The tasks that have an open dispatch, and the mailbox that holds what each dispatch runs."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import delete, select
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.reach import Reach
from attemptlog_events.state import TaskState
from attemptlog_events.task import Task
from attemptlog_projections.bulk import select_rows, write_rows
from attemptlog_projections.reach import within
from attemptlog_projections.rows import state_of
from attemptlog_projections.tables import MAILBOX, TABLES


async def tasks_with_workloads(connection: AsyncConnection, reach: Reach) -> list[TaskState]:
    """Oldest first. Airflow's `parallelism` bounds their number."""
    query = select(TABLES.live).where(TABLES.live.c.has_workload, within(reach)).order_by(TABLES.live.c.state_since)
    return [state_of(row) for row in (await connection.execute(query)).mappings()]


async def put_workload(connection: AsyncConnection, name: str, task: Task, sealed: str, expires_at: datetime) -> None:
    await write_rows(connection, MAILBOX, [(name, task.key, expires_at, sealed)], "replace")


async def get_workload(connection: AsyncConnection, name: str, now: datetime) -> tuple[Task, str] | None:
    """Its task, and its sealed content."""
    for row in await select_rows(connection, MAILBOX, [(name,)]):
        if row["expires_at"] > now:
            return Task.from_key(row["task_key"]), row["sealed"]
    return None


async def stored_workloads(connection: AsyncConnection, now: datetime) -> Collection[str]:
    return set(await connection.scalars(select(MAILBOX.c.id).where(MAILBOX.c.expires_at > now)))


async def delete_workload(connection: AsyncConnection, name: str) -> None:
    await connection.execute(delete(MAILBOX).where(MAILBOX.c.id == name))


async def delete_expired_workloads(connection: AsyncConnection, now: datetime) -> None:
    await connection.execute(delete(MAILBOX).where(MAILBOX.c.expires_at <= now))
