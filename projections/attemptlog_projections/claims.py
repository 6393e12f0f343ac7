"""Finding the attempts that wait for a worker."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import Select, and_, false, literal, or_, select, true, tuple_, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.reach import Reach
from attemptlog_events.task import Task
from attemptlog_projections.queries import is_task
from attemptlog_projections.reach import within
from attemptlog_projections.rows import task_columns, task_of
from attemptlog_projections.tables import TABLES, TASK_COLUMNS

_LIVE = TABLES.live
_WITHIN_A_PRIORITY = _LIVE.c[("state_since", *TASK_COLUMNS)]
_COLUMNS = _LIVE.c[(*TASK_COLUMNS, "priority", "state_since", "attempt_id", "dispatch", "log_partition", "policy")]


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
    first = _rows_of(line).order_by(_LIVE.c.priority.desc(), *_WITHIN_A_PRIORITY).limit(limit)
    if after is None:
        return await _read(connection, line, first)
    last = (literal(after.since, _LIVE.c.state_since.type), *map(literal, after.ids))
    later = (_LIVE.c.state_since >= after.since, tuple_(*_WITHIN_A_PRIORITY) > tuple_(*last))
    # The index runs down one column and up the next, so no single comparison can seek in it.
    parts = (first.where(_LIVE.c.priority == -after[0], *later), first.where(_LIVE.c.priority < -after[0]))
    return (await _read(connection, line, union_all(*(select(part.subquery()) for part in parts))))[:limit]


async def those_in_line(connection: AsyncConnection, line: Line, tasks: Collection[Task]) -> list[Waiting]:
    # Looked up by key alone, or the database might choose to walk the whole line.
    named = select(_LIVE).where(or_(*(and_(*is_task(_LIVE, task)) for task in tasks)))
    query = named.with_only_columns(*_COLUMNS, and_(*_conditions(line)).label("in_line"))
    return _waiting(line, [row for row in (await connection.execute(query)).mappings() if row["in_line"]])


def _rows_of(line: Line) -> Select[Any]:
    return select(*_COLUMNS).where(*_conditions(line))


def _conditions(line: Line) -> list[Any]:
    mentioned = (
        and_(true(), *(_LIVE.c.policy.contains(it, autoescape=True) for it in texts)) for texts in line.mentions
    )
    elsewhere = [_LIVE.c.log_partition.not_in(sorted(line.except_partitions))] if line.except_partitions else []
    return [_LIVE.c.claimable, _LIVE.c.queue == line.queue, or_(false(), *mentioned), *elsewhere, within(line.reach)]


async def _read(connection: AsyncConnection, line: Line, query: Any) -> list[Waiting]:
    return _waiting(line, (await connection.execute(query)).mappings().all())


def _waiting(line: Line, rows: Sequence[Any]) -> list[Waiting]:
    def read(row: Any) -> Waiting:
        task = task_of(row)
        turn, attempt_id = (
            Turn(-row["priority"], row["state_since"], task_columns(task)),
            UUID(int=row["attempt_id"].int),
        )
        return Waiting(turn, task, attempt_id, row["dispatch"], row["log_partition"], line.queue, row["policy"])

    return sorted(map(read, rows))
