"""What a search text means. Every meaning is one range of an index, so no search reads the whole table."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

from sqlalchemy import ColumnElement, FromClause, func, literal, select
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_events.reach import EVERYTHING, Reach
from attemptlog_projections.queries import find_attempt
from attemptlog_projections.reach import within
from attemptlog_projections.tables import BY_TASK_ID, TABLES, TASK_COLUMNS

Field = Literal["dag_id", "task_id", "run_id", "attempt_id"]
_LIVE = TABLES.live
_SURROGATES = range(0xD800, 0xE000)


@dataclass(frozen=True)
class Match:
    """The tasks whose ids equal `exact` and whose `field` starts with `prefix`."""

    field: Field
    prefix: str
    exact: Mapping[str, str | int] = dataclasses.field(default_factory=dict)
    # For a run id alone: the DAGs that have such a run. They lead into the primary key, which saves an index.
    dags: Sequence[str] = ()
    reach: Reach = EVERYTHING

    def conditions(self, rows: FromClause = _LIVE) -> list[ColumnElement[bool]]:
        conditions = [rows.c[name] == value for name, value in self.exact.items()]
        if self.dags:
            conditions.append(rows.c.dag_id.in_(self.dags))
        if self.prefix and self.field != "attempt_id":
            conditions += _starts_with(rows.c[self.field], self.prefix)
        return [*conditions, within(self.reach, rows)]

    @property
    def order(self) -> list[str]:
        """The order in which its index holds the matches."""
        by_task_id = "task_id" in (self.field, *self.exact) and "run_id" not in self.exact
        return [name for name in (BY_TASK_ID if by_task_id else TASK_COLUMNS) if name not in self.exact] or ["dag_id"]


async def interpret(connection: AsyncConnection, text: str, reach: Reach = EVERYTHING) -> list[Match]:
    """The meanings of a text that match any task, the likeliest first."""
    meanings = [dataclasses.replace(it, reach=reach) for it in (*await _as_attempt(connection, text), *_as_names(text))]
    found = [match for match in meanings if await count_matches(connection, match, 1)]
    if all(match.field != "run_id" for match in found) and (dags := await _dags_with_run(connection, text, reach)):
        found.append(Match("run_id", text, dags=dags, reach=reach))
    return found


async def count_matches(connection: AsyncConnection, match: Match, most: int) -> int:
    matches = select(literal(1)).where(*match.conditions()).order_by(*_LIVE.c[tuple(match.order)]).limit(most)
    return await connection.scalar(select(func.count()).select_from(matches.subquery())) or 0


def _as_names(text: str) -> list[Match]:
    dag_id, slash, rest = text.partition("/")
    if not slash:
        return [Match("dag_id", text), Match("task_id", text)]
    run_id, slash, task_id = rest.rpartition("/")
    # A run id may hold a slash, so what follows the Dag may be all run id.
    as_run = Match("run_id", rest, {"dag_id": dag_id})
    if not slash:
        return [as_run]
    if run_id == "*":
        return [Match("run_id", "", {"dag_id": dag_id, "task_id": task_id})]
    return [Match("task_id", task_id, {"dag_id": dag_id, "run_id": run_id}), as_run]


async def _as_attempt(connection: AsyncConnection, text: str) -> list[Match]:
    try:
        attempt_id = UUID(text)
    except ValueError:
        return []
    if (found := await find_attempt(connection, attempt_id)) is None:
        return []
    return [Match("attempt_id", str(attempt_id), {name: getattr(found[0], name) for name in TASK_COLUMNS})]


async def _dags_with_run(connection: AsyncConnection, prefix: str, reach: Reach) -> list[str]:
    """Hops from each Dag to the next in the primary key, and looks into each once."""
    dags = select(func.min(_LIVE.c.dag_id).label("dag_id")).cte("dags", recursive=True)
    following = select(func.min(_LIVE.c.dag_id)).where(_LIVE.c.dag_id > dags.c.dag_id).scalar_subquery()
    dags = dags.union_all(select(following).where(dags.c.dag_id.is_not(None)))
    run = select(func.min(_LIVE.c.run_id)).where(_LIVE.c.dag_id == dags.c.dag_id, *_starts_with(_LIVE.c.run_id, prefix))
    run = run.where(within(reach))
    return list(await connection.scalars(select(dags.c.dag_id).where(run.scalar_subquery().is_not(None))))


def _starts_with(column: ColumnElement[Any], prefix: str) -> list[ColumnElement[bool]]:
    """As a range, which needs no escaping and uses the index on both databases."""
    stem = prefix.rstrip(chr(sys.maxunicode))
    if not stem:
        return [column >= prefix]
    following = ord(stem[-1]) + 1
    return [column >= prefix, column < stem[:-1] + chr(_SURROGATES.stop if following in _SURROGATES else following)]
