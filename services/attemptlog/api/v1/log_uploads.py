"""The route that takes the attempts' logs, and who may still add to which."""

import time
from contextlib import suppress
from datetime import timedelta
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, HTTPException, Path, Request, Response

from attemptlog.api.shared.auth import Holder
from attemptlog.api.shared.bodies import read_body
from attemptlog.api.shared.context import ApiContext, Context
from attemptlog.api.shared.log_store import UPLOADS, in_thread, waiting_to_be_stored
from attemptlog.api.v1.log_digests import record_digest
from attemptlog.base import clock
from attemptlog.base.errors import NotFound, Unavailable
from attemptlog.base.tokens import AttemptGrant, Principal
from attemptlog.tables.database import reading
from attemptlog.task_logs.store import CHUNK_BYTES, ChunkRefused, open_store
from attemptlog_events import limits
from attemptlog_projections.forgotten import is_forgotten
from attemptlog_projections.progress import Progress, attempt_progress

LARGEST_OFFSET = 10**15 - 1
BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
# As long as a worker keeps trying after its report.
LATE_UPLOADS = timedelta(minutes=10)
_RENEWED_AFTER_SHARE = 0.02

router = APIRouter()


@router.put(
    "/logs/{attempt_id}/{dispatch}/{offset}",
    status_code=204,
    openapi_extra={"requestBody": {"content": BINARY}},
    responses={
        409: {"description": "The chunk would change what is stored, or add to a log that is complete"},
        413: {"description": "The chunk is over 1 MiB"},
    },
)
async def write_logs(
    request: Request,
    response: Response,
    context: Context,
    holder: Holder,
    attempt_id: UUID,
    dispatch: Annotated[int, Path(ge=1, le=limits.INTEGER)],
    offset: Annotated[int, Path(ge=0, le=LARGEST_OFFSET)],
    last: bool = False,
) -> None:
    """Stores the next chunk of a dispatch's output. Sending the same chunk again is safe.

    It takes a worker's token or the attempt's own, which `Refreshed-API-Token` renews while the attempt runs.
    """
    _require_scope(holder, attempt_id, dispatch)
    chunk = (attempt_id, dispatch, offset, await read_body(request, CHUNK_BYTES))
    with waiting_to_be_stored(len(chunk[-1])):
        progress = await _store(context, holder, chunk, last)
    if last and (place := progress or await context.find_attempt(attempt_id)):
        actor = holder.subject if isinstance(holder, Principal) else holder.actor
        await record_digest(context, place[0], attempt_id, dispatch, actor)
    if isinstance(holder, AttemptGrant) and progress is not None and progress.is_running(dispatch):
        lifetime = holder.expires - holder.issued
        if time.time() - holder.issued > lifetime * _RENEWED_AFTER_SHARE:
            renewed = context.tokens.mint_for_attempt(attempt_id, holder.task, dispatch, lifetime, using=holder)
            response.headers["Refreshed-API-Token"] = renewed


async def _store(
    context: ApiContext, holder: Principal | AttemptGrant, chunk: tuple[UUID, int, int, bytes], last: bool
) -> Progress | None:
    # An operator may also bring the logs of attempts that ran elsewhere.
    is_operator = isinstance(holder, Principal) and holder.scope == "operator" and not holder.reach.is_limited
    progress = None if is_operator else await _progress(context, holder, *chunk[:2])
    try:
        if progress is None or _is_in_time(holder, progress):
            await in_thread(UPLOADS, lambda: open_store(context.settings).write(*chunk, last=last))
        elif not await in_thread(UPLOADS, lambda: open_store(context.settings).holds(*chunk, last=last)):
            raise ChunkRefused("the try ended over ten minutes ago, so its log is complete")
    except ChunkRefused as refusal:
        raise HTTPException(409, str(refusal)) from None
    if await delete_if_forgotten(context, chunk[0]):
        raise NotFound(f"no task has the attempt {chunk[0]}")
    return progress


async def delete_if_forgotten(context: ApiContext, attempt_id: UUID) -> bool:
    """Asked after the write: a task that is not forgotten by then has its log deleted later, with this chunk."""
    forgotten = False
    # An operator's upload needs no database. A trim deletes the log once more.
    with suppress(Unavailable):
        async with reading(context.engine) as connection:
            forgotten = await is_forgotten(connection, attempt_id)
    if forgotten:
        await in_thread(UPLOADS, lambda: open_store(context.settings).delete(attempt_id))
    return forgotten


def _require_scope(holder: Principal | AttemptGrant, attempt_id: UUID, dispatch: int) -> None:
    if isinstance(holder, Principal):
        if holder.scope == "read":
            raise HTTPException(403, "this needs a token with at least the scope worker; see `attemptlog token`")
    elif holder.scope != "execution" or (holder.attempt_id, holder.dispatch) != (attempt_id, dispatch):
        raise HTTPException(403, "an attempt's token may store only the log of its own dispatch")


async def _progress(context: ApiContext, holder: Principal | AttemptGrant, attempt_id: UUID, dispatch: int) -> Progress:
    """A refusal is never made from tables that lag."""
    found = await _progress_in_reach(context, holder, attempt_id)
    if found is None or found.dispatch < dispatch:
        named = holder.task if isinstance(holder, AttemptGrant) else None
        await context.catch_up(found.task if found else named)
        found = await _progress_in_reach(context, holder, attempt_id)
    if found is None:
        raise NotFound(f"no task has the attempt {attempt_id}")
    if found.dispatch < dispatch:
        raise HTTPException(409, f"the attempt has had no dispatch {dispatch}")
    return found


async def _progress_in_reach(
    context: ApiContext, holder: Principal | AttemptGrant, attempt_id: UUID
) -> Progress | None:
    async with reading(context.engine) as connection:
        found = await attempt_progress(connection, attempt_id)
    if found is None or not holder.reach.is_limited:
        return found
    # The task of an attempt's token was checked when it was minted, but its UUID is whichever was asked for.
    if isinstance(holder, AttemptGrant):
        return found if found.task == holder.task else None
    return found if await context.reaches(holder.reach, found.task) else None


def _is_in_time(holder: Principal | AttemptGrant, progress: Progress) -> bool:
    """A token from before the end is that of the worker which ran it, and which may have been cut off since."""
    if progress.ended_at is None or clock.now() - progress.ended_at < LATE_UPLOADS:
        return True
    # `issued` is rounded down to a second.
    return isinstance(holder, AttemptGrant) and holder.issued + 1 <= progress.ended_at.timestamp()
