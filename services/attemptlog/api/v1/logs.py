"""The routes that give the attempts' logs."""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from attemptlog.api.shared.context import ApiContext, Context
from attemptlog.api.shared.log_store import PAGES, WHOLE_LOGS, in_thread
from attemptlog.api.shared.parameters import Limit, NamedTask, VisibleTask, unknown
from attemptlog.api.v1 import log_uploads
from attemptlog.api.v1.log_uploads import BINARY, LARGEST_OFFSET
from attemptlog.base import clock
from attemptlog.base.errors import NotFound
from attemptlog.client.pages import LogPage
from attemptlog.tables.database import reading
from attemptlog.task_logs.contents import Contents
from attemptlog.task_logs.reading import PAGE_BYTES, read_before, read_from
from attemptlog.task_logs.search import search
from attemptlog.task_logs.store import open_store
from attemptlog_events import limits
from attemptlog_events.vocabulary import FINISHED
from attemptlog_projections.excerpts import archived_tries
from attemptlog_projections.queries import get_task

# A worker that was killed never ships the end of its log.
_WAIT_FOR_THE_END = timedelta(seconds=30)
_NO_SUCH_TRY: dict[int | str, dict[str, Any]] = {404: {"description": "No such task or try"}}

router = APIRouter(prefix="/v1", responses=_NO_SUCH_TRY)
router.include_router(log_uploads.router)


class EarlierLines(LogPage):
    offset: int = Field(description="Where the text begins. Give it as `before` for the lines before it, unless 0.")


class MatchingLine(BaseModel):
    offset: int
    text: str


class Matches(BaseModel):
    try_number: int
    lines: list[MatchingLine]
    next_offset: int | None = Field(description="Where to go on. Null once all that is stored has been searched.")


@dataclass(frozen=True)
class _Try:
    context: ApiContext
    number: int
    attempt_id: UUID
    dispatches: int
    ended: bool
    changed_at: datetime

    def log(self, only: int | None = None) -> Contents:
        settled = clock.now() - self.changed_at > _WAIT_FOR_THE_END
        return open_store(self.context.settings).open(self.attempt_id, self.dispatches, settled=settled, only=only)


async def _find_try(
    context: Context,
    task: VisibleTask,
    try_number: Annotated[int | None, Query(ge=0, le=limits.INTEGER, description="Default: log_try_number")] = None,
) -> _Try:
    await context.freshen(None, task)
    async with reading(context.engine) as connection:
        if (live := await get_task(connection, task)) is None:
            raise unknown(task)
        if (number := live.log_try_number if try_number is None else try_number) is None:
            raise NotFound(f"the task {task} has had no try yet")
        if number == live.try_number > 0:
            ended = live.state in FINISHED and not live.held
            return _Try(context, number, live.attempt_id, live.dispatch, ended, live.state_since)
        for attempt in await archived_tries(connection, task, number, number):
            return _Try(context, number, attempt.attempt_id, attempt.dispatch, True, attempt.archived_at)
    raise NotFound(f"the task {task} has no try {number}")


Try = Annotated[_Try, Depends(_find_try)]


@router.get("/logs")
async def read_logs(
    wanted: Try,
    offset: Annotated[
        int, Query(ge=-LARGEST_OFFSET, le=LARGEST_OFFSET, description="In bytes. Negative counts from the end.")
    ] = 0,
) -> LogPage:
    """Part of a try's log. Ask again from `next_offset` until it is `complete`."""
    stretch = await in_thread(PAGES, lambda: read_from(wanted.log(), offset, ended=wanted.ended))
    return LogPage(
        try_number=wanted.number, text=stretch.text, next_offset=stretch.next_offset, complete=stretch.complete
    )


@router.get("/logs/earlier")
async def read_earlier_lines(
    wanted: Try,
    before: Annotated[int | None, Query(ge=0, le=LARGEST_OFFSET, description="Default: the log's end")] = None,
    limit: Annotated[int, Query(ge=16, le=PAGE_BYTES, description="In bytes")] = 64 * 1024,
) -> EarlierLines:
    """The lines that come before an offset."""
    stretch = await in_thread(PAGES, lambda: read_before(wanted.log(), before, limit, ended=wanted.ended))
    return EarlierLines(try_number=wanted.number, **stretch._asdict())


@router.get("/logs/search")
async def search_logs(
    wanted: Try,
    q: Annotated[str, Query(min_length=1, max_length=256, pattern=r"^[^\n]*$", description="Plain text, in any case")],
    offset: Annotated[int, Query(ge=0, le=LARGEST_OFFSET)] = 0,
    limit: Limit = 100,
) -> Matches:
    """The lines that hold a text. A call ends after two seconds, so a page may be empty and still not be the last."""
    found = await in_thread(WHOLE_LOGS, lambda: search(wanted.log(), q, offset, limit))
    lines = [MatchingLine(**line._asdict()) for line in found.lines]
    return Matches(try_number=wanted.number, lines=lines, next_offset=found.next_offset)


@router.get("/logs/download", response_class=StreamingResponse, responses={200: {"content": BINARY}})
async def download_logs(
    wanted: Try,
    task: NamedTask,
    dispatch: Annotated[int | None, Query(ge=1, le=limits.INTEGER, description="Default: all, in order")] = None,
) -> StreamingResponse:
    """The bytes that are stored now, with a line in place of any that were dropped."""
    blocks = (await in_thread(PAGES, partial(wanted.log, dispatch))).blocks()

    async def stream() -> AsyncIterator[bytes]:
        while block := await in_thread(WHOLE_LOGS, partial(next, blocks, b"")):
            yield block

    name = re.sub(r"[^\w.-]", "_", task.task_id[:200], flags=re.ASCII)
    disposition = {"Content-Disposition": f'attachment; filename="{name}-try-{wanted.number}.log"'}
    return StreamingResponse(stream(), media_type="application/octet-stream", headers=disposition)
