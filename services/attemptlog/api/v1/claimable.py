"""GET /v1/claimable, where workers wait for work."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any
from uuid import UUID

import msgspec
from fastapi import APIRouter, Query, Request
from pydantic import BaseModel

from attemptlog.api.shared.auth import Worker
from attemptlog.api.shared.context import ApiContext, Context
from attemptlog.api.shared.parameters import Limit
from attemptlog.client.admission import Allowed
from attemptlog.client.runs import Run, read_run
from attemptlog.tables.database import reading
from attemptlog_events.fields import Text
from attemptlog_events.records import Decision
from attemptlog_events.task import Task
from attemptlog_projections.claims import waiting_attempts

# Less than the time that a stopping server gives to the requests in flight.
_LONGEST_WAIT = 4
_PAGE = 200
_LEAST_PAUSE = 0.02

router = APIRouter(prefix="/v1")


class Offer(BaseModel):
    task: Task
    attempt_id: UUID
    dispatch: int
    run: dict[str, Any]


class Offers(BaseModel):
    attempts: list[Offer]


@router.get("/claimable", responses={400: {"description": "A bad pattern"}})
async def list_claimable(
    request: Request,
    context: Context,
    _: Worker,
    allow: Annotated[list[Text], Query(min_length=1, max_length=200, description="As for `worker --allow`")],
    limit: Limit = 10,
    wait: Annotated[float, Query(ge=0, le=_LONGEST_WAIT, description="Seconds to wait if there is none")] = 0,
) -> Offers:
    """Scheduled attempts whose `run` the patterns admit, oldest first. An accepted `queue` claims one."""
    allowed, scheduled = Allowed(allow), asyncio.Event()
    deadline = asyncio.get_running_loop().time() + wait

    def listen(decisions: Sequence[Decision]) -> None:
        if any(it.events and it.live is not None and it.live.state == "scheduled" for it in decisions):
            scheduled.set()

    context.gateway.listeners.append(listen)
    # A poll that nobody awaits any more would hold up the server's stop.
    hung_up = asyncio.create_task(_until_disconnected(request))
    hung_up.add_done_callback(lambda _: scheduled.set())
    try:
        while not hung_up.done():
            scheduled.clear()
            await context.freshen(None)
            if offers := await _admitted(context, allowed, limit):
                return Offers(attempts=offers)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    # A flood of other workers' tasks must not make this a busy loop.
                    await asyncio.sleep(_LEAST_PAUSE)
                    await scheduled.wait()
                    continue
            break
        return Offers(attempts=[])
    finally:
        hung_up.cancel()
        context.gateway.listeners.remove(listen)


async def _until_disconnected(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _admitted(context: ApiContext, allowed: Allowed, limit: int) -> list[Offer]:
    offers: list[Offer] = []
    last = None
    async with reading(context.engine) as connection:
        while True:
            page = await waiting_attempts(connection, allowed.fragments(), last, _PAGE)
            for last in page:
                given = msgspec.json.decode(last.policy)["run"]
                if (run := read_run(given)) is not None and allowed.admits(Run(run.argv, run.airflow)):
                    offers.append(Offer(task=last.task, attempt_id=last.attempt_id, dispatch=last.dispatch, run=given))
                    if len(offers) == limit:
                        return offers
            if len(page) < _PAGE:
                return offers
