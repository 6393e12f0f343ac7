"""Who has each partition, how far the writer and the projector have come, and what stalls them."""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import TypeVar

from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.base.errors import AttemptlogError
from attemptlog.base.settings import Settings
from attemptlog.log import open_log
from attemptlog.log.backlog import Backlog, Backlogs
from attemptlog.log.gateway import Gateway
from attemptlog.log.interface import Log
from attemptlog.log.live_follower import LiveFollower
from attemptlog.tables import stalls
from attemptlog.tables.database import open_database, reading
from attemptlog.tables.identity import guard_stream
from attemptlog.tables.stalls import Group, Stall
from attemptlog_events.chain import Checkpoint
from attemptlog_projections.projection import read_checkpoints

T = TypeVar("T")
_GROUP_SECONDS = 4


class PartitionStatus(BaseModel):
    """A number is None while the partition, or for `projector_lag` the database, cannot be read."""

    partition: int
    writer: str | None
    projector: str | None
    commands: int | None
    decided: int | None
    writer_lag: int | None
    projector_lag: int | None
    head: str | None
    stalls: list[Stall]


class Status(BaseModel):
    partitions: list[PartitionStatus]
    database_error: str | None = None


class StatusReader:
    """With a gateway it takes the heads from there, and otherwise finds them anew each time."""

    def __init__(self, log: Log, engine: AsyncEngine, gateway: Gateway | None = None) -> None:
        self._log = log
        self._engine = engine
        self._gateway = gateway
        self._backlogs = Backlogs(log)

    async def read(self) -> Status:
        """Raises Unavailable only if no partition answers."""
        commands, transactions, (heads, unreadable), projected, writers, projectors = await asyncio.gather(
            self._log.reachable_bounds("commands"),
            self._log.open_transactions(),
            self._heads(),
            self._projected(),
            self._group("writer"),
            self._group("projector"),
        )

        async def of(partition: int) -> PartitionStatus:
            genesis = Checkpoint.genesis(partition)
            tables = None if isinstance(projected, str) else projected.get(partition, genesis)
            held, transaction = commands.get(partition), transactions.get(partition)
            head = (heads[partition] or tables or genesis) if partition in heads else None
            undecided = unprojected = None
            if head is not None and held is not None:
                undecided = await self._backlogs.of_commands(head, held)
            if head is not None and tables is not None:
                unprojected = await self._backlogs.of_decisions(tables, head)
            found = (
                stalls.of_log(held is not None and head is not None, unreadable.get(partition)),
                stalls.of_transaction(transaction),
                writers.stall(partition, undecided),
                projectors.stall(partition, unprojected),
            )
            return PartitionStatus(
                partition=partition,
                writer=writers.owner(partition),
                projector=projectors.owner(partition),
                commands=None if held is None else held.stop,
                decided=None if head is None else head.sequence,
                writer_lag=_lag(undecided, len(transaction.blocked) if transaction else 0),
                projector_lag=_lag(unprojected),
                head=None if head is None or head == genesis else head.hash,
                stalls=[stall for stall in found if stall is not None],
            )

        partitions = await asyncio.gather(*map(of, range(self._log.partitions)))
        return Status(partitions=partitions, database_error=projected if isinstance(projected, str) else None)

    async def _heads(self) -> tuple[Mapping[int, Checkpoint | None], Mapping[int, str]]:
        if self._gateway is not None:
            return await self._gateway.reachable_heads(), self._gateway.unreadable
        follower = await LiveFollower.open(self._log, outlive_damage=True)
        heads = follower.heads
        return {partition: heads.get(partition) for partition in follower.positions}, follower.unreadable

    async def _projected(self) -> Mapping[int, Checkpoint] | str:
        """The checkpoints, or why they cannot be read."""
        try:
            async with reading(self._engine) as connection:
                return await read_checkpoints(connection)
        except AttemptlogError as error:
            return str(error)

    async def _group(self, role: stalls.Role) -> Group:
        owners, halts = await asyncio.gather(_if_told(self._log.owners(role)), _if_told(self._log.halts(role)))
        return Group(role, owners, halts or {})


def _lag(backlog: Backlog | None, blocked: int = 0) -> int | None:
    return None if backlog is None else backlog.records + blocked


async def _if_told(answer: Awaitable[T]) -> T | None:
    """A group's coordinator may be down, or closed to this user. The lags still show a stall."""
    try:
        return await asyncio.wait_for(answer, _GROUP_SECONDS)
    except (AttemptlogError, TimeoutError):
        return None


async def read_status_directly(settings: Settings) -> Status:
    """For a deployment that has no API."""
    async with open_log(settings) as log, open_database(settings) as engine:
        guard_stream(engine, log)
        return await StatusReader(log, engine).read()
