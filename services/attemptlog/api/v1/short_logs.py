"""POST /v1/short-logs, which takes the whole logs of several short jobs at once."""

import asyncio
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field

from attemptlog.api.shared.auth import LimitedWorker
from attemptlog.api.shared.bodies import documented_body, read_model
from attemptlog.api.shared.context import ApiContext, Context
from attemptlog.api.shared.log_store import UPLOADS, in_thread, waiting_to_be_stored
from attemptlog.api.v1.log_uploads import LATE_UPLOADS, delete_if_forgotten
from attemptlog.api.v1.offers.board import board_of
from attemptlog.base import clock
from attemptlog.base.errors import AttemptlogError
from attemptlog.log.gateway import message_for
from attemptlog.task_logs.store import SHORT_LOG_BYTES, LogStore, open_store
from attemptlog_events.commands import LogDigest
from attemptlog_events.fields import Count
from attemptlog_events.task import Task

# Handing a log to a thread costs as much as storing it in a folder, but an object store is slow to answer.
_LOGS_FOR_A_THREAD = 8


class ShortLog(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, val_json_bytes="base64")

    attempt_id: UUID
    dispatch: Count
    data: Annotated[bytes, Field(max_length=SHORT_LOG_BYTES, description="All that the dispatch wrote, in base64")]


class ShortLogs(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    logs: Annotated[list[ShortLog], Field(max_length=64)]


class Stored(BaseModel):
    stored: list[bool] = Field(description="For each log, whether it is stored and its digest is in the stream")


_SCHEMA = ShortLogs.model_json_schema()
_SCHEMA["properties"]["logs"]["items"] = _SCHEMA.pop("$defs")["ShortLog"]

router = APIRouter()


@router.post("/v1/short-logs", **documented_body(_SCHEMA))
async def store_short_logs(request: Request, context: Context, caller: LimitedWorker) -> Stored:
    """Stores whole logs of dispatches that were claimed in the last ten minutes. Sending one again is safe.

    Send a log that was not stored to `PUT /v1/logs/...`, which takes it or says why not.
    """
    logs = (await read_model(request, ShortLogs)).logs
    claims, since, tasks = board_of(request, context).claims, clock.now() - LATE_UPLOADS, {}
    for log in logs:
        if (task := claims.task_of(log.attempt_id, log.dispatch, since)) and await context.reaches(caller.reach, task):
            tasks[log] = task
    recorded: set[ShortLog] = set()
    try:
        recorded = await _record_digests(context, await _store(context, list(tasks)), tasks, caller.subject)
    finally:
        # An accepted digest shows that the task was not forgotten before its log was written.
        for log in tasks.keys() - recorded:
            await delete_if_forgotten(context, log.attempt_id)
    return Stored(stored=[log in recorded for log in logs])


async def _store(context: ApiContext, logs: Sequence[ShortLog]) -> list[ShortLog]:
    store, starts = open_store(context.settings), range(0, len(logs), _LOGS_FOR_A_THREAD)
    writes = [partial(_write, store, logs[start : start + _LOGS_FOR_A_THREAD]) for start in starts]
    with waiting_to_be_stored(sum(len(log.data) for log in logs)):
        return [log for some in await asyncio.gather(*(in_thread(UPLOADS, it) for it in writes)) for log in some]


def _write(store: LogStore, logs: Sequence[ShortLog]) -> list[ShortLog]:
    written = []
    for log in logs:
        with suppress(AttemptlogError):
            store.write(log.attempt_id, log.dispatch, 0, log.data, last=True)
            written.append(log)
    return written


async def _record_digests(
    context: ApiContext, logs: Sequence[ShortLog], tasks: dict[ShortLog, Task], actor: str
) -> set[ShortLog]:
    digests = (
        LogDigest(
            task=tasks[log],
            attempt_id=log.attempt_id,
            for_dispatch=log.dispatch,
            sha256=hashlib.sha256(log.data).hexdigest(),
            size=len(log.data),
            actor=actor,
        )
        for log in logs
    )
    decisions = await context.gateway.decide_all([message_for(it) for it in digests])
    return {log for log, decision in zip(logs, decisions, strict=True) if decision.accepted}
