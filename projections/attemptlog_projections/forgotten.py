"""Deleting forgotten tasks from the tables, and keeping track of their attempts until a trim."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import ColumnElement, and_, bindparam, delete, false, func, or_, select, tuple_, union, update
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.task import Task
from attemptlog_projections.bulk import update_rows, write_rows
from attemptlog_projections.changes import Forgetting
from attemptlog_projections.queries import get_task, is_task
from attemptlog_projections.rows import task_columns
from attemptlog_projections.tables import MAILBOX, TABLES, TASK_COLUMNS, Tables

_FORGOTTEN = TABLES.forgotten
_PRIMARY_KEY = ("log_partition", "sequence", "attempt_id")
# For each partition, a number in its chain.
Sequences = Mapping[int, int]


class ForgottenAttempt(NamedTuple):
    log_partition: int
    sequence: int
    attempt_id: UUID
    task_key: str


async def delete_tasks(connection: AsyncConnection, tables: Tables, forgotten: Sequence[Forgetting]) -> None:
    if not forgotten:
        return
    attempts = []
    for partition, sequence, task, attempt_ids, stored in forgotten:
        if stored is not None and stored.try_number > 1:
            archived = select(tables.history.c.attempt_id).where(*is_task(tables.history, task))
            attempt_ids = attempt_ids | {UUID(int=it.int) for it in await connection.scalars(archived)}
        attempts += [(partition, sequence, attempt_id, task.key, True) for attempt_id in attempt_ids]
    await write_rows(connection, tables.forgotten, attempts)
    tasks = [dict(zip(TASK_COLUMNS, task_columns(it.task), strict=True)) for it in forgotten]
    for table in (tables.live, tables.history, tables.values):
        await connection.execute(delete(table).filter_by(**{name: bindparam(name) for name in TASK_COLUMNS}), tasks)
    keys = [{"key": it.task.key} for it in forgotten]
    await connection.execute(delete(tables.decisions).filter_by(task_key=bindparam("key")), keys)


async def with_logs(connection: AsyncConnection, limit: int) -> list[ForgottenAttempt]:
    """Some of those whose logs have not been deleted yet."""
    query = select(*_FORGOTTEN.c[ForgottenAttempt._fields]).where(_FORGOTTEN.c.log_remains).limit(limit)
    return [ForgottenAttempt(*row) for row in await connection.execute(query)]


async def in_use(connection: AsyncConnection, attempt_ids: Sequence[UUID]) -> set[UUID]:
    """An import or a dispatch brings its own UUIDs, which may be those of a forgotten task."""
    columns = (TABLES.live.c.attempt_id, TABLES.history.c.attempt_id)
    return set(await connection.scalars(union(*(select(it).where(it.in_(attempt_ids)) for it in columns))))


async def is_forgotten(connection: AsyncConnection, attempt_id: UUID) -> bool:
    query = select(_FORGOTTEN.c.sequence).filter_by(attempt_id=attempt_id).limit(1)
    return await connection.scalar(query) is not None and not await in_use(connection, [attempt_id])


async def note_logs_deleted(connection: AsyncConnection, attempts: Sequence[ForgottenAttempt]) -> None:
    """Also deletes what the tasks had left in the mailbox."""
    rows = [(it.log_partition, it.sequence, it.attempt_id, False) for it in attempts]
    await update_rows(connection, _FORGOTTEN, _PRIMARY_KEY, ("log_remains",), rows)
    left = select(MAILBOX.c.id, MAILBOX.c.task_key).where(MAILBOX.c.task_key.in_({it.task_key for it in attempts}))
    for name, key in (await connection.execute(left)).all():
        task = await get_task(connection, Task.from_key(key))
        if task is None or not any(it and it.id == name for it in (task.workload, *task.waiting)):
            await connection.execute(delete(MAILBOX).filter_by(id=name))


async def doubt_logs(connection: AsyncConnection, through: Sequences) -> None:
    """Has their logs deleted once more, in case an API died between storing a late upload and taking it back."""
    await connection.execute(update(_FORGOTTEN).where(_through(through)).values(log_remains=True))


async def count_forgettings(connection: AsyncConnection, through: Sequences) -> tuple[int, int]:
    """How many tasks were forgotten up to these decisions, and how many after them."""
    decisions = select(_FORGOTTEN.c.log_partition, _FORGOTTEN.c.sequence).distinct()
    early, late = [
        await connection.scalar(select(func.count()).select_from(decisions.where(wanted).subquery())) or 0
        for wanted in (_through(through), ~_through(through))
    ]
    return early, late


async def count_logs(connection: AsyncConnection, through: Sequences) -> int:
    """How many logs remain of the tasks that were forgotten up to these decisions."""
    return await connection.scalar(select(func.count()).where(_FORGOTTEN.c.log_remains, _through(through))) or 0


async def delete_forgettings(connection: AsyncConnection, through: Sequences) -> None:
    """Deletes the last traces. An attempt whose log remains is kept, so that the log is still deleted."""
    done = select(_FORGOTTEN.c.task_key, _FORGOTTEN.c.sequence).where(_through(through))
    await connection.execute(delete(TABLES.decisions).where(tuple_(*TABLES.decisions.primary_key).in_(done)))
    await connection.execute(delete(_FORGOTTEN).where(_through(through), ~_FORGOTTEN.c.log_remains))


def _through(sequences: Sequences) -> ColumnElement[bool]:
    partition, sequence = _FORGOTTEN.c.log_partition, _FORGOTTEN.c.sequence
    return or_(false(), *(and_(partition == at, sequence <= last) for at, last in sequences.items()))
