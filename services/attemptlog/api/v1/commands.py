"""POST /v1/commands."""

import codecs
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic_core import from_json, to_json

from attemptlog.api.shared.auth import LimitedWorker
from attemptlog.api.shared.bodies import read_body
from attemptlog.api.shared.context import ApiContext, Context
from attemptlog.api.shared.spool import Spool
from attemptlog.api.v1.command_rights import require_tasks, require_type
from attemptlog.api.v1.offers.board import board_of
from attemptlog.base.tokens import Principal
from attemptlog.log.interface import Message
from attemptlog_events import limits
from attemptlog_events.commands import Command
from attemptlog_events.decoding import InvalidCommand, decode_command
from attemptlog_events.reach import Reach
from attemptlog_events.records import Decision
from attemptlog_events.task import Task


def _one_or_many(*names: str) -> dict[str, Any]:
    kinds = [{"$ref": f"#/components/schemas/{name}"} for name in names]
    many = {
        "type": "array",
        "items": kinds[0] if len(kinds) == 1 else {"anyOf": kinds},
        "maxItems": limits.BATCH_RECORDS,
    }
    return {"application/json": {"schema": {"anyOf": [*kinds, many]}}}


_HAND_OVER = "Schedule at once the replacement of a cleared attempt with a `run`, whose stop these commands acknowledge"

router = APIRouter()


@router.post(
    "/v1/commands",
    openapi_extra={"requestBody": {"required": True, "content": _one_or_many("Command")}},
    response_class=Response,
    responses={
        200: {"description": "Decided, rejections included", "content": _one_or_many("Decision", "LockDecision")},
        400: {"description": "The body is not a JSON object or a list of them"},
        404: {"description": "A command names no task, and no task has its `attempt_id`"},
        413: {"description": "The body, the list or a command is over its limit"},
    },
)
async def send_commands(
    request: Request,
    context: Context,
    caller: LimitedWorker,
    hand_over: Annotated[bool, Query(description=_HAND_OVER)] = False,
) -> Response:
    """Decides one command or a list. `actor` becomes the token's subject. With `attempt_id`, `task` may be left out."""
    messages, is_list = await _read_commands(request, context, caller)
    # The answer to a `start` holds its deferral, so a short list can have a very long answer.
    spool = Spool()
    handovers = board_of(request, context).handovers if hand_over else None

    def keep(decision: Decision) -> range:
        if handovers is not None:
            handovers.follow(decision)
        return spool.add(decision.to_json())

    places = await context.gateway.decide_keeping(messages, keep)
    return spool.response(places) if is_list else spool.response(places, b"", b"")


async def _read_commands(request: Request, context: ApiContext, caller: Principal) -> tuple[list[Message], bool]:
    document = _parse(await read_body(request))
    documents = document if isinstance(document, list) else [document]
    if len(documents) > limits.BATCH_RECORDS:
        raise HTTPException(413, f"a list holds at most {limits.BATCH_RECORDS} commands")
    if not all(isinstance(item, dict) for item in documents):
        raise HTTPException(400, "the body must be a JSON object or a list of them")
    read = [_message(await _with_task(context, item, caller.reach), caller) for item in documents]
    if caller.reach.is_limited:
        await require_tasks(context, caller.reach, dict.fromkeys(task for _, task in read if task))
    return [message for message, _ in read], isinstance(document, list)


def _parse(body: bytes) -> Any:
    try:
        return from_json(body.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False)
    except ValueError as error:
        raise HTTPException(400, f"the body is not JSON: {error}") from None


async def _with_task(context: ApiContext, document: dict[str, Any], reach: Reach) -> dict[str, Any]:
    if document.get("task") is not None or not isinstance(document.get("attempt_id"), str):
        return document
    try:
        attempt_id = UUID(document["attempt_id"])
    except ValueError:
        return document
    if (found := await context.find_attempt(attempt_id, reach)) is None:
        raise HTTPException(404, f"attempt_id: no task has the attempt {attempt_id}; nothing was sent")
    return document | {"task": found[0]}


def _message(document: dict[str, Any], caller: Principal) -> tuple[Message, Task | None]:
    """A malformed command goes to the writer too: only the writer decides, and the stream keeps what was tried."""
    try:
        value = to_json(document | {"actor": caller.subject})
    except ValueError:
        raise HTTPException(400, f"a command is nested more than {limits.PAYLOAD_DEPTH} deep") from None
    if len(value) > limits.COMMAND_BYTES:
        raise HTTPException(413, f"a command is over the limit of {limits.COMMAND_BYTES} bytes")
    try:
        read: Command | InvalidCommand = decode_command(value)
    except InvalidCommand as error:
        read = error
    require_type(caller, read)
    if isinstance(read, InvalidCommand):
        return Message(value, None if read.task is None else read.task.key.encode()), read.task
    return Message(value, read.key_on_log.encode()), read.task
