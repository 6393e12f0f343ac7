"""Who has each partition, and how far the writer and the projector have come."""

from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.base.errors import AttemptlogError
from attemptlog.base.settings import Settings
from attemptlog.log import open_log
from attemptlog.log.decisions import Follower
from attemptlog.log.interface import Log
from attemptlog.tables.database import open_database, reading
from attemptlog.tables.identity import guard_stream
from attemptlog_events.chain import Checkpoint
from attemptlog_projections.projection import read_checkpoints


class PartitionStatus(BaseModel):
    partition: int
    writer: str | None
    projector: str | None
    commands: int
    decided: int
    writer_lag: int
    # None while the database cannot be read.
    projector_lag: int | None
    head: str | None


class Status(BaseModel):
    partitions: list[PartitionStatus]
    database_error: str | None = None


async def read_status(log: Log, engine: AsyncEngine, heads: dict[int, Checkpoint], *, owners: bool = True) -> Status:
    commands = await log.bounds("commands", range(log.partitions))
    writers = await log.owners("writer") if owners else {}
    projectors = await log.owners("projector") if owners else {}
    status = Status(partitions=[])
    try:
        async with reading(engine) as connection:
            projected = await read_checkpoints(connection)
    except AttemptlogError as error:
        projected, status.database_error = {}, str(error)
    for partition, held in commands.items():
        genesis = Checkpoint.genesis(partition)
        tables = projected.get(partition, genesis)
        head = heads.get(partition, tables)
        status.partitions.append(
            PartitionStatus(
                partition=partition,
                writer=writers.get(partition),
                projector=projectors.get(partition),
                commands=held.stop,
                decided=head.sequence,
                writer_lag=max(0, held.stop - max(held.start, head.command_offset + 1)),
                projector_lag=None if status.database_error else max(0, head.sequence - tables.sequence),
                head=None if head == genesis else head.hash,
            )
        )
    return status


async def read_status_directly(settings: Settings) -> Status:
    """For a deployment that has no API."""
    async with open_log(settings) as log, open_database(settings) as engine:
        guard_stream(engine, log)
        return await read_status(log, engine, (await Follower.from_now(log)).heads)
