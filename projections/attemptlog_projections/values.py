"""Reading XComs and results. Of XComs only the live attempt's count; an archived attempt's stay as history."""

from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing
from typing import Any

from sqlalchemy import Select, and_, select
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_events.task import Task
from attemptlog_projections.bounded import each_row
from attemptlog_projections.reach import within
from attemptlog_projections.rows import key_hash, task_columns
from attemptlog_projections.tables import TABLES, TASK_COLUMNS

_LIVE, _VALUES = TABLES.live, TABLES.values
_OF_LIVE_ATTEMPTS = _VALUES.join(
    _LIVE, and_(*(_VALUES.c[name] == _LIVE.c[name] for name in (*TASK_COLUMNS, "try_number")))
)


async def xcom_indexes(connection: AsyncConnection, task: Task, key: str, reach: Reach = EVERYTHING) -> list[int]:
    """The map indexes, ascending, at which the task has this XCom. The task's own index is not looked at."""
    return list(await connection.scalars(_with_key(task, key, reach).order_by(_VALUES.c.map_index)))


async def xcoms(
    connection: AsyncConnection, task: Task, key: str, indexes: Collection[int], reach: Reach = EVERYTHING
) -> AsyncGenerator[tuple[int, str], None]:
    """Each of these map indexes that has the XCom, with its JSON, in no order."""
    if not (wanted := set(indexes)):
        return
    # A range, because a list of indexes can be longer than a database takes parameters.
    in_range = _VALUES.c.map_index.between(min(wanted), max(wanted))
    query = _with_key(task, key, reach).add_columns(_VALUES.c.value).where(in_range)
    async with aclosing(each_row(connection, query)) as rows:
        async for row in rows:
            if row["map_index"] in wanted:
                yield row["map_index"], row["value"]


async def has_instance_within(connection: AsyncConnection, task: Task, reach: Reach) -> bool:
    """At any map index."""
    query = select(_LIVE.c.map_index).filter_by(dag_id=task.dag_id, run_id=task.run_id, task_id=task.task_id)
    return await connection.scalar(query.where(within(reach)).limit(1)) is not None


async def result_of(connection: AsyncConnection, task: Task, try_number: int) -> str | None:
    """As JSON."""
    wanted = dict(zip(TASK_COLUMNS, task_columns(task), strict=True), try_number=try_number)
    query = select(_VALUES.c.value).filter_by(**wanted, kind="result", key_hash=key_hash("result"))
    found: str | None = await connection.scalar(query)
    return found


def _with_key(task: Task, key: str, reach: Reach) -> Select[Any]:
    wanted = {"dag_id": task.dag_id, "run_id": task.run_id, "task_id": task.task_id}
    wanted |= {"kind": "xcom", "key_hash": key_hash(key)}
    conditions = (_VALUES.c[name] == value for name, value in wanted.items())
    return select(_VALUES.c.map_index).select_from(_OF_LIVE_ATTEMPTS).where(*conditions, within(reach))
