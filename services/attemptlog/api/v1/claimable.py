"""GET /v1/claimable, where workers wait for work."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any
from uuid import UUID

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field

from attemptlog.api.shared.auth import LimitedWorker
from attemptlog.api.shared.context import Context
from attemptlog.api.shared.parameters import Limit
from attemptlog.api.shared.polls import LONGEST_WAIT
from attemptlog.api.v1.attempt_tokens import LONGEST_LIFETIME
from attemptlog.api.v1.offers.board import Wish, board_of
from attemptlog.api.v1.offers.run_filter import RunFilter, run_in
from attemptlog.api.v1.offers.search import within_bytes
from attemptlog.api.v1.offers.waiting import long_poll
from attemptlog_events.fields import Name, Text
from attemptlog_events.policy import DEFAULT_QUEUE
from attemptlog_events.task import Task
from attemptlog_projections.claims import Waiting

router = APIRouter(prefix="/v1")


class Offer(BaseModel):
    task: Task
    attempt_id: UUID
    dispatch: int
    run: dict[str, Any]
    queue: str
    priority: int
    partition: int
    token: str | None = Field(None, description="For the dispatch that a claim would make, if `tokens` asks for it")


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
    caller: LimitedWorker,
    wish: Annotated[Wish, Depends(_wish)],
    wait: Annotated[float, Query(ge=0, le=LONGEST_WAIT, description="Seconds to wait if there is none")] = 0,
    tokens: Annotated[int | None, Query(ge=1, le=LONGEST_LIFETIME, description="Seconds that tokens last")] = None,
) -> Response:
    """Scheduled attempts that match, by priority and then oldest first. An accepted `queue` claims one."""
    board = board_of(request, context)
    if not wait:
        await context.freshen(None)
    look = partial(board.offers, wish)
    found = await long_poll(request, wait, look, lambda: board.journal.news, board.awaits_the_tables) or []
    if wish.runs.first_release and len(found) < wish.limit:
        # Such a worker drops what it cannot read and polls again at once, so that comes last, and after the wait.
        taken = {it.attempt_id for it in found}
        any_run = wish._replace(runs=replace(wish.runs, first_release=False))
        others = [it for it in await board.offers(any_run) if it.attempt_id not in taken]
        found = sorted(within_bytes((found + others)[: wish.limit]))
    offers = list(map(_offer, found))
    if tokens is not None:
        mint = partial(context.tokens.mint_for_attempt, lifetime=tokens, using=caller)
        for offer, it in zip(offers, found, strict=True):
            offer["token"] = mint(it.attempt_id, it.task, it.dispatch + 1)
    return Response(msgspec.json.encode({"attempts": offers}), media_type="application/json")


def _offer(waiting: Waiting) -> dict[str, Any]:
    """The `run` stays as it is stored, because decoding can make it thirty times as large."""
    fields = {name: getattr(waiting, name) for name in ("task", "attempt_id", "dispatch", "queue", "partition")}
    return fields | {"run": run_in(waiting.policy), "priority": -waiting.turn.minus_priority}
