"""The embedded log: one SQLite file, synced on every append."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from attemptlog.base.errors import BadInput, Misconfigured, MissingRecords, Unavailable
from attemptlog.log.interface import STREAMS, Headers, Message, OpenTransaction, Record, Stream, Subscription
from attemptlog.log.layout import Layout
from attemptlog.log.sqlite_subscription import Membership, SqliteSubscription
from attemptlog_events import limits

_SCHEMA = """
CREATE TABLE IF NOT EXISTS layout (layout BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS bounds (stream TEXT, part INTEGER, start INTEGER, stop INTEGER, PRIMARY KEY (stream, part));
CREATE TABLE IF NOT EXISTS record (
    stream TEXT, part INTEGER, position INTEGER, timestamp INTEGER NOT NULL, key BLOB, value BLOB, headers BLOB,
    PRIMARY KEY (stream, part, position)
);
"""
_decode_headers = msgspec.msgpack.Decoder(tuple[tuple[str, bytes], ...]).decode
T = TypeVar("T")


class StoredRecord(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA synchronous = FULL")
    return connection


def create_file(path: Path, partitions: int) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(_connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.executescript(_SCHEMA)
        connection.execute("BEGIN IMMEDIATE")
        if connection.execute("SELECT 1 FROM layout").fetchone() is None:
            connection.execute("INSERT INTO layout VALUES (?)", (msgspec.json.encode(Layout.new(partitions)),))
            empty = [(stream, partition) for stream in STREAMS for partition in range(partitions)]
            connection.executemany("INSERT INTO bounds VALUES (?, ?, 0, 0)", empty)
        connection.execute("COMMIT")


class SqliteLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._reader = _connect(path)
        self._writer = _connect(path)
        self._writing = ThreadPoolExecutor(1, "embedded-log")
        self._subscriptions: set[SqliteSubscription] = set()
        layout = msgspec.json.decode(self._reader.execute("SELECT layout FROM layout").fetchone()[0], type=Layout)
        self.partitions = layout.partitions
        self.stream_id = layout.stream_id

    @classmethod
    @asynccontextmanager
    async def open(cls, path: Path) -> AsyncIterator["SqliteLog"]:
        if not path.exists():
            raise BadInput(
                f"there is no log at {path}; run `attemptlog dev`, or set ATTEMPTLOG_KAFKA_BOOTSTRAP_SERVERS"
            )
        try:
            log = cls(path)
        except sqlite3.DatabaseError as error:
            raise Misconfigured(f"{path} is not an attemptlog log: {error}") from None
        try:
            yield log
        finally:
            log._writing.shutdown()
            log._writer.close()
            log._reader.close()

    async def has(self, stream: Stream) -> bool:
        return bool(self.all_bounds(stream))

    async def add(self, stream: Stream) -> None:
        empty = [(stream, partition) for partition in range(self.partitions)]
        await self._write(lambda it: it.executemany("INSERT OR IGNORE INTO bounds VALUES (?, ?, 0, 0)", empty))

    async def append(self, stream: Stream, partition: int, messages: Sequence[Message]) -> int:
        def insert(connection: sqlite3.Connection) -> int:
            where = (stream, partition)
            first: int = connection.execute("SELECT stop FROM bounds WHERE stream=? AND part=?", where).fetchone()[0]
            now = time.time_ns() // 1_000_000
            rows = [
                (*where, offset, now, key, value, msgspec.msgpack.encode(headers) if headers else None)
                for offset, (value, key, headers) in enumerate(messages, first)
            ]
            connection.executemany("INSERT INTO record VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            connection.execute("UPDATE bounds SET stop=? WHERE stream=? AND part=?", (first + len(rows), *where))
            return first

        first = await self._write(insert)
        for subscription in self._subscriptions:
            if subscription.stream == stream:
                subscription.woken.set()
        return first

    async def trim(self, stream: Stream, partition: int, before: int) -> None:
        def delete(connection: sqlite3.Connection) -> None:
            values = (before, stream, partition)
            connection.execute("DELETE FROM record WHERE position<? AND stream=? AND part=?", values)
            connection.execute("UPDATE bounds SET start=max(start, ?) WHERE stream=? AND part=?", values)

        await self._write(delete)

    async def bounds(self, stream: Stream, partitions: Iterable[int]) -> dict[int, range]:
        held = self.all_bounds(stream)
        return {partition: held[partition] for partition in partitions}

    async def reachable_bounds(self, stream: Stream) -> dict[int, range]:
        return self.all_bounds(stream)

    async def scan(self, stream: Stream, partition: int, offsets: range) -> AsyncGenerator[list[Record], None]:
        while offsets:
            records = self.read(stream, partition, offsets)
            yield records
            offsets = offsets[len(records) :]
            await asyncio.sleep(0)

    @asynccontextmanager
    async def subscribe(self, stream: Stream, group: str | None = None) -> AsyncIterator[Subscription]:
        subscription = SqliteSubscription(self, stream, None if group is None else self._membership(group))
        self._subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions.discard(subscription)
            if subscription.membership is not None:
                subscription.membership.leave()

    async def owners(self, group: str) -> dict[int, str]:
        owner = self._membership(group).owner()
        return {} if owner is None else dict.fromkeys(range(self.partitions), owner)

    async def halts(self, group: str) -> dict[int, str]:
        return self._membership(group).halts()

    async def past_markers(self, group: str, partition: int, offset: int) -> int:
        """The file has no transactions."""
        return offset

    async def open_transactions(self) -> dict[int, OpenTransaction]:
        return {}

    def all_bounds(self, stream: Stream) -> dict[int, range]:
        rows = self._reader.execute("SELECT part, start, stop FROM bounds WHERE stream=?", (stream,))
        return {partition: range(start, stop) for partition, start, stop in rows}

    def read(self, stream: Stream, partition: int, offsets: range) -> list[Record]:
        """One batch from the start of `offsets`, never empty."""
        records: list[Record] = []
        size = 0
        query = (
            "SELECT position, timestamp, key, value, headers FROM record"
            " WHERE stream=? AND part=? AND position>=? AND position<? ORDER BY position LIMIT ?"
        )
        values = (stream, partition, offsets.start, offsets.stop, limits.BATCH_RECORDS)
        with closing(self._reader.execute(query, values)) as rows:
            for offset, timestamp, key, value, headers in rows:
                if offset != offsets.start + len(records) or size > limits.BATCH_BYTES:
                    break
                records.append(StoredRecord(offset, timestamp, key, value, _decode_headers(headers) if headers else ()))
                size += len(value or b"")
        if not records:
            raise MissingRecords(stream, partition, offsets.start)
        return records

    def _membership(self, group: str) -> Membership:
        return Membership(self._path.with_name(f"{self._path.name}.{group}.lock"), group)

    async def _write(self, change: Callable[[sqlite3.Connection], T]) -> T:
        def transaction() -> T:
            with self._writer as connection:
                connection.execute("BEGIN IMMEDIATE")
                return change(connection)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._writing, transaction)
        except sqlite3.OperationalError as error:
            raise Unavailable(f"cannot write to {self._path}: {error}") from error
