"""Storing, opening and deleting logs. Every call here blocks."""

import hashlib
from functools import cache, partial
from typing import NamedTuple
from uuid import UUID

from attemptlog.base.errors import AttemptlogError, Unavailable
from attemptlog.base.settings import Settings
from attemptlog.task_logs.cap import cut_to_fit
from attemptlog.task_logs.contents import Contents
from attemptlog.task_logs.index import Index, Indexes
from attemptlog.task_logs.objects import DATA, END, GAP, Chunk, Objects

_MIB = 1024 * 1024
CHUNK_BYTES = _MIB
# A whole log of up to this size may share a request with others.
SHORT_LOG_BYTES = 16 * 1024
_LEAST_CAP = 4 * CHUNK_BYTES
# On a small disk, what one try may take of it and what is left free are shares of its size.
_TRIES_TO_FILL_A_DISK = 10
_MOST_OF_A_DISK_LEFT_FREE = 0.25


class ChunkRefused(AttemptlogError):
    """It would change what is stored."""


class Digest(NamedTuple):
    sha256: str
    size: int


class LogStore:
    def __init__(self, url: str, cap: int = 100 * _MIB, leave_free: int = 1024 * _MIB) -> None:
        self._objects = Objects(url)
        self._indexes = Indexes(self._objects)
        self._cap = cap
        self._leave_free = leave_free

    def write(self, attempt_id: UUID, dispatch: int, offset: int, data: bytes, *, last: bool) -> None:
        """Writing a chunk again changes nothing. Bytes that its offset skips count as dropped."""
        if not (data or last):
            return
        chunk, index = Chunk(dispatch, offset, len(data), END if last else DATA), self._indexes.of(attempt_id)
        disk = self._objects.disk()
        with index.lock:
            index.update(dispatch)
            if not (chunk in index.chunks and self._objects.read(attempt_id, chunk) == data):
                self._require_room(disk, len(data))
                self._append(attempt_id, index, chunk, data)
            cap = self._cap if disk is None else min(self._cap, disk[0] // _TRIES_TO_FILL_A_DISK)
            self._keep_within(attempt_id, index, max(cap, _LEAST_CAP))

    def holds(self, attempt_id: UUID, dispatch: int, offset: int, data: bytes, *, last: bool) -> bool:
        """Whether exactly this chunk is stored."""
        return self._objects.read(attempt_id, Chunk(dispatch, offset, len(data), END if last else DATA)) == data

    def open(self, attempt_id: UUID, dispatches: int, *, settled: bool, only: int | None = None) -> Contents:
        """The log of an attempt that has had so many dispatches, or with `only`, that of one of them."""
        index = self._indexes.of(attempt_id)

        def wanted() -> list[Chunk]:
            return [chunk for chunk in index.chunks if only in (None, chunk.dispatch)]

        def list_again() -> list[Chunk]:
            with index.lock:
                index.list_again()
                return wanted()

        with index.lock:
            index.update(dispatches)
            chunks = wanted()
        return Contents(chunks, partial(self._objects.read, attempt_id), list_again, settled=settled)

    def digest(self, attempt_id: UUID, dispatch: int) -> Digest:
        """Of the bytes that a download of this dispatch gives."""
        hashed, size = hashlib.sha256(), 0
        for block in self.open(attempt_id, dispatch, settled=True, only=dispatch).blocks():
            hashed.update(block)
            size += len(block)
        return Digest(hashed.hexdigest(), size)

    def is_cut_by_cap(self, attempt_id: UUID, dispatch: int) -> bool:
        """Whether the dispatch has a gap, in a log that is as full as the lowest cap would leave it."""
        index = self._indexes.of(attempt_id)
        with index.lock:
            index.update(dispatch)
            has_gap = sum(it.size for it in index.chunks if it.dispatch == dispatch) < index.last_of(dispatch).end
            return has_gap and sum(it.size for it in index.chunks) > _LEAST_CAP - CHUNK_BYTES

    def delete(self, attempt_id: UUID) -> None:
        """An attempt with no log is no error."""
        index = self._indexes.of(attempt_id)
        with index.lock:
            index.chunks = []
            self._objects.remove_all(attempt_id)

    def _append(self, attempt_id: UUID, index: Index, chunk: Chunk, data: bytes) -> None:
        before = index.last_of(chunk.dispatch)
        if before.kind == END:
            raise ChunkRefused(f"the log of dispatch {chunk.dispatch} has ended, and cannot be changed")
        if chunk.offset < before.end:
            raise ChunkRefused(f"stored bytes cannot be replaced; the next chunk's offset is {before.end}")
        if chunk.offset > before.end:
            self._mark(attempt_id, index, Chunk(chunk.dispatch, before.end, 0, GAP))
        if not self._objects.create(attempt_id, chunk, data) and self._objects.read(attempt_id, chunk) != data:
            raise ChunkRefused(f"stored bytes cannot be replaced; another chunk has the offset {chunk.offset}")
        index.add(chunk)

    def _keep_within(self, attempt_id: UUID, index: Index, cap: int) -> None:
        cut = cut_to_fit(index.chunks, cap)
        if cut.dropped:
            for mark in cut.marks:
                self._mark(attempt_id, index, mark)
            self._objects.remove(attempt_id, cut.dropped)
            index.chunks = sorted(set(index.chunks) - set(cut.dropped))

    def _mark(self, attempt_id: UUID, index: Index, mark: Chunk) -> None:
        if mark not in index.chunks:
            self._objects.create(attempt_id, mark)
            index.add(mark)

    def _require_room(self, disk: tuple[int, int] | None, size: int) -> None:
        if disk is not None:
            total, free = disk
            if free - size < (reserve := int(min(self._leave_free, total * _MOST_OF_A_DISK_LEFT_FREE))):
                raise Unavailable(
                    f"no log is stored while the log folder's disk has under {reserve // _MIB} MiB free; "
                    "delete old logs, or see ATTEMPTLOG_LOGS_LEAVE_FREE_MIB"
                )


_open = cache(LogStore)


def open_store(settings: Settings) -> LogStore:
    """One for each process, since it remembers what it has listed."""
    url = settings.logs_url or str((settings.data / "logs").resolve())
    return _open(url, settings.logs_cap_mib * _MIB, settings.logs_leave_free_mib * _MIB)
