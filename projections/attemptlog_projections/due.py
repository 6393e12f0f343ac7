"""What the scheduler looks for: first the partitions that have any such rows, and then each one's rows."""

from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from typing import Any, Final, NamedTuple

from sqlalchemy import ColumnElement, Select, and_, bindparam, delete, func, or_, select, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.rules.clock import TOLERANCE
from attemptlog_events.state import TaskState
from attemptlog_events.vocabulary import FINISHED, STATES, SUSPENDED
from attemptlog_projections.bounded import BRIEF, each_row
from attemptlog_projections.columns import UtcTime
from attemptlog_projections.rows import state_of
from attemptlog_projections.tables import EXECUTORS, TABLES, TASK_COLUMNS

ORPHANS_IN_A_ROW: Final = 2
_LIVE, _HISTORY = TABLES.live, TABLES.history
_NOW, _FUTURE = bindparam("now", type_=UtcTime), bindparam("future", type_=UtcTime)
_LOOKED_AT = 1000
_REMEMBER_EXECUTORS = timedelta(days=7)

# One condition for each index, in queries that are built once, because they run several times a second.
_DUE = [
    and_(_LIVE.c.runnable, _LIVE.c.state == state, due)
    for state in (None, "up_for_retry", "up_for_reschedule")
    for due in (_LIVE.c.due_at <= _NOW, _LIVE.c.due_at.is_(None))
]
_GONE = select(EXECUTORS.c.name).where(EXECUTORS.c.expires_at <= bindparam("real_now", type_=UtcTime))
_LATE, _AHEAD = _LIVE.c.deadline <= _NOW, _LIVE.c.state_since > _FUTURE
_OVERDUE = [
    and_(_LIVE.c.held, or_(_LATE, _AHEAD, _LIVE.c.last_sign_of_life > _FUTURE)),
    and_(_LIVE.c.state == "queued", or_(_LATE, _LIVE.c.executor.in_(_GONE))),
    and_(_LIVE.c.state == "scheduled", _LATE),
    *(and_(_LIVE.c.state == state, _LATE) for state in sorted(SUSPENDED)),
    and_(_LIVE.c.state.in_([state for state in STATES if state not in FINISHED]), _AHEAD),
    and_(_LIVE.c.state.is_(None), _AHEAD),
]
_EXECUTOR_TIMEOUT = _GONE.with_only_columns(EXECUTORS.c.timeout).where(EXECUTORS.c.name == _LIVE.c.executor)
_ORPHANS_BEFORE = select(func.count()).where(
    *(_HISTORY.c[name] == _LIVE.c[name] for name in TASK_COLUMNS),
    _HISTORY.c.try_number >= _LIVE.c.try_number - ORPHANS_IN_A_ROW,
    _HISTORY.c.archive_reason == "orphan",
)


def _partitions(conditions: Sequence[ColumnElement[bool]]) -> Select[Any]:
    others = select(_LIVE.c.log_partition).where(_LIVE.c.log_partition.not_in(bindparam("known", expanding=True)))
    found = union_all(*(select(others.where(it).limit(_LOOKED_AT).subquery()) for it in conditions))
    return select(found.subquery()).distinct()


def _rows(conditions: Sequence[ColumnElement[bool]], *more: Any) -> Any:
    rows = select(*BRIEF, *more).where(_LIVE.c.log_partition == bindparam("partition"))
    return union_all(*map(rows.where, conditions))


_DUE_PARTITIONS, _DUE_ROWS = _partitions(_DUE), _rows(_DUE)
_OVERDUE_PARTITIONS = _partitions(_OVERDUE)
_OVERDUE_ROWS = _rows(_OVERDUE, _EXECUTOR_TIMEOUT.label("executor_timeout"), _ORPHANS_BEFORE.label("orphans_before"))


class Overdue(NamedTuple):
    row: TaskState
    # If its executor has stopped announcing itself, the timeout that it chose.
    executor_timeout: float | None = None
    # How many of the last ORPHANS_IN_A_ROW tries were orphans.
    orphans_before: int = 0


async def partitions_to_schedule(connection: AsyncConnection, now: datetime, known: Collection[int]) -> list[int]:
    """Some that are not `known`, if there are any."""
    return list(await connection.scalars(_DUE_PARTITIONS, {"now": now, "known": list(known)}))


async def partitions_overdue(connection: AsyncConnection, now: datetime, known: Collection[int]) -> list[int]:
    return list(await connection.scalars(_OVERDUE_PARTITIONS, _times(now) | {"known": list(known)}))


async def tasks_to_schedule(
    connection: AsyncConnection, partition: int, now: datetime
) -> AsyncGenerator[TaskState, None]:
    """Tasks with a `run` whose pending attempt is due."""
    async with aclosing(each_row(connection, _DUE_ROWS, {"now": now, "partition": partition})) as rows:
        async for row in rows:
            yield state_of(row)


async def overdue_tasks(connection: AsyncConnection, partition: int, now: datetime) -> AsyncGenerator[Overdue, None]:
    """Tasks past their deadline, those queued by an executor that is gone, and those whose clock is ahead."""
    async with aclosing(each_row(connection, _OVERDUE_ROWS, _times(now) | {"partition": partition})) as rows:
        async for row in rows:
            yield Overdue(state_of(row), row["executor_timeout"], row["orphans_before"])


async def forget_old_executors(connection: AsyncConnection, now: datetime) -> None:
    await connection.execute(delete(EXECUTORS).where(EXECUTORS.c.expires_at < now - _REMEMBER_EXECUTORS))


def _times(now: datetime) -> dict[str, Any]:
    """Executors announce themselves in real time, whatever a test has done to the log's."""
    return {"now": now, "future": now + TOLERANCE, "real_now": datetime.now(UTC)}
