"""Following the embedded log, alone or as the one active member of a group."""

import asyncio
import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from filelock import FileLock, Timeout

from attemptlog.base import halts
from attemptlog.log.interface import Assignment, Batches, Stream

if TYPE_CHECKING:
    from attemptlog.log.sqlite import SqliteLog

# Appends by this process wake its readers at once. This is how soon they notice another process's.
_POLL_SECONDS = 0.1


class Membership:
    """The active member holds the lock and all partitions, and describes itself in two files beside the lock."""

    def __init__(self, lock_file: Path, group: str) -> None:
        self._lock = FileLock(lock_file, timeout=0, thread_local=False)
        self._owner_file = lock_file.with_suffix(".owner")
        self._halts_file = lock_file.with_suffix(".halts")
        self._group = group
        self._published: dict[int, str] | None = None

    def join(self) -> bool:
        try:
            self._lock.acquire()
        except Timeout:
            return False
        # Both files serve `status` alone, so a full disk is no reason to stop.
        with suppress(OSError):
            self._owner_file.write_text(f"{socket.gethostname()}-{os.getpid()}")
        return True

    def leave(self) -> None:
        self._lock.release()

    def publish_halts(self) -> None:
        if self._lock.is_locked and (halted := halts.of(self._group)) != self._published:
            with suppress(OSError):
                self._halts_file.write_bytes(msgspec.json.encode(halted))
                self._published = halted

    def owner(self) -> str | None:
        try:
            with self._lock:
                return None
        except Timeout:
            return (self._owner_file.exists() and self._owner_file.read_text()) or "unknown"

    def halts(self) -> dict[int, str]:
        try:
            return msgspec.json.decode(self._halts_file.read_bytes(), type=dict[int, str])
        except (FileNotFoundError, msgspec.DecodeError):
            return {}


class SqliteSubscription:
    def __init__(self, log: "SqliteLog", stream: Stream, membership: Membership | None) -> None:
        self.stream = stream
        self.membership = membership
        self.woken = asyncio.Event()
        self._log = log
        self._announced: Assignment | None = None
        self._positions: dict[int, int] = {}
        self._paused: set[int] = set()

    async def poll(self) -> Assignment | Batches:
        await asyncio.sleep(0)
        while True:
            self.woken.clear()
            if self.membership is not None:
                self.membership.publish_halts()
            if news := self._new_assignment() or self._fetch():
                return news
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self.woken.wait()

    def seek(self, partition: int, offset: int) -> None:
        self._positions[partition] = offset
        self.resume(partition)

    def pause(self, partition: int) -> None:
        self._paused.add(partition)

    def resume(self, partition: int) -> None:
        self._paused.discard(partition)
        self.woken.set()

    def _new_assignment(self) -> Assignment | None:
        if self._announced is not None and self._announced.partitions:
            return None
        joined = self.membership is None or self.membership.join()
        assignment = Assignment(frozenset(range(self._log.partitions) if joined else ()))
        if assignment == self._announced:
            return None
        self._announced = assignment
        return assignment

    def _fetch(self) -> Batches:
        batches: Batches = {}
        held = self._log.all_bounds(self.stream)
        for partition, offset in self._positions.items():
            if partition not in self._paused and offset != held[partition].stop:
                batches[partition] = self._log.read(self.stream, partition, range(offset, held[partition].stop))
        for partition, records in batches.items():
            self._positions[partition] += len(records)
        return batches
