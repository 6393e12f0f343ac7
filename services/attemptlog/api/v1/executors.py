"""What the scheduler must know before it calls anything dead: whether we were alive ourselves."""

from collections.abc import Mapping
from contextlib import suppress

from fastapi import APIRouter
from pydantic import BaseModel

from attemptlog.api.shared.auth import Reader
from attemptlog.api.shared.context import Context
from attemptlog.base.errors import Unavailable
from attemptlog.tables.database import reading, wait_for_tables
from attemptlog_events.chain import Checkpoint
from attemptlog_projections.projection import read_checkpoints

_TABLES_SECONDS = 2

router = APIRouter(prefix="/v1")


class PartitionAvailability(BaseModel):
    answering_for: float
    tables_current: bool


class Availability(PartitionAvailability):
    partitions: list[PartitionAvailability]


@router.get("/availability")
async def availability(context: Context, _: Reader) -> Availability:
    """For how many seconds this API has answered every command, and whether the tables keep up.

    The answer is given for all partitions together, and in `partitions` for each, in the order of their numbers.
    """
    heads = await context.gateway.reachable_heads()
    with suppress(Unavailable):
        await wait_for_tables(context.engine, {p: head for p, head in heads.items() if head}, _TABLES_SECONDS)
    async with reading(context.engine) as connection:
        projected = await read_checkpoints(connection)
    each = [
        PartitionAvailability(answering_for=seconds, tables_current=_is_current(partition, heads, projected))
        for partition, seconds in sorted(context.gateway.answering_for().items())
    ]
    return Availability(
        answering_for=min(it.answering_for for it in each),
        tables_current=all(it.tables_current for it in each),
        partitions=each,
    )


def _is_current(partition: int, heads: Mapping[int, Checkpoint | None], projected: Mapping[int, Checkpoint]) -> bool:
    if (head := heads.get(partition)) is None:
        return partition in heads
    return head.sequence <= (projected[partition].sequence if partition in projected else 0)
