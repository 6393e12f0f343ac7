"""Finding the attempts that wait for a worker."""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from sqlalchemy import Executable, and_, bindparam, false, or_, select, true, tuple_, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.reach import Reach
from attemptlog_events.task import Task
from attemptlog_projections.reach import within
from attemptlog_projections.rows import task_columns, task_of
from attemptlog_projections.tables import TABLES, TASK_COLUMNS

_MOST_LINES = 512
_LIVE = TABLES.live
_WITHIN_A_PRIORITY = _LIVE.c[("state_since", *TASK_COLUMNS)]
_COLUMNS = _LIVE.c[(*TASK_COLUMNS, "priority", "state_since", "attempt_id", "dispatch", "log_partition", "policy")]
_BEING_STOPPED = select(*_COLUMNS, _LIVE.c.queue).where(
    _LIVE.c.attempt_id == bindparam("attempt"), _LIVE.c.runnable, _LIVE.c.state == "restarting"
)


class _Locks(msgspec.Struct):
    locks: dict[str, int] | None = None


class Turn(NamedTuple):
    """An attempt's place in line. The least comes first."""

    minus_priority: int
    since: datetime
    ids: tuple[Any, ...]


class Waiting(NamedTuple):
    turn: Turn
    task: Task
    attempt_id: UUID
    dispatch: int
    partition: int
    queue: str
    # As JSON.
    policy: str


class Line(NamedTuple):
    """The claimable attempts of one queue, whose policy holds all the texts of one of the `mentions`."""

    queue: str
    mentions: tuple[tuple[str, ...], ...]
    except_partitions: frozenset[int]
    reach: Reach


async def next_in_line(connection: AsyncConnection, line: Line, after: Turn | None, limit: int) -> list[Waiting]:
    """By priority, and then the longest wait first."""
    first, later = _pages(line, limit)
    if after is None:
        return _waiting(line.queue, (await connection.execute(first)).mappings().all())
    place = dict(zip(_WITHIN_A_PRIORITY.keys(), (after.since, *after.ids), strict=True))
    rows = await connection.execute(later, place | {"priority": -after.minus_priority})
    return _waiting(line.queue, rows.mappings().all())[:limit]


async def those_in_line(connection: AsyncConnection, line: Line, attempts: Collection[UUID]) -> list[Waiting]:
    rows = await connection.execute(_by_attempt(line), {"attempts": list(attempts)})
    return _waiting(line.queue, [row for row in rows.mappings() if row["in_line"]])


async def being_stopped(connection: AsyncConnection, attempt_id: UUID) -> Waiting | None:
    """A cleared attempt, as if it were in line, if its replacement will be there as soon as it is scheduled."""
    row = (await connection.execute(_BEING_STOPPED, {"attempt": attempt_id})).mappings().first()
    if row is None or msgspec.json.decode(row["policy"], type=_Locks).locks:
        return None
    return _waiting(row["queue"], [row])[0]


# Building a query takes longer than running it.
@lru_cache(_MOST_LINES)
def _pages(line: Line, limit: int) -> tuple[Executable, Executable]:
    """The query for the first page, and that for the page after a turn."""
    first = select(*_COLUMNS).where(*_conditions(line)).order_by(_LIVE.c.priority.desc(), *_WITHIN_A_PRIORITY)
    first, priority = first.limit(limit), bindparam("priority", type_=_LIVE.c.priority.type)
    last = [bindparam(column.name, type_=column.type) for column in _WITHIN_A_PRIORITY]
    later = (_LIVE.c.state_since >= last[0], tuple_(*_WITHIN_A_PRIORITY) > tuple_(*last))
    # The index runs down one column and up the next, so no single comparison can seek in it.
    parts = (first.where(_LIVE.c.priority == priority, *later), first.where(_LIVE.c.priority < priority))
    return first, union_all(*(select(part.subquery()) for part in parts))


@lru_cache(_MOST_LINES)
def _by_attempt(line: Line) -> Executable:
    # Looked up by id alone, or the database might choose to walk the whole line.
    named = _LIVE.c.attempt_id.in_(bindparam("attempts", expanding=True))
    return select(*_COLUMNS, and_(*_conditions(line)).label("in_line")).where(named)


def _conditions(line: Line) -> list[Any]:
    mentioned = (
        and_(true(), *(_LIVE.c.policy.contains(it, autoescape=True) for it in texts)) for texts in line.mentions
    )
    elsewhere = [_LIVE.c.log_partition.not_in(sorted(line.except_partitions))] if line.except_partitions else []
    return [_LIVE.c.claimable, _LIVE.c.queue == line.queue, or_(false(), *mentioned), *elsewhere, within(line.reach)]


def _waiting(queue: str, rows: Sequence[Any]) -> list[Waiting]:
    def read(row: Any) -> Waiting:
        task = task_of(row)
        turn, attempt_id = (
            Turn(-row["priority"], row["state_since"], task_columns(task)),
            UUID(int=row["attempt_id"].int),
        )
        return Waiting(turn, task, attempt_id, row["dispatch"], row["log_partition"], queue, row["policy"])

    return sorted(map(read, rows))
