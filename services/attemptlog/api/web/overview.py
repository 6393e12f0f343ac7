"""The routes behind signing in and the overview."""

from datetime import timedelta

from fastapi import APIRouter, Request

from attemptlog.api.shared.auth import LimitedReader
from attemptlog.api.shared.context import Context
from attemptlog.api.web.answers import Answer
from attemptlog.api.web.throughput import STEP_SECONDS
from attemptlog.base import clock
from attemptlog.tables.database import reading
from attemptlog_projections import attention
from attemptlog_projections.attention import Concern
from attemptlog_projections.team_counts import count_within

_LONG_RESTART = timedelta(minutes=1)
_RECENT = timedelta(days=1)
# One more than the page shows, so that it can say that there are more.
_CONCERNS = 51

router = APIRouter()


class Session(Answer):
    subject: str
    scope: str
    limited_to: str | None


class Overview(Answer):
    counts: dict[str, int]
    # The states whose count is only a lower bound.
    uncounted: list[str]
    # Those of the whole stream, so a limited token gets none.
    rates: list[float | None]
    rate_seconds: int = STEP_SECONDS
    long_restarts: list[Concern]
    retry_loops: list[Concern]
    presumed_stops: list[Concern]


@router.get("/session")
async def session(caller: LimitedReader) -> Session:
    limited_to = str(caller.reach) if caller.reach.is_limited else None
    return Session(subject=caller.subject, scope=caller.scope, limited_to=limited_to)


@router.get("/overview")
async def overview(request: Request, context: Context, caller: LimitedReader) -> Overview:
    now, reach = clock.now(), caller.reach
    async with reading(context.engine) as connection:
        counts = await count_within(connection, reach)
        return Overview(
            counts=counts.by_state,
            uncounted=counts.uncounted,
            rates=[] if reach.is_limited else request.app.state.throughput.rates(),
            long_restarts=await attention.long_restarts(connection, now - _LONG_RESTART, _CONCERNS, reach),
            retry_loops=await attention.retry_loops(connection, _CONCERNS, reach),
            presumed_stops=await attention.presumed_stops(connection, now - _RECENT, _CONCERNS, reach),
        )
