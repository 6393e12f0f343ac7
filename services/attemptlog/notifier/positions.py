"""How far the notifier and its webhooks have come. That is kept in the log, so a notifier needs no disk."""

import asyncio
from contextlib import suppress

import msgspec
from msgspec import Struct

from attemptlog.base.errors import MissingRecords, Unavailable
from attemptlog.base.retry import retrying
from attemptlog.log.interface import Log, Message
from attemptlog_events.chain import Checkpoint

# What was sent in the last moment before a crash is sent again.
_SAVE_SECONDS = 1
_RECORDS_KEPT = 300


class Cursor(Struct, frozen=True, order=True):
    """A webhook has no more need of events up to `sequence`, and reads on at `offset` of the events topic."""

    sequence: str
    offset: int


class Position(Struct, frozen=True):
    """One partition's. A webhook that is no longer `configured` keeps its cursor, in case that was a mistake."""

    published: Checkpoint | None = None
    webhooks: dict[str, Cursor] = {}
    configured: tuple[str, ...] = ()

    def advanced_by(self, later: "Position") -> "Position":
        """Nothing moves back, so a replaced notifier that wakes up and saves does no harm."""
        checkpoints = filter(None, (self.published, later.published))
        cursors = {name: max(cursor, self.webhooks.get(name, cursor)) for name, cursor in later.webhooks.items()}
        published = max(checkpoints, key=lambda it: it.sequence, default=None)
        return Position(published, self.webhooks | cursors, later.configured)


async def read_position(log: Log, partition: int) -> Position | None:
    """None if no notifier has had the partition."""
    if not await log.has("notifier"):
        return None
    position, held = await _read(log, partition)
    return position if held else None


class PositionKeeper:
    def __init__(self, log: Log, partition: int, configured: tuple[str, ...]) -> None:
        self.position = Position(configured=configured)
        self._log = log
        self._partition = partition
        self._known = range(0)
        self._changed = asyncio.Event()

    async def load(self) -> None:
        stored, self._known = await _read(self._log, self._partition)
        self.position = stored.advanced_by(self.position)

    def advance(self, published: Checkpoint | None = None, webhooks: dict[str, Cursor] | None = None) -> None:
        self.position = self.position.advanced_by(Position(published, webhooks or {}, self.position.configured))
        self._changed.set()

    async def run(self) -> None:
        saved = self.position
        try:
            while True:
                await self._changed.wait()
                self._changed.clear()
                saved = await retrying(self.save)
                await asyncio.sleep(_SAVE_SECONDS)
        except asyncio.CancelledError:
            if saved != self.position:
                with suppress(Unavailable):
                    await self.save()
            raise

    async def save(self) -> Position:
        position = self.position
        offset = await self._log.append("notifier", self._partition, [Message(msgspec.json.encode(position))])
        if offset != self._known.stop:
            # Another notifier has written. What it knew must be in our record before that replaces the others.
            await self.load()
            self._changed.set()
        elif len(self._known) >= _RECORDS_KEPT:
            self._known = range(offset, offset + 1)
            await self._log.trim("notifier", self._partition, offset)
        else:
            self._known = range(self._known.start, offset + 1)
        return position


async def _read(log: Log, partition: int) -> tuple[Position, range]:
    position = Position()
    held = (await log.bounds("notifier", [partition]))[partition]
    try:
        async for records in log.scan("notifier", partition, held):
            for record in records:
                position = position.advanced_by(msgspec.json.decode(record.value or b"", type=Position))
    except MissingRecords as error:
        raise Unavailable(f"the notifier's position moved while it was being read: {error}") from error
    except msgspec.DecodeError as error:
        raise Unavailable(f"partition {partition} of the notifier's topic holds what is no position: {error}") from None
    return position, held
