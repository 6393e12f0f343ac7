"""Which workers are alive, by their own word."""

from datetime import UTC, datetime

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict

from attemptlog.api.shared.auth import Worker
from attemptlog.api.shared.bodies import documented_body, read_model
from attemptlog.api.shared.context import Context
from attemptlog.tables.database import database_errors
from attemptlog_events.fields import Name, Seconds
from attemptlog_projections.due import announce_executor

router = APIRouter(prefix="/v1")


class Announcement(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    name: Name
    timeout: Seconds


@router.put("/executors", status_code=204, **documented_body(Announcement.model_json_schema()))
async def announce(request: Request, context: Context, _: Worker) -> None:
    """An executor says that it is alive. It counts as gone if it does not say so again within `timeout` seconds."""
    announcement = await read_model(request, Announcement)
    with database_errors():
        async with context.engine.begin() as connection:
            await announce_executor(connection, announcement.name, announcement.timeout, datetime.now(UTC))
