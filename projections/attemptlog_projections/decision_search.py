"""Searching the decisions of all tasks, newest first.

Each mix of actor and Dag has an index whose key also holds the type, so a page merges one short scan for each type.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Final, NamedTuple

from sqlalchemy import ARRAY, Select, Text, func, literal, select, true, tuple_, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.commands import LockCommand
from attemptlog_events.decoding import COMMAND_TYPES
from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_events.records import Decision
from attemptlog_projections.bounded import first_rows
from attemptlog_projections.reach import within
from attemptlog_projections.tables import ACTOR_PREFIX, DECISION_ORDER, TABLES, decision_keys

TYPES: Final = tuple(name for name, model in COMMAND_TYPES.items() if not issubclass(model, LockCommand))
_TABLE = TABLES.decisions
_KEYS = decision_keys(_TABLE)
_FEW_DAGS = 100


class Place(NamedTuple):
    """A decision's place in the order of a search."""

    at: datetime
    partition: int
    sequence: int


@dataclass(frozen=True)
class DecisionFilter:
    """The range of times includes `since` and not `until`."""

    actor: str | None = None
    types: Sequence[str] = ()
    dag_id: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    reach: Reach = EVERYTHING

    def keys(self, dags: Sequence[str]) -> tuple[str, list[str]]:
        """The index to read, and its key for each type in each of these Dags, or else in the filter's own."""
        kinds = list(dict.fromkeys(self.types or TYPES))
        if not dags and self.dag_id is None:
            return ("type", kinds) if self.actor is None else ("actor", [f"{kind}/{self.actor}" for kind in kinds])
        keys = [f"{kind}/{dag}" for kind in kinds for dag in (dags if self.dag_id is None else [self.dag_id])]
        if self.actor is None:
            return "dag", keys
        return "dag_actor", [f"{key}/{self.actor[:ACTOR_PREFIX]}" for key in keys]


async def search_decisions(
    connection: AsyncConnection, wanted: DecisionFilter, before: Place | None, limit: int
) -> tuple[list[Decision], Place | None]:
    """A page, and the place at which to go on if there is more."""
    dags: Sequence[str] = ()
    if wanted.dag_id is not None and not wanted.reach.has_dag(wanted.dag_id):
        return [], None
    # Among all Dags' decisions, those of a small team can lie far apart.
    if wanted.dag_id is None and wanted.reach.dags and connection.dialect.name == "postgresql":
        if not (dags := await _dags_within(connection, wanted.reach)):
            return [], None
        dags = dags if len(dags) <= _FEW_DAGS else ()
    rows, more = await first_rows(connection, search_query(wanted, before, limit + 1, dags), limit)
    last = Place(*(rows[-1][name] for name in DECISION_ORDER)) if more else None
    return [Decision.from_json(row["decision"]) for row in rows], last


def search_query(wanted: DecisionFilter, before: Place | None, limit: int, dags: Sequence[str] = ()) -> Select[Any]:
    """With `dags`, only PostgreSQL runs it."""
    order = list(_TABLE.c[DECISION_ORDER])
    bounds = [] if wanted.since is None else [_TABLE.c.at >= wanted.since]
    # Only the tighter of the two upper bounds, since a scan might begin at the other.
    if before is not None and (wanted.until is None or before.at < wanted.until):
        bounds.append(tuple_(*order) < tuple_(*(literal(it, by.type) for it, by in zip(before, order, strict=True))))
    elif wanted.until is not None:
        bounds.append(_TABLE.c.at < wanted.until)
    bounds.append(within(wanted.reach, _TABLE))
    index, keys = wanted.keys(dags)
    if index == "dag_actor" and len(wanted.actor or "") >= ACTOR_PREFIX:
        bounds.append(_TABLE.c.actor == wanted.actor)
    latest = select(_TABLE.c.task_key, *order).where(*bounds).order_by(*(it.desc() for it in order)).limit(limit)
    # A scan names the key of one index and no column of another, so that the planner has no worse one to choose.
    if dags:
        each = func.unnest(literal(keys, ARRAY(Text))).table_valued("key").render_derived()
        scan = latest.where(_KEYS[index] == each.c.key).lateral()
        merged = select(scan).select_from(each.join(scan, true())).subquery()
    else:
        merged = union_all(*(select(latest.where(_KEYS[index] == key).subquery()) for key in keys)).subquery()
    page = select(merged).order_by(*(it.desc() for it in merged.c[DECISION_ORDER])).limit(limit).subquery()
    # Fetched last, since a decision can be large and most of those scanned are not on the page.
    stored = select(_TABLE.c.decision).where(_TABLE.c.task_key == page.c.task_key, _TABLE.c.sequence == page.c.sequence)
    found = select(*page.c[DECISION_ORDER], stored.scalar_subquery().label("decision"))
    return found.order_by(*(it.desc() for it in page.c[DECISION_ORDER]))


async def _dags_within(connection: AsyncConnection, reach: Reach) -> Sequence[str]:
    """Hops through the primary key. A Dag's keys begin with its id and a slash, after which comes the zero."""
    first = select(_TABLE.c.dag_id).order_by(_TABLE.c.task_key).limit(1)
    dags = select(first.scalar_subquery().label("dag_id")).cte(recursive=True)
    following = first.where(_TABLE.c.task_key >= dags.c.dag_id + "0").scalar_subquery()
    dags = dags.union_all(select(following).where(dags.c.dag_id.is_not(None)))
    reached = select(dags).where(dags.c.dag_id.is_not(None), within(Reach(reach.dags), dags))
    return (await connection.scalars(reached.limit(_FEW_DAGS + 1))).all()
