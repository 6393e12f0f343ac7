"""What the scheduler must know before it calls anything dead: which executors are alive, and whether we were."""

import time
from datetime import UTC, datetime

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict

from attemptlog.api.shared.auth import Reader, Worker
from attemptlog.api.shared.bodies import documented_body, read_model
from attemptlog.api.shared.context import Context
from attemptlog.base.errors import Unavailable
from attemptlog.tables.database import database_errors, wait_for_tables
from attemptlog_events.fields import Name, Seconds
from attemptlog_projections.due import announce_executor

_TABLES_SECONDS = 2

router = APIRouter(prefix="/v1")


class Announcement(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    name: Name
    timeout: Seconds


class Availability(BaseModel):
    answering_for: float
    tables_current: bool


@router.put("/executors", status_code=204, **documented_body(Announcement.model_json_schema()))
async def announce(request: Request, context: Context, _: Worker) -> None:
    """An executor says that it is alive. It counts as gone if it does not say so again within `timeout` seconds."""
    announcement = await read_model(request, Announcement)
    with database_errors():
        async with context.engine.begin() as connection:
            await announce_executor(connection, announcement.name, announcement.timeout, datetime.now(UTC))


@router.get("/availability")
async def availability(context: Context, _: Reader) -> Availability:
    """For how many seconds this API has answered every command, and whether the tables keep up."""
    heads = await context.gateway.heads(range(context.log.partitions))
    try:
        await wait_for_tables(context.engine, heads, _TABLES_SECONDS)
        current = True
    except Unavailable:
        current = False
    return Availability(answering_for=time.monotonic() - context.gateway.answering_since, tables_current=current)
