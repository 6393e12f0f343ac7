"""GET /v1/claimable, where workers wait for work."""

import asyncio
from dataclasses import replace
from typing import Annotated, Any
from uuid import UUID

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field

from attemptlog.api.shared.auth import LimitedWorker
from attemptlog.api.shared.context import Context
from attemptlog.api.shared.parameters import Limit
from attemptlog.api.v1.offers.board import Board, Wish
from attemptlog.api.v1.offers.run_filter import RunFilter, run_in
from attemptlog.api.v1.offers.search import within_bytes
from attemptlog.base.aio import task_group
from attemptlog_events.fields import Name, Text
from attemptlog_events.policy import DEFAULT_QUEUE
from attemptlog_events.task import Task
from attemptlog_projections.claims import Waiting

# Less than the time that a stopping server gives to the requests in flight.
_LONGEST_WAIT = 4
# A flood of other workers' tasks must not make a poll a busy loop.
_LEAST_PAUSE = 0.02
_LONGEST_PAUSE = 0.5

router = APIRouter(prefix="/v1")


class Offer(BaseModel):
    task: Task
    attempt_id: UUID
    dispatch: int
    run: dict[str, Any]
    queue: str
    priority: int
    partition: int


class Offers(BaseModel):
    attempts: list[Offer]


def _many(description: str, most: int = 200) -> Any:
    return Query(max_length=most, description=description, default_factory=list)


async def _wish(
    caller: LimitedWorker,
    queue: Annotated[list[Name], _many(f"Default: those that the token is limited to, or `{DEFAULT_QUEUE}`", 64)],
    allow: Annotated[list[Text], _many("Runs whose command this admits, as for `worker --allow`")],
    has: Annotated[list[Name], _many("Runs that have this key. With neither `allow` nor `has`, every run")],
    only: Annotated[list[Text], _many("KEY or KEY=GLOB. If given, a run may have no other key")],
    skip: Annotated[list[UUID], _many("Attempts not to offer", 100)],
    skip_partition: Annotated[list[Annotated[int, Field(ge=0, lt=2**15)]], _many("Partitions not to offer from", 1024)],
    limit: Limit = 10,
) -> Wish:
    runs = RunFilter(tuple(allow), tuple(has), tuple(only), first_release=bool(allow) and not (queue or has or only))
    reach = caller.reach
    for name in queue:
        if not reach.has_queue(name):
            raise HTTPException(403, f"the token is limited to {reach}, which leaves out the queue {name!r}")
    queues = set(queue or reach.queues or [DEFAULT_QUEUE])
    return Wish(queues, runs, limit, frozenset(skip), frozenset(skip_partition), reach)


@router.get("/claimable", response_model=Offers, responses={400: {"description": "A bad pattern"}})
async def list_claimable(
    request: Request,
    context: Context,
    wish: Annotated[Wish, Depends(_wish)],
    wait: Annotated[float, Query(ge=0, le=_LONGEST_WAIT, description="Seconds to wait if there is none")] = 0,
) -> Response:
    """Scheduled attempts that match, by priority and then oldest first. An accepted `queue` claims one."""
    if not hasattr(state := request.app.state, "board"):
        state.board = Board(context)
    if not wait:
        await context.freshen(None)
    found = await _wait_for_offers(request, state.board, wish, wait)
    if wish.runs.first_release and len(found) < wish.limit:
        # Such a worker drops what it cannot read and polls again at once, so that comes last, and after the wait.
        taken = {it.attempt_id for it in found}
        any_run = wish._replace(runs=replace(wish.runs, first_release=False))
        others = [it for it in await state.board.offers(any_run) if it.attempt_id not in taken]
        found = sorted(within_bytes((found + others)[: wish.limit]))
    return Response(msgspec.json.encode({"attempts": list(map(_offer, found))}), media_type="application/json")


async def _wait_for_offers(request: Request, board: Board, wish: Wish, wait: float) -> list[Waiting]:
    deadline, pause = asyncio.get_running_loop().time() + wait, _LEAST_PAUSE
    while True:
        news = board.journal.news
        awaited = board.awaits_the_tables()
        if found := await board.offers(wish):
            return found
        # While the tables lag, no news will say that they have caught up.
        patience = pause - _LEAST_PAUSE if awaited or board.awaits_the_tables() else None
        try:
            async with asyncio.timeout_at(deadline):
                await asyncio.sleep(_LEAST_PAUSE)
                if not await _is_still_asking(request, news, patience):
                    return []
        except TimeoutError:
            return []
        pause = _LEAST_PAUSE if news.is_set() else min(2 * pause, _LONGEST_PAUSE)


async def _is_still_asking(request: Request, news: asyncio.Event, patience: float | None) -> bool:
    """Waits for news. A poll that nobody awaits any more would hold up the server's stop."""

    async def until_hung_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        hung_up.set()

    hung_up = asyncio.Event()
    async with task_group() as group:
        waits = [group.create_task(until_hung_up()), group.create_task(news.wait())]
        await asyncio.wait(waits, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        for each in waits:
            each.cancel()
    return not hung_up.is_set()


def _offer(waiting: Waiting) -> dict[str, Any]:
    """The `run` stays as it is stored, because decoding can make it thirty times as large."""
    fields = {name: getattr(waiting, name) for name in ("task", "attempt_id", "dispatch", "queue", "partition")}
    return fields | {"run": run_in(waiting.policy), "priority": -waiting.turn.minus_priority}
