"""GET /v1/result."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Query

from attemptlog.api.shared.context import Context
from attemptlog.api.shared.parameters import Fresh, VisibleTask, unknown
from attemptlog.base.errors import NotFound
from attemptlog.client.pages import TryResult
from attemptlog.tables.database import reading
from attemptlog_events import limits
from attemptlog_projections.queries import get_task
from attemptlog_projections.values import result_of

router = APIRouter(prefix="/v1")


@router.get("/result", responses={404: {"description": "No such task or try"}})
async def read_result(
    context: Context,
    task: VisibleTask,
    try_number: Annotated[int | None, Query(ge=1, le=limits.TRY_NUMBER)] = None,
    fresh: Fresh = None,
) -> TryResult:
    """The JSON value that a try left. By default it is the latest try that can have run, as for logs."""
    await context.freshen(fresh, task)
    async with reading(context.engine) as connection:
        if (live := await get_task(connection, task)) is None:
            raise unknown(task)
        if (number := try_number or live.log_try_number) is None or number > live.try_number:
            raise NotFound(f"the task {task} has had no try {try_number or 'yet'}")
        found = await result_of(connection, task, number)
    return TryResult(try_number=number, has_result=found is not None, result=msgspec.json.decode(found or "null"))
