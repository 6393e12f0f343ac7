"""Pages of tasks for people: the latest change first, and no page reads more than a few thousand rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, literal, or_, select, tuple_, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_events.state import TaskState
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import STATES
from attemptlog_projections.bounded import BRIEF, first_rows
from attemptlog_projections.queries import count_by_state
from attemptlog_projections.reach import within
from attemptlog_projections.rows import state_of, task_of
from attemptlog_projections.search import Match, count_matches
from attemptlog_projections.tables import TABLES, TASK_COLUMNS

ROWS_READ = 5000
_LIVE = TABLES.live


@dataclass(frozen=True)
class Place:
    """The row after which a page begins. It has no time when the list is in name order."""

    task: Task
    state_since: datetime | None


@dataclass(frozen=True)
class Listing:
    tasks: list[TaskState]
    # In name order a page can be short, or empty, and still have a next one.
    next: Place | None
    by_name: bool = False


async def list_page(
    connection: AsyncConnection,
    match: Match | None,
    states: Sequence[str],
    after: Place | None,
    limit: int,
    reach: Reach = EVERYTHING,
) -> Listing:
    """Starts from whichever is small, the states or the matches. If neither is, the order is by name."""
    if match is None:
        return await _latest(connection, _newest_in_states(states, after, limit + 1, reach), [], after, limit)
    if after is not None and after.state_since is None:
        return await _by_name(connection, match, states, after, limit)
    if await count_matches(connection, match, ROWS_READ + 1) <= ROWS_READ:
        rows: FromClause = _in_index_order(match, None).limit(2 * ROWS_READ).subquery()
        return await _latest(connection, rows, _in_states(rows, states), after, limit)
    counts = await count_by_state(connection, reach)
    if states and sum(counts.get(state, 0) for state in states) <= ROWS_READ:
        rows = _newest_in_states(states, after, 2 * ROWS_READ, reach)
        return await _latest(connection, rows, match.conditions(rows), after, limit)
    # A list that has outgrown the order by time starts again.
    return await _by_name(connection, match, states, None, limit)


async def _latest(
    connection: AsyncConnection, rows: FromClause, wanted: list[ColumnElement[bool]], after: Place | None, limit: int
) -> Listing:
    query = select(rows).where(*wanted, *_older(rows, after)).order_by(*_newest_first(rows)).limit(limit + 1)
    found, more = await first_rows(connection, query, limit)
    tasks = [state_of(row) for row in found]
    return Listing(tasks, Place(tasks[-1].task, tasks[-1].state_since) if more else None)


async def _by_name(
    connection: AsyncConnection, match: Match, states: Sequence[str], after: Place | None, limit: int
) -> Listing:
    rows = _in_index_order(match, after).limit(ROWS_READ).subquery()
    query = select(rows).where(*_in_states(rows, states)).order_by(*rows.c[tuple(match.order)]).limit(limit + 1)
    found, more = await first_rows(connection, query, limit)
    tasks = [state_of(row) for row in found]
    if more:
        return Listing(tasks, Place(tasks[-1].task, None), by_name=True)
    last_read = _in_index_order(match, after).with_only_columns(*_LIVE.c[TASK_COLUMNS]).offset(ROWS_READ - 1).limit(1)
    last = (await connection.execute(last_read)).mappings().first()
    return Listing(tasks, None if last is None else Place(task_of(last), None), by_name=True)


def _in_index_order(match: Match, after: Place | None) -> Select[Any]:
    order = _LIVE.c[tuple(match.order)]
    query = select(*BRIEF).where(*match.conditions()).order_by(*order)
    return query if after is None else query.where(tuple_(*order) > _values(after.task, match.order))


def _newest_in_states(states: Sequence[str], after: Place | None, each: int, reach: Reach) -> FromClause:
    """The index is by state and then time, so each state is read on its own."""
    newest = select(*BRIEF).where(*_older(_LIVE, after), within(reach)).limit(each)
    # PostgreSQL sees the index's order under IS NULL only if the state is named in the ordering.
    newest = newest.order_by(_LIVE.c.state.desc(), *_newest_first(_LIVE))
    parts = (newest.where(*_in_states(_LIVE, [state])).subquery() for state in states or ("null", *STATES))
    return union_all(*(select(part) for part in parts)).subquery()


def _in_states(rows: FromClause, states: Sequence[str]) -> list[ColumnElement[bool]]:
    return [or_(*(rows.c.state == (None if state == "null" else state) for state in states))] if states else []


def _newest_first(rows: FromClause) -> list[ColumnElement[Any]]:
    return [rows.c.state_since.desc(), *rows.c[TASK_COLUMNS]]


def _older(rows: FromClause, after: Place | None) -> list[ColumnElement[bool]]:
    if after is None or after.state_since is None:
        return []
    later_name = tuple_(*rows.c[TASK_COLUMNS]) > _values(after.task, TASK_COLUMNS)
    return [rows.c.state_since <= after.state_since, or_(rows.c.state_since < after.state_since, later_name)]


def _values(task: Task, names: Sequence[str]) -> ColumnElement[Any]:
    return tuple_(*(literal(getattr(task, name)) for name in names))
