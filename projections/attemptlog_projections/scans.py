"""Reading a search from the indexes: each of its branches is one scan, which can stop anywhere and go on later."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, and_, func, literal, or_, select, true, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.reach import Reach
from attemptlog_events.task import Task
from attemptlog_projections.id_sets import ANY, Ids, exactly
from attemptlog_projections.queries import find_attempt
from attemptlog_projections.reach import within
from attemptlog_projections.search import Branch, Search
from attemptlog_projections.tables import BY_TASK_ID, TABLES, TASK_COLUMNS

_LIVE = TABLES.live
_IDS = TASK_COLUMNS[:3]
# All that choosing and ordering rows takes.
SLIM = (*TASK_COLUMNS, "state", "state_since")


@dataclass(frozen=True)
class Scan:
    branch: Branch
    reach: Reach
    # If no Dag is named: those that have such a run. They lead into the primary key, which saves an index.
    dags: Sequence[str] | None = None

    @property
    def index(self) -> tuple[str, ...]:
        dag, run, task = self.branch.dag_id, self.branch.run_id, self.branch.task_id
        by_task = (task.exact and not (dag.exact and run.exact)) or (task.low and not dag.low and not run.low)
        return BY_TASK_ID if by_task else TASK_COLUMNS

    @property
    def needs_dags(self) -> bool:
        return self.index == TASK_COLUMNS and not self.branch.dag_id.exact and bool(self.branch.run_id.low)

    @property
    def order(self) -> tuple[str, ...]:
        """The index's columns after those that have one value."""
        index = self.index
        while index[0] in _IDS and self._ids(index[0]).exact:
            index = index[1:]
        return index

    def rows(self, after: Task | None = None) -> Select[Any]:
        """Those that the index can seek, in its order. Some may not match, but none is beyond the reach."""
        sought = self.index[: len(self.index) - len(self.order) + 1]
        conditions = [it for name in sought if name in _IDS for it in self._ids(name).bounds(_LIVE.c[name])]
        if self.dags is not None:
            dags = [it for it in self.dags if after is None or it >= after.dag_id]
            conditions = [_LIVE.c.dag_id.in_(dags), *self.branch.run_id.bounds(_LIVE.c.run_id)]
        if after is not None:
            conditions.append(beyond(_LIVE, after, self.order))
        return select(*_LIVE.c[SLIM]).where(*conditions, within(self.reach)).order_by(*_LIVE.c[self.order])

    def matches(self, rows: FromClause) -> ColumnElement[bool]:
        conditions = [] if self.branch.map_index is None else [rows.c.map_index == self.branch.map_index]
        for name in _IDS:
            conditions += [*self._ids(name).bounds(rows.c[name]), *self._ids(name).fit(rows.c[name])]
        if (anywhere := self.branch.anywhere) is not None:
            conditions.append(or_(*(it for name in _IDS for it in anywhere.fit(rows.c[name]))))
        return and_(true(), *conditions)

    def _ids(self, name: str) -> Ids:
        ids: Ids = getattr(self.branch, name)
        return ids


async def scans_for(connection: AsyncConnection, search: Search, reach: Reach) -> list[Scan]:
    scans = [Scan(it, reach) for it in search.branches]
    if search.attempt_id is not None and (found := await find_attempt(connection, search.attempt_id)):
        task = found[0]
        ids = (exactly(task.dag_id), exactly(task.run_id), exactly(task.task_id))
        scans.append(Scan(Branch(*ids, task.map_index), reach))
    if not (needy := [it for it in scans if it.needs_dags]):
        return scans
    dags = await _dags_with_runs(connection, [it.branch for it in needy], reach)
    return [replace(it, dags=dags[it.branch]) if it.needs_dags else it for it in scans]


def beyond(rows: FromClause, task: Task, order: tuple[str, ...]) -> ColumnElement[bool]:
    return tuple_(*rows.c[order]) > tuple_(*(literal(getattr(task, name)) for name in order))


async def _dags_with_runs(connection: AsyncConnection, branches: list[Branch], reach: Reach) -> dict[Branch, list[str]]:
    """Hops from each Dag to the next in the primary key, and looks into it once for each branch."""
    named = branches[0].dag_id if len({it.dag_id for it in branches}) == 1 else ANY
    first = select(_LIVE.c.dag_id).order_by(*_LIVE.primary_key).limit(1)
    dags = select(first.where(_LIVE.c.dag_id >= named.low).scalar_subquery().label("dag_id")).cte(recursive=True)
    following = first.where(_LIVE.c.dag_id > dags.c.dag_id).scalar_subquery()
    dags = dags.union_all(select(following).where(dags.c.dag_id.is_not(None), *named.bounds(dags.c.dag_id)))
    run = select(func.min(_LIVE.c.run_id)).where(_LIVE.c.dag_id == dags.c.dag_id)
    has = [run.where(*it.run_id.bounds(_LIVE.c.run_id)).scalar_subquery().is_not(None) for it in branches]
    wanted = [*named.bounds(dags.c.dag_id), *named.fit(dags.c.dag_id), within(Reach(reach.dags), dags)]
    rows = (await connection.execute(select(dags.c.dag_id, *has).where(*wanted))).all()
    return {branch: [row[0] for row in rows if row[place]] for place, branch in enumerate(branches, 1)}
