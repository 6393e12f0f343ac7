"""The projector service."""

import asyncio
import time
from collections.abc import Collection

import structlog
from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.base.errors import Unavailable
from attemptlog.log.decisions import RETRY_SECONDS
from attemptlog.log.interface import Assignment, Batches, Log, Subscription
from attemptlog.projector.projector import Projector
from attemptlog.tables.database import verify_tables
from attemptlog_projections.projection import Projection, StaleCheckpoint

GROUP = "projector"
_IDLE_CHECK_SECONDS = 2
_STALL_SECONDS = 30

logger = structlog.get_logger()


class ProjectorService:
    def __init__(self, log: Log, engine: AsyncEngine) -> None:
        self._log = log
        self._engine = engine
        self._projector = Projector(log, Projection(engine))
        self._problem: str | None = "has not joined its group"
        self._progressed_at = time.monotonic()

    def problem(self) -> str | None:
        """Why the service is not ready, if it is not."""
        stalled = time.monotonic() - self._progressed_at > _STALL_SECONDS
        return self._problem or ("makes no progress" if stalled else None)

    async def run(self) -> None:
        while True:
            try:
                async with self._log.subscribe("decisions", GROUP) as subscription:
                    await self._serve(subscription)
            except Unavailable as error:
                await self._back_off(error)

    async def _serve(self, subscription: Subscription) -> None:
        partitions: Collection[int] | None = None
        loaded = False
        while True:
            polled = await _poll(subscription, _IDLE_CHECK_SECONDS if loaded or partitions is None else 0.01)
            if isinstance(polled, Assignment):
                partitions, loaded = polled.partitions, False
            if partitions is None:
                continue
            try:
                if not loaded:
                    await self._load(subscription, partitions)
                    loaded = True
                elif isinstance(polled, dict):
                    await self._projector.project(polled)
                elif await self._projector.tables_moved():
                    raise StaleCheckpoint
                self._problem, self._progressed_at = None, time.monotonic()
            except StaleCheckpoint:
                logger.info("the tables have moved; reading their checkpoints again")
                loaded = False
            except Unavailable as error:
                loaded = False
                for partition in partitions:
                    subscription.pause(partition)
                await self._back_off(error)

    async def _load(self, subscription: Subscription, partitions: Collection[int]) -> None:
        await verify_tables(self._engine)
        await self._projector.load(partitions)
        for partition, chain in self._projector.chains.items():
            subscription.seek(partition, chain.next_offset)

    async def _back_off(self, error: Unavailable) -> None:
        if self._problem != str(error):
            logger.warning("cannot project; trying again", error=str(error))
        self._problem = str(error)
        await asyncio.sleep(RETRY_SECONDS)


async def _poll(subscription: Subscription, seconds: float) -> Assignment | Batches | None:
    try:
        async with asyncio.timeout(seconds):
            return await subscription.poll()
    except TimeoutError:
        return None
