"""A test stack's log, whose clock can be moved.

Kafka stamps records with its own time, so a move is added as the commands are read. A move begins at an offset, which
gives a command the same log time whoever reads it and whenever: the writer, an audit or an export.
"""

import fcntl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from attemptlog.base.clock import Move, read_moves
from attemptlog.base.errors import Misconfigured
from attemptlog.log.interface import Assignment, Batches, Headers, Log, Record, Stream, Subscription


class _MovedRecord(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers


async def move_clock(log: Log, file: Path, milliseconds: int) -> None:
    # Readers wait meanwhile, so none can take a command at or after these offsets without knowing of the move.
    with _locked(file, fcntl.LOCK_EX):
        held = await log.bounds("commands", range(log.partitions))
        move = Move(log.stream_id, [held[partition].stop for partition in range(log.partitions)], milliseconds)
        draft = file.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode([*read_moves(file), move]))
        draft.replace(file)


class MovedLog:
    """Apart from the times of the commands, it is the log that it wraps."""

    def __init__(self, log: Log, file: Path) -> None:
        if any(move.stream_id != log.stream_id for move in read_moves(file)):
            raise Misconfigured(f"{file} is the clock of a test stack, and not of this stream; use another data folder")
        self._log = log
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._log, name)

    async def scan(self, stream: Stream, partition: int, offsets: range) -> AsyncGenerator[list[Record], None]:
        async with aclosing(self._log.scan(stream, partition, offsets)) as batches:
            async for records in batches:
                yield _moved(self._file, partition, records) if stream == "commands" else records

    @asynccontextmanager
    async def subscribe(self, stream: Stream, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        async with self._log.subscribe(stream, *arguments, **options) as subscription:
            yield _MovedSubscription(subscription, self._file) if stream == "commands" else subscription


class _MovedSubscription:
    def __init__(self, subscription: Subscription, file: Path) -> None:
        self._subscription = subscription
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._subscription, name)

    async def poll(self) -> Assignment | Batches:
        polled = await self._subscription.poll()
        if not isinstance(polled, dict):
            return polled
        return {partition: _moved(self._file, partition, records) for partition, records in polled.items()}


def _moved(file: Path, partition: int, records: list[Record]) -> list[Record]:
    with _locked(file, fcntl.LOCK_SH):
        moves = read_moves(file)
    if not moves:
        return records

    def log_time(record: Record) -> int:
        return record.timestamp + sum(move.milliseconds for move in moves if record.offset >= move.offsets[partition])

    return [_MovedRecord(it.offset, log_time(it), it.key, it.value, it.headers) for it in records]


@contextmanager
def _locked(file: Path, how: int) -> Iterator[None]:
    with file.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, how)
        yield
