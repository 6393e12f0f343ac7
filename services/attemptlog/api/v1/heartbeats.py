"""POST /v1/heartbeats, by which a worker reports for many attempts together."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated

import msgspec
from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from attemptlog.api.shared.auth import LimitedWorker
from attemptlog.api.shared.bodies import documented_body, read_model
from attemptlog.api.shared.context import ApiContext, Context
from attemptlog.base.aio import task_group
from attemptlog.base.errors import NotAllowed, Unavailable
from attemptlog.base.tokens import AttemptGrant
from attemptlog.log.interface import Message
from attemptlog_events import limits
from attemptlog_events.fields import Count, Model, Name

# A silent partition keeps the others' answers waiting for no longer than this.
_PATIENCE_SECONDS = 2
# Only the Execution API renews a token, in the last fifth of its life.
_RENEWAL_SHARE = 0.2


class Beat(Model):
    token: Annotated[str, Field(description="The attempt's own")]
    hostname: Name
    pid: Count


class Beats(Model):
    heartbeats: Annotated[list[Beat], Field(max_length=limits.BATCH_RECORDS)]


class Acceptances(BaseModel):
    accepted: list[bool]


_SCHEMA = Beats.model_json_schema()
_SCHEMA["properties"]["heartbeats"]["items"] = _SCHEMA.pop("$defs")["Beat"]

router = APIRouter()


@router.post("/v1/heartbeats", **documented_body(_SCHEMA))
async def send_heartbeats(request: Request, context: Context, caller: LimitedWorker) -> Acceptances:
    """Which of them were accepted within 2 s. Send each of the others to the Execution API, for its verdict."""
    beats = (await read_model(request, Beats)).heartbeats
    accepted = [False] * len(beats)

    async def decide(place: int, message: Message) -> None:
        with suppress(Unavailable):
            accepted[place] = (await context.gateway.decide_all([message]))[0].accepted

    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS), task_group() as group:
            for place, beat in enumerate(beats):
                if message := _message(context, beat):
                    group.create_task(decide(place, message))
    return Acceptances(accepted=accepted)


def _message(context: ApiContext, beat: Beat) -> Message | None:
    """The attempt's token alone gives the right, as in the Execution API. None if the token needs attention there."""
    try:
        grant = context.tokens.verify(beat.token)
    except NotAllowed:
        return None
    if not isinstance(grant, AttemptGrant) or grant.scope != "execution" or grant.task is None:
        return None
    if grant.expires - time.time() <= (grant.expires - grant.issued) * _RENEWAL_SHARE:
        return None
    command = {"type": "heartbeat", "hostname": beat.hostname, "pid": beat.pid, "task": grant.task}
    command |= {"attempt_id": grant.attempt_id, "dispatch": grant.dispatch, "actor": grant.actor}
    given = {name: value for name, value in command.items() if value is not None}
    return Message(msgspec.json.encode(given), grant.task.key.encode())
