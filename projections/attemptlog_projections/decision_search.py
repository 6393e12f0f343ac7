"""Searching the decisions of all tasks, newest first.

Each mix of actor and Dag has an index whose key also holds the type, so a page merges one short scan for each type.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Final, NamedTuple

from sqlalchemy import ColumnElement, Select, literal, select, tuple_, union_all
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

    def of_type(self, kind: str) -> list[ColumnElement[bool]]:
        """Names the key of one index and no column of another, so that the planner has no worse one to choose."""
        if self.actor is None:
            return [_KEYS["type"] == kind if self.dag_id is None else _KEYS["dag"] == f"{kind}/{self.dag_id}"]
        if self.dag_id is None:
            return [_KEYS["actor"] == f"{kind}/{self.actor}"]
        in_dag = _KEYS["dag_actor"] == f"{kind}/{self.dag_id}/{self.actor[:ACTOR_PREFIX]}"
        return [in_dag] if len(self.actor) < ACTOR_PREFIX else [in_dag, _TABLE.c.actor == self.actor]


async def search_decisions(
    connection: AsyncConnection, wanted: DecisionFilter, before: Place | None, limit: int
) -> tuple[list[Decision], Place | None]:
    """A page, and the place at which to go on if there is more."""
    rows, more = await first_rows(connection, search_query(wanted, before, limit + 1), limit)
    last = Place(*(rows[-1][name] for name in DECISION_ORDER)) if more else None
    return [Decision.from_json(row["decision"]) for row in rows], last


def search_query(wanted: DecisionFilter, before: Place | None, limit: int) -> Select[Any]:
    order = list(_TABLE.c[DECISION_ORDER])
    bounds = [] if wanted.since is None else [_TABLE.c.at >= wanted.since]
    # Only the tighter of the two upper bounds, since a scan might begin at the other.
    if before is not None and (wanted.until is None or before.at < wanted.until):
        bounds.append(tuple_(*order) < tuple_(*(literal(it, by.type) for it, by in zip(before, order, strict=True))))
    elif wanted.until is not None:
        bounds.append(_TABLE.c.at < wanted.until)
    bounds.append(within(wanted.reach, _TABLE))
    latest = select(_TABLE.c.task_key, *order).where(*bounds).order_by(*(it.desc() for it in order)).limit(limit)
    scans = [select(latest.where(*wanted.of_type(kind)).subquery()) for kind in dict.fromkeys(wanted.types or TYPES)]
    merged = union_all(*scans).subquery()
    page = select(merged).order_by(*(it.desc() for it in merged.c[DECISION_ORDER])).limit(limit).subquery()
    # Fetched last, since a decision can be large and most of those scanned are not on the page.
    stored = select(_TABLE.c.decision).where(_TABLE.c.task_key == page.c.task_key, _TABLE.c.sequence == page.c.sequence)
    found = select(*page.c[DECISION_ORDER], stored.scalar_subquery().label("decision"))
    return found.order_by(*(it.desc() for it in page.c[DECISION_ORDER]))
