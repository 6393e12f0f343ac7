"""POST /v1/stops, where a worker waits to hear which of its attempts should heartbeat at once."""

import asyncio
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from attemptlog.api.shared.auth import LimitedReader
from attemptlog.api.shared.bodies import documented_body, read_model
from attemptlog.api.shared.context import ApiContext, Context
from attemptlog.api.shared.polls import LONGEST_WAIT, wait_while_asked
from attemptlog.api.v1.stop_news import Stop, StopNews
from attemptlog_events.fields import Count, Model, Name, Seconds
from attemptlog_events.reach import Reach

# A caller that has only just checked is not sent back at once, or a lasting fault would make its polls a busy loop.
_JUST_CHECKED_SECONDS = 1


class Held(Model):
    attempt_id: UUID
    dispatch: Count


class Question(Model):
    attempts: list[Held] = Field(default_factory=list)
    executor: Name | None = Field(default=None, description="Also tell of what it claims during the wait")
    unchecked_for: Seconds = Field(default=0, description="Seconds since the oldest of their last heartbeats was sent")
    wait: Annotated[float, Field(ge=0, le=LONGEST_WAIT, description="Seconds to wait if there is no news")] = 0


class Stops(BaseModel):
    attempts: list[Held]
    incomplete: Annotated[bool, Field(description="This replica may have missed a stop, so heartbeat for all")]


_SCHEMA = Question.model_json_schema()
_SCHEMA["properties"]["attempts"]["items"] = _SCHEMA.pop("$defs")["Held"]

router = APIRouter()


@router.post("/v1/stops", **documented_body(_SCHEMA))
async def wait_for_stops(request: Request, context: Context, caller: LimitedReader) -> Stops:
    """Those of the attempts whose next heartbeat will be refused. It is a hint: only that refusal is a verdict."""
    asked = await read_model(request, Question)
    news: StopNews = request.app.state.stop_news
    found: list[Held] = []
    with news.about([(it.attempt_id, it.dispatch) for it in asked.attempts], asked.executor) as stops:
        is_urgent = asked.unchecked_for > max(news.complete_for(), _JUST_CHECKED_SECONDS)
        began = asyncio.get_running_loop().time()
        deadline = began if is_urgent else began + asked.wait
        while not found and (heard := await _next_stops(request, stops, deadline)):
            found = await _within(context, caller.reach, heard)
    waited = asyncio.get_running_loop().time() - began
    return Stops(attempts=found, incomplete=bool(asked.attempts) and asked.unchecked_for + waited > news.complete_for())


async def _next_stops(request: Request, stops: asyncio.Queue[Stop], deadline: float) -> list[Stop]:
    """Empty at the deadline, or once the caller has gone."""

    async def until_there_is_one() -> None:
        stops.put_nowait(await stops.get())

    if stops.empty() and (patience := deadline - asyncio.get_running_loop().time()) > 0:
        await wait_while_asked(request, until_there_is_one(), patience)
    return [stops.get_nowait() for _ in range(stops.qsize())]


async def _within(context: ApiContext, reach: Reach, stops: list[Stop]) -> list[Held]:
    tasks = {Held(attempt_id=stop.dispatch[0], dispatch=stop.dispatch[1]): stop.task for stop in stops}
    return [held for held, task in tasks.items() if await context.reaches(reach, task)]
