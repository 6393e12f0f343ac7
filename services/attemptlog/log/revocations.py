"""Revocations follow the layout in its topic, which never expires, is never trimmed, and every API may read."""

import asyncio
from collections.abc import Callable

import msgspec
import structlog

from attemptlog.base.errors import Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.revocation import Revocation
from attemptlog.log.interface import Log, Message

_KEY = b"revocation"
_CHECK_SECONDS = 1

logger = structlog.get_logger()


async def record_revocation(log: Log, revocation: Revocation) -> None:
    await _prepare(log)
    await log.append("layout", 0, [Message(msgspec.json.encode(revocation), _KEY)])


class RevocationReader:
    """Tells `heard` of each revocation once, oldest first."""

    def __init__(self, log: Log, heard: Callable[[Revocation], object]) -> None:
        self._log = log
        self._heard = heard
        self._next = 0

    async def load(self) -> None:
        await _prepare(self._log)
        await self._read_on()

    async def follow(self) -> None:
        def warn(error: Unavailable) -> None:
            logger.warning("cannot look for new revocations; those that are known still hold", error=str(error))

        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await retrying(self._read_on, on_outage=warn)

    async def _read_on(self) -> None:
        held = (await self._log.bounds("layout", [0]))[0]
        # Offsets begin again in a topic that `init` had to make anew.
        start = self._next if held.start <= self._next <= held.stop else held.start
        async for records in self._log.scan("layout", 0, range(start, held.stop)):
            for record in records:
                if record.key == _KEY:
                    self._hear(record.offset, record.value or b"")
                self._next = record.offset + 1

    def _hear(self, offset: int, value: bytes) -> None:
        try:
            self._heard(msgspec.json.decode(value, type=Revocation))
        except msgspec.DecodeError as error:
            logger.error("a revocation cannot be read, and so revokes nothing", offset=offset, error=str(error))


async def _prepare(log: Log) -> None:
    """The embedded log keeps its layout in a table, so there the stream comes into being on first use."""
    if not await log.has("layout"):
        await log.add("layout")
