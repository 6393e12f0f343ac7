"""What the scheduler must know before it calls anything dead: whether we were alive ourselves."""

import time

from fastapi import APIRouter
from pydantic import BaseModel

from attemptlog.api.shared.auth import Reader
from attemptlog.api.shared.context import Context
from attemptlog.base.errors import Unavailable
from attemptlog.tables.database import wait_for_tables

_TABLES_SECONDS = 2

router = APIRouter(prefix="/v1")


class Availability(BaseModel):
    answering_for: float
    tables_current: bool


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
