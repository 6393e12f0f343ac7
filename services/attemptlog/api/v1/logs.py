"""The routes that take and give the attempts' logs."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Path, Query, Request

from attemptlog.api.shared.auth import Reader, Worker
from attemptlog.api.shared.bodies import read_body
from attemptlog.api.shared.context import ApiContext, Context
from attemptlog.api.shared.parameters import NamedTask, unknown
from attemptlog.base.errors import NotFound
from attemptlog.client.pages import LogPage
from attemptlog.tables.database import reading
from attemptlog.task_logs.reading import read_log
from attemptlog.task_logs.store import CHUNK_BYTES, LogStore, open_store
from attemptlog_events import limits
from attemptlog_events.task import Task
from attemptlog_events.vocabulary import FINISHED
from attemptlog_projections.queries import get_tries

_LARGEST_OFFSET = 10**15 - 1
# A worker that was killed never ships the end of its log.
_WAIT_FOR_THE_END = timedelta(seconds=30)
_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}

router = APIRouter(prefix="/v1")


@router.get("/logs", responses={404: {"description": "No such task or try"}})
async def read_logs(
    context: Context,
    _: Reader,
    task: NamedTask,
    try_number: Annotated[int | None, Query(ge=0, le=limits.INTEGER, description="Default: log_try_number")] = None,
    offset: Annotated[
        int, Query(ge=-_LARGEST_OFFSET, le=_LARGEST_OFFSET, description="In bytes. Negative counts from the end.")
    ] = 0,
) -> LogPage:
    """Part of a try's log. Ask again from `next_offset` until it is `complete`."""
    try_number, attempt_id, ended, since = await _find_try(context, task, try_number)
    settled = datetime.now(UTC) - since > _WAIT_FOR_THE_END
    stretch = await asyncio.to_thread(
        lambda: read_log(_store(context), attempt_id, offset, ended=ended, settled=settled)
    )
    return LogPage(try_number=try_number, **stretch._asdict())


@router.put(
    "/logs/{attempt_id}/{dispatch}/{offset}",
    status_code=204,
    openapi_extra={"requestBody": {"content": _BINARY}},
    responses={413: {"description": "The chunk is over 1 MiB"}},
)
async def write_logs(
    request: Request,
    context: Context,
    _: Worker,
    attempt_id: UUID,
    dispatch: Annotated[int, Path(ge=1, le=limits.INTEGER)],
    offset: Annotated[int, Path(ge=0, le=_LARGEST_OFFSET)],
    last: bool = False,
) -> None:
    """Stores the next chunk of a dispatch's output. Sending the same chunk again is safe."""
    data = await read_body(request, CHUNK_BYTES)
    await asyncio.to_thread(lambda: _store(context).write(attempt_id, dispatch, offset, data, last=last))


def _store(context: ApiContext) -> LogStore:
    return open_store(context.settings.logs_url or str((context.settings.data / "logs").resolve()))


async def _find_try(context: ApiContext, task: Task, wanted: int | None) -> tuple[int, UUID, bool, datetime]:
    """The try's number and attempt, whether it has ended, and when its state last changed."""
    await context.freshen(None, task)
    async with reading(context.engine) as connection:
        found = await get_tries(connection, task)
    if found is None:
        raise unknown(task)
    archive, live = found
    number = live.log_try_number if wanted is None else wanted
    if number is None:
        raise NotFound(f"the task {task} has had no try yet")
    if number == live.try_number and number > 0:
        return number, live.attempt_id, live.state in FINISHED and not live.held, live.state_since
    for attempt in archive:
        if attempt.try_number == number:
            return number, attempt.attempt_id, True, attempt.archived_at
    raise NotFound(f"the task {task} has no try {number}")
