"""The projector service."""

import asyncio
import time
from collections.abc import Collection

import structlog
from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.base import halts
from attemptlog.base.errors import MissingRecords, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.log.interface import Assignment, Batches, Log, Subscription
from attemptlog.projector.projector import Projector
from attemptlog.tables.database import database_errors, verify_tables
from attemptlog.tables.errors import LockNotGiven
from attemptlog_projections.blockers import end_frozen_projectors
from attemptlog_projections.projection import Projection, StaleCheckpoint

GROUP = "projector"
_IDLE_CHECK_SECONDS = 2
_HALT_CHECK_SECONDS = 5
_STALL_SECONDS = 30

logger = structlog.get_logger()


class ProjectorService:
    def __init__(self, log: Log, engine: AsyncEngine) -> None:
        self._log = log
        self._engine = engine
        self._projector = Projector(log, Projection(engine))
        self._problem: str | None = "has not joined its group"
        self._progressed_at = time.monotonic()
        self._halts_checked_at = 0.0
        self._shown_halts: dict[int, str] = {}
        self._partitions: Collection[int] | None = None
        self._loaded = self._blocked = False

    def problem(self) -> str | None:
        """Why the service is not ready, if it is not."""
        stalled = time.monotonic() - self._progressed_at > _STALL_SECONDS
        return self._problem or ("makes no progress" if stalled else None)

    async def run(self) -> None:
        try:
            await retrying(self._serve, on_outage=self._note_outage)
        finally:
            self._projector.keep_only(())
            self._show_halts()

    async def _serve(self) -> None:
        self._partitions = None
        async with self._log.subscribe("decisions", GROUP) as subscription:
            while True:
                try:
                    await retrying(lambda: self._step(subscription), on_outage=self._note_outage)
                except _SubscriptionFailed as failed:
                    # If records are missing, the next load finds that too, and halts their partition.
                    raise Unavailable(str(failed)) from None

    async def _step(self, subscription: Subscription) -> None:
        polled = await _poll(subscription, _IDLE_CHECK_SECONDS if self._loaded or self._partitions is None else 0.01)
        if isinstance(polled, Assignment):
            self._partitions, self._loaded = polled.partitions, False
        if self._partitions is None:
            return
        try:
            await self._advance(subscription, self._partitions, polled)
            self._problem, self._progressed_at = None, time.monotonic()
        except StaleCheckpoint:
            logger.info("the tables have moved; reading their checkpoints again")
            self._loaded = False
        except Unavailable as error:
            self._loaded = False
            self._blocked |= isinstance(error, LockNotGiven)
            for partition in self._partitions:
                subscription.pause(partition)
            raise
        finally:
            self._show_halts()

    async def _advance(
        self, subscription: Subscription, partitions: Collection[int], polled: Assignment | Batches | None
    ) -> None:
        projector = self._projector
        if not self._loaded:
            projector.keep_only(partitions)
            await verify_tables(self._engine)
            await self._free_locks()
            await self._load(subscription, partitions)
            self._loaded = True
        elif isinstance(polled, dict):
            await projector.project(polled)
        elif await projector.tables_moved():
            raise StaleCheckpoint
        stopped = projector.halted.keys() - projector.chains.keys()
        for partition in stopped:
            subscription.pause(partition)
        if stopped and asyncio.get_running_loop().time() - self._halts_checked_at > _HALT_CHECK_SECONDS:
            # A rebuild or a repair may have removed the cause.
            await self._load(subscription, stopped)

    async def _load(self, subscription: Subscription, partitions: Collection[int]) -> None:
        await self._projector.load(partitions)
        self._halts_checked_at = asyncio.get_running_loop().time()
        for partition in sorted(self._projector.chains.keys() & partitions):
            subscription.seek(partition, self._projector.chains[partition].next_offset)

    async def _free_locks(self) -> None:
        if self._blocked:
            with database_errors():
                async with self._engine.begin() as connection:
                    await end_frozen_projectors(connection)
            self._blocked = False

    def _show_halts(self) -> None:
        for partition in self._shown_halts.keys() - self._projector.halted.keys():
            halts.resume(GROUP, partition)
        for partition, reason in sorted(self._projector.halted.items() - self._shown_halts.items()):
            logger.error("a partition is halted; the others go on", partition=partition, error=reason)
            halts.halt(GROUP, partition, reason)
        self._shown_halts = dict(self._projector.halted)

    def _note_outage(self, error: Unavailable) -> None:
        if self._problem != str(error):
            logger.warning("cannot project; trying again", error=str(error))
        self._problem = str(error)


class _SubscriptionFailed(Exception):
    """Not an outage to wait out within the subscription: it needs a new one."""


async def _poll(subscription: Subscription, seconds: float) -> Assignment | Batches | None:
    try:
        async with asyncio.timeout(seconds):
            return await subscription.poll()
    except TimeoutError:
        return None
    except (Unavailable, MissingRecords) as error:
        raise _SubscriptionFailed(error) from None
