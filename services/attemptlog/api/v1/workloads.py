"""The mailbox, which carries workloads from Airflow to workers. They hold tokens, so the stream has only their ids."""

import base64
import hmac
from datetime import UTC, datetime, timedelta
from typing import Annotated

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from fastapi import APIRouter, Header, HTTPException, Query, Request, Response

from attemptlog.api.shared.auth import LimitedWorker, Operator
from attemptlog.api.shared.bodies import read_body
from attemptlog.api.shared.context import ApiContext, Context
from attemptlog.api.shared.parameters import NamedTask
from attemptlog.base.errors import NotFound
from attemptlog.client.dispatches import CLAIM_KEY_HEADER, fingerprint
from attemptlog.tables.database import database_errors, reading
from attemptlog_events.fields import Name
from attemptlog_events.state import TaskState
from attemptlog_projections import workloads
from attemptlog_projections.queries import get_task

_LONGEST_LIFETIME = 7 * 86400
_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}

router = APIRouter(prefix="/v1/workloads")


@router.put(
    "/{workload_id}",
    status_code=204,
    openapi_extra={"requestBody": {"content": _BINARY}},
    responses={413: {"description": "The workload is over 2 MiB"}},
)
async def put_workload(
    request: Request,
    context: Context,
    _: Operator,
    workload_id: Name,
    task: NamedTask,
    lifetime: Annotated[float, Query(gt=0, description="Seconds. More than a week counts as a week.")] = 600,
) -> None:
    """Stores or replaces what the task's `dispatch` with this `command_id` runs."""
    sealed, now = _seal(context).encrypt(await read_body(request)).decode(), datetime.now(UTC)
    expires_at = now + timedelta(seconds=min(lifetime, _LONGEST_LIFETIME))
    with database_errors():
        async with context.engine.begin() as connection:
            await workloads.put_workload(connection, workload_id, task, sealed, expires_at)


@router.get(
    "/{workload_id}",
    response_class=Response,
    responses={200: {"content": _BINARY}, 404: {"description": "It was never stored, has expired or was deleted"}},
)
async def get_workload(
    context: Context,
    caller: LimitedWorker,
    workload_id: Name,
    claim_key: Annotated[str, Header(alias=CLAIM_KEY_HEADER)] = "",
) -> Response:
    """Only for the worker that claimed the dispatch, as its claim key proves, and only while its hold lasts."""
    async with reading(context.engine) as connection:
        found = await workloads.get_workload(connection, workload_id, datetime.now(UTC))
    if found is None or not await context.reaches(caller.reach, found[0]):
        raise NotFound(f"the mailbox has no workload {workload_id}")
    task, sealed = found
    await context.catch_up(task)
    async with reading(context.engine) as connection:
        if not _is_holder(await get_task(connection, task), workload_id, claim_key):
            raise HTTPException(403, "only the worker that is running this workload may read it")
    try:
        content = _seal(context).decrypt(sealed)
    except InvalidToken:
        raise NotFound(f"the workload {workload_id} was stored under a key that is no longer known") from None
    return Response(content, media_type="application/octet-stream", headers={"Cache-Control": "no-store"})


@router.delete("/{workload_id}", status_code=204)
async def delete_workload(context: Context, _: Operator, workload_id: Name) -> None:
    """For a dispatch that has ended. Whatever has expired goes with it."""
    with database_errors():
        async with context.engine.begin() as connection:
            await workloads.delete_workload(connection, workload_id)
            await workloads.delete_expired_workloads(connection, datetime.now(UTC))


def _is_holder(state: TaskState | None, workload_id: str, claim_key: str) -> bool:
    if state is None or state.workload is None or state.workload.id != workload_id or not state.held:
        return False
    return (state.executor or "").endswith(f":{fingerprint(claim_key)}")


def _seal(context: ApiContext) -> MultiFernet:
    """So that whoever may read the tables, or a backup of them, finds no token there."""
    keys = (hmac.digest(secret.encode(), b"mailbox", "sha256") for secret in context.tokens.secrets)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys])
