"""The route that searches the decisions of all tasks."""

import re
from datetime import timedelta
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel

from attemptlog.api.shared.auth import LimitedReader
from attemptlog.api.shared.context import Context
from attemptlog.api.shared.parameters import Fresh, Limit, refuse_unknown_parameters
from attemptlog.base.errors import BadInput
from attemptlog.explain import explain
from attemptlog.tables.database import reading
from attemptlog_events.deeds import deed_of
from attemptlog_events.fields import Name, Segment, Time
from attemptlog_events.records import Decision
from attemptlog_events.times import EPOCH
from attemptlog_projections.decision_search import TYPES, DecisionFilter, Place, search_decisions

_CURSOR = re.compile(r"(-?\d{1,17})_(\d{1,4})_(\d{1,18})", re.ASCII)
_MICROSECOND = timedelta(microseconds=1)

router = APIRouter(prefix="/v1")


class FoundDecisions(BaseModel):
    decisions: list[dict[str, Any]]
    next_cursor: str | None


@router.get(
    "/decisions/search",
    dependencies=[Depends(refuse_unknown_parameters)],
    responses={400: {"description": "A bad cursor, type or range of times"}},
)
async def search(
    context: Context,
    caller: LimitedReader,
    actor: Name | None = None,
    types: Annotated[list[Name] | None, Query(alias="type", description="A command's type. May be repeated.")] = None,
    dag_id: Segment | None = None,
    since: Annotated[Time | None, Query(description="From this log time on.")] = None,
    until: Annotated[Time | None, Query(description="Before this log time.")] = None,
    cursor: str | None = None,
    limit: Limit = 100,
    fresh: Fresh = None,
) -> FoundDecisions:
    """The decisions of all tasks, newest first, each with an `explanation` and a `deed`.

    The deed has the `type` and `actor` that are searched: for a clear or mark made in Airflow, that and its user.
    """
    if unknown := [kind for kind in types or () if kind not in TYPES]:
        raise BadInput(f"type: {unknown[0]!r} is not one of {', '.join(TYPES)}")
    if since and until and since >= until:
        raise BadInput("since must be before until")
    wanted = DecisionFilter(actor, types or (), dag_id, since, until, caller.reach)
    before = _place_in(cursor) if cursor else None
    await context.freshen(fresh)
    async with reading(context.engine) as connection:
        found, last = await search_decisions(connection, wanted, before, limit)
    return FoundDecisions(decisions=list(map(_described, found)), next_cursor=_cursor_at(last) if last else None)


def _described(decision: Decision) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.json.decode(decision.to_json())
    return fields | {"explanation": explain(decision), "deed": deed_of(decision)._asdict()}


def _cursor_at(place: Place) -> str:
    return f"{(place.at - EPOCH) // _MICROSECOND}_{place.partition}_{place.sequence}"


def _place_in(cursor: str) -> Place:
    if (match := _CURSOR.fullmatch(cursor)) is None or int(match[1]) < -(10**16):
        raise BadInput("cursor: not one that this route gave out")
    return Place(EPOCH + int(match[1]) * _MICROSECOND, int(match[2]), int(match[3]))
