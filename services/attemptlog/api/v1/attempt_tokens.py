"""POST /v1/attempt-tokens."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field

from attemptlog.api.shared.auth import LimitedWorker
from attemptlog.api.shared.bodies import documented_body, read_model
from attemptlog.api.shared.context import Context
from attemptlog.api.v1.command_rights import require_tasks
from attemptlog.base.tokens import ATTEMPT_LIFETIME
from attemptlog_events.fields import Count, Seconds
from attemptlog_events.task import Task

LONGEST_LIFETIME = 7 * 86400


class TokenRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    task: Task
    attempt_id: UUID
    dispatch: Count
    lifetime: Annotated[Seconds, Field(ge=1, description="Seconds. More than a week counts as a week.")] | None = None


class AttemptToken(BaseModel):
    token: str


_SCHEMA = TokenRequest.model_json_schema()
_SCHEMA["properties"]["task"] = _SCHEMA.pop("$defs")["Task"]

router = APIRouter()


@router.post("/v1/attempt-tokens", **documented_body(_SCHEMA))
async def mint_attempt_token(request: Request, context: Context, caller: LimitedWorker) -> AttemptToken:
    """A token for /execution/ that acts as one dispatch of one attempt, and as nothing else.

    Its commands have the caller as their actor. It has the caller's limits, and is revoked with the caller's token.
    """
    wanted = await read_model(request, TokenRequest)
    await require_tasks(context, caller.reach, [wanted.task])
    lifetime = min(wanted.lifetime or ATTEMPT_LIFETIME, LONGEST_LIFETIME)
    attempt = wanted.attempt_id, wanted.task, wanted.dispatch
    return AttemptToken(token=context.tokens.mint_for_attempt(*attempt, lifetime, using=caller))
