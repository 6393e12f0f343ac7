"""Pages of tasks for people, with their number. The latest change comes first, unless a search is too wide to sort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, and_, false, func, or_, select, text, union, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_events.state import TaskState
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import STATES
from attemptlog_projections.bounded import BRIEF, first_rows
from attemptlog_projections.queries import count_by_state
from attemptlog_projections.reach import within
from attemptlog_projections.rows import state_of, task_of
from attemptlog_projections.scans import SLIM, Scan, beyond, scans_for
from attemptlog_projections.search import Branch, Search
from attemptlog_projections.tables import TABLES, TASK_COLUMNS

# A scan reads no more for one page, and matches are counted no further.
ROWS_READ = 5000
# The most tasks of a limited token that are sorted by time.
TEAM_SORTED = 50_000
_LIVE = TABLES.live


@dataclass(frozen=True)
class Wanted:
    """The times are those of the last change of state. They include `since` and not `until`."""

    search: Search | None = None
    states: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    reach: Reach = EVERYTHING

    def conditions(self, rows: FromClause) -> list[ColumnElement[bool]]:
        """Of the states and the times."""
        states = [rows.c.state == (None if it == "null" else it) for it in self.states]
        return [
            *([or_(*states)] if states else []),
            *([] if self.since is None else [rows.c.state_since >= self.since]),
            *([] if self.until is None else [rows.c.state_since < self.until]),
        ]

    def by_state(self) -> list[Select[Any]]:
        """Whatever the search and the reach. The index is by state and then time, so each state is read on its own."""
        each = [replace(self, states=[state]) for state in self.states or ("null", *STATES)]
        return [select(*_LIVE.c[SLIM], _LIVE.c.queue).where(*it.conditions(_LIVE)) for it in each]


@dataclass(frozen=True)
class Place:
    """The row after which a page begins. In name order it has the number of its scan in place of a time."""

    task: Task
    state_since: datetime | None
    scan: int = 0


@dataclass(frozen=True)
class Listing:
    tasks: list[TaskState]
    # In name order a page can be short, or empty, and still have a next one.
    next: Place | None
    matches: int = 0
    # Whether more may match than were counted.
    uncounted: bool = False
    by_name: bool = False


async def list_page(connection: AsyncConnection, wanted: Wanted, after: Place | None, limit: int) -> Listing:
    if connection.dialect.name == "postgresql":
        # A plan that was kept from a narrow search would read all of a wide one.
        await connection.execute(text("SET LOCAL plan_cache_mode = force_custom_plan"))
    in_name_order = after is not None and after.state_since is None
    if wanted.search is None and not in_name_order and (page := await _unsearched(connection, wanted, after, limit)):
        return page
    scans = await scans_for(connection, wanted.search or Search([Branch()], []), wanted.reach)
    sizes = (await connection.execute(select(*(_size(it.rows()) for it in scans)))).one()
    found = {number: scan for number, scan in enumerate(scans) if sizes[number]}
    if not found:
        return Listing([], None)
    # Starts from whichever is small: what the search names, or what the states and times leave.
    if max(sizes) <= ROWS_READ and not in_name_order:
        return await _sorted(connection, _first_matches(found, wanted, 2 * ROWS_READ), after, limit)
    if wanted.conditions(_LIVE) and not in_name_order and await _count_unsearched(connection, wanted) <= ROWS_READ:
        rows = _unsearched_rows(wanted).limit(2 * ROWS_READ).subquery()
        matching = select(rows).where(or_(*(it.matches(rows) for it in found.values())))
        return await _sorted(connection, matching.subquery(), after, limit)
    # A list that has outgrown the order by time starts again.
    page = await _by_name(connection, found, wanted, after if in_name_order else None, limit)
    matches = await connection.scalar(select(_size(select(_first_matches(found, wanted, ROWS_READ))))) or 0
    return replace(page, matches=min(matches, ROWS_READ), uncounted=True, by_name=True)


async def tasks_named(connection: AsyncConnection, tasks: Sequence[Task], reach: Reach) -> list[TaskState]:
    named = (and_(*(_LIVE.c[name] == getattr(task, name) for name in TASK_COLUMNS)) for task in tasks)
    rows = await connection.execute(select(*BRIEF).where(or_(false(), *named), within(reach)))
    return [state_of(row) for row in rows.mappings()]


async def _unsearched(connection: AsyncConnection, wanted: Wanted, after: Place | None, limit: int) -> Listing | None:
    """None if a team has too many tasks to sort."""
    everyones = replace(wanted, reach=EVERYTHING)
    if not wanted.reach.is_limited:
        page = await _latest(connection, _newest(wanted, after, limit + 1), after, limit)
    elif wanted.conditions(_LIVE) and await _count_unsearched(connection, everyones) <= ROWS_READ:
        few = _unsearched_rows(everyones).subquery()
        return await _sorted(connection, select(few).where(within(wanted.reach, few)).subquery(), after, limit)
    elif (own := await _latest_in_reach(connection, wanted, after, limit)) is None:
        return None
    else:
        page = own
    if wanted.reach.is_limited or wanted.since or wanted.until:
        matches = await _count_unsearched(connection, wanted)
        return replace(page, matches=min(matches, ROWS_READ), uncounted=matches > ROWS_READ)
    counts = await count_by_state(connection)
    return replace(page, matches=sum(counts.get(state, 0) for state in wanted.states or counts))


async def _latest_in_reach(
    connection: AsyncConnection, wanted: Wanted, after: Place | None, limit: int
) -> Listing | None:
    """No index has a team's tasks by time, so they are sorted. A large team's are sought among the latest of all."""
    own = select(_LIVE.c.dag_id).where(within(wanted.reach)).order_by(*_LIVE.primary_key)
    if await connection.scalar(own.offset(TEAM_SORTED).limit(1)) is None:
        # Hidden from the planner, which would walk back through every other team's newer tasks.
        since = func.coalesce(_LIVE.c.state_since, _LIVE.c.state_since).label("state_since")
        rows = _unsearched_rows(wanted).with_only_columns(*_LIVE.c[TASK_COLUMNS], since).order_by(None)
        return await _latest(connection, rows.subquery(), after, limit)
    newest = _newest(wanted, after, ROWS_READ)
    recent = select(newest).order_by(*_newest_first(newest)).limit(ROWS_READ).subquery()
    page = await _latest(connection, select(recent).where(within(wanted.reach, recent)).subquery(), after, limit)
    return page if page.next else None


def _unsearched_rows(wanted: Wanted) -> Select[Any]:
    if wanted.reach.is_limited:
        rows = select(*_LIVE.c[SLIM]).where(*wanted.conditions(_LIVE), within(wanted.reach))
        return rows.order_by(*_LIVE.primary_key)
    # The order and the limit keep the planner to the index, where it might hope to find enough early in the table.
    parts = (it.order_by(_LIVE.c.state, _LIVE.c.state_since).limit(2 * ROWS_READ) for it in wanted.by_state())
    return select(union_all(*(select(it.subquery()) for it in parts)).subquery())


async def _count_unsearched(connection: AsyncConnection, wanted: Wanted) -> int:
    return await connection.scalar(select(_size(_unsearched_rows(wanted)))) or 0


def _newest(wanted: Wanted, after: Place | None, each: int) -> FromClause:
    # PostgreSQL sees the index's order under IS NULL only if the state is named in the ordering.
    order = (_LIVE.c.state.desc(), *_newest_first(_LIVE))
    parts = (it.where(*_older(_LIVE, after)).order_by(*order).limit(each) for it in wanted.by_state())
    return union_all(*(select(it.subquery()) for it in parts)).subquery()


def _first_matches(scans: dict[int, Scan], wanted: Wanted, each: int) -> FromClause:
    windows = [(scan, scan.rows().limit(each).subquery()) for scan in scans.values()]
    return union(
        *(select(rows).where(scan.matches(rows), *wanted.conditions(rows)) for scan, rows in windows)
    ).subquery()


async def _sorted(connection: AsyncConnection, rows: FromClause, after: Place | None, limit: int) -> Listing:
    matches = await connection.scalar(select(func.count()).select_from(rows)) or 0
    return replace(await _latest(connection, rows, after, limit), matches=matches)


async def _latest(connection: AsyncConnection, rows: FromClause, after: Place | None, limit: int) -> Listing:
    page = select(rows).where(*_older(rows, after)).order_by(*_newest_first(rows)).limit(limit + 1).subquery()
    found, more = await first_rows(connection, _whole(page).order_by(*_newest_first(page)), limit)
    tasks = [state_of(row) for row in found]
    return Listing(tasks, Place(tasks[-1].task, tasks[-1].state_since) if more else None)


async def _by_name(
    connection: AsyncConnection, scans: dict[int, Scan], wanted: Wanted, after: Place | None, limit: int
) -> Listing:
    """Scan after scan. A task that several match is listed by the first."""
    tasks: list[TaskState] = []
    place = after
    for number, scan in scans.items():
        if after is not None and number < after.scan:
            continue
        unread = scan.rows(after.task if after is not None and number == after.scan else None)
        rows = unread.limit(ROWS_READ).subquery()
        new = [scan.matches(rows), *(~it.matches(rows) for earlier, it in scans.items() if earlier < number)]
        page = select(rows).where(*new, *wanted.conditions(rows)).order_by(*rows.c[scan.order]).limit(limit + 1)
        keys = page.subquery()
        found, more = await first_rows(connection, _whole(keys).order_by(*keys.c[scan.order]), limit - len(tasks))
        tasks += map(state_of, found)
        if found:
            place = Place(tasks[-1].task, None, number)
        if more:
            return Listing(tasks, place)
        last_read = unread.with_only_columns(*_LIVE.c[TASK_COLUMNS]).offset(ROWS_READ - 1).limit(1)
        if last := (await connection.execute(last_read)).mappings().first():
            return Listing(tasks, Place(task_of(last), None, number))
    return Listing(tasks, None)


def _whole(keys: FromClause) -> Select[Any]:
    return select(*BRIEF).join_from(keys, _LIVE, and_(*(keys.c[name] == _LIVE.c[name] for name in TASK_COLUMNS)))


def _size(rows: Select[Any]) -> ColumnElement[int]:
    return select(func.count()).select_from(rows.limit(ROWS_READ + 1).subquery()).scalar_subquery()


def _newest_first(rows: FromClause) -> list[ColumnElement[Any]]:
    return [rows.c.state_since.desc(), *rows.c[TASK_COLUMNS]]


def _older(rows: FromClause, after: Place | None) -> list[ColumnElement[bool]]:
    if after is None or after.state_since is None:
        return []
    later_name = beyond(rows, after.task, TASK_COLUMNS)
    return [rows.c.state_since <= after.state_since, or_(rows.c.state_since < after.state_since, later_name)]
