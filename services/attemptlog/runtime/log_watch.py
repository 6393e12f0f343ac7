"""Noticing that a process has lost the log. Kafka's client retries in silence, which looks like a quiet stream."""

import asyncio
import time

import structlog

from attemptlog.base.errors import Unavailable
from attemptlog.log.gateway import Gateway
from attemptlog.log.interface import Log

_CHECK_SECONDS = 3
# Longer than a broker's failover, which every replica sees at once and rides out.
_GRACE_SECONDS = 15

logger = structlog.get_logger()


class LogWatch:
    """Asks for one partition after another, so that a few without a leader take no replica out of rotation."""

    def __init__(self, log: Log, gateway: Gateway | None) -> None:
        self._log = log
        self._gateway = gateway
        self._partition = 0
        self._well_at = time.monotonic()
        self._trouble = "cannot be reached"

    def problem(self) -> str | None:
        return self._trouble if time.monotonic() - self._well_at > _GRACE_SECONDS else None

    async def run(self) -> None:
        reported = None
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if trouble := await self._check():
                self._trouble = trouble
            else:
                self._well_at = time.monotonic()
            if (problem := self.problem()) != reported:
                reported = problem
                if problem:
                    logger.warning(f"the log {problem}")
                else:
                    logger.info("the log is back")

    async def _check(self) -> str | None:
        partition = self._partition
        self._partition = (partition + 1) % self._log.partitions
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                await self._log.bounds("decisions", [partition])
        except (Unavailable, TimeoutError):
            return "cannot be reached"
        try:
            if self._gateway is not None and partition not in self._gateway.unreadable:
                await self._gateway.heads([partition])
        except Unavailable:
            # Kafka answers, so this replica is at fault. Moving on to a quiet partition would hide that.
            self._partition = partition
            return "has decisions that this API is not reading"
        return None
