"""A log as one run of bytes. An offset counts all that the try wrote, dropped bytes too, so it never moves."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from attemptlog.base.errors import Unavailable
from attemptlog.task_logs.objects import END, Chunk

_CHUNKS_AT_ONCE = 200
_BLOCK_BYTES = 1024 * 1024
# Stored digests cover these words.
_GAP_NOTE = b"\n[attemptlog: %d bytes were dropped here; a long log keeps only its beginning and its end]\n"


class Piece(NamedTuple):
    """Stored bytes, or the note that stands for dropped ones."""

    data: bytes
    end: int
    dropped: bool = False
    before_gap: bool = False


def offsets_of(chunks: Sequence[Chunk]) -> Iterator[int]:
    dispatch = began = end = 0
    for chunk in chunks:
        if chunk.dispatch != dispatch:
            dispatch, began = chunk.dispatch, end
        start = max(end, began + chunk.offset)
        end = start + chunk.size
        yield start


class Contents:
    """`settled`: a chunk that is still missing is no longer waited for."""

    def __init__(
        self,
        chunks: Sequence[Chunk],
        fetch: Callable[[Chunk, int, int], bytes | None],
        list_again: Callable[[], Sequence[Chunk]],
        *,
        settled: bool,
    ) -> None:
        self._fetch = fetch
        self._list_again = list_again
        self._settled = settled
        self._lay_out(chunks)

    def read(self, start: int, limit: int) -> Piece:
        """Stops at a gap, and after a bounded number of chunks."""
        if (piece := self._read(start, limit)) is None:
            # The cap has dropped a chunk since it was listed.
            self._lay_out(self._list_again())
            piece = self._read(start, limit)
        if piece is None:
            raise Unavailable("the log changed while it was being read")
        return piece

    def blocks(self) -> Iterator[bytes]:
        """All that is stored now, with a note for each gap."""
        offset, size = 0, self.size
        while offset < size:
            piece = self.read(offset, min(_BLOCK_BYTES, size - offset))
            if piece.end <= offset:
                raise Unavailable("the log was deleted while it was being read")
            offset = piece.end
            yield piece.data

    def reach_back(self, end: int, limit: int) -> tuple[int, bool]:
        """Where one `read` must start to stop at `end`, and whether that is the edge of the log or of a gap."""
        place = bisect_left(self._starts, end) - 1
        if self._end_of(place) < end or place < 0:
            return self._end_of(place), True
        first = max(0, place - _CHUNKS_AT_ONCE + 1)
        while place > first and end - self._starts[place] < limit and self._end_of(place - 1) == self._starts[place]:
            place -= 1
        start = max(self._starts[place], end - limit)
        return start, start == self._starts[place] and (place == 0 or self._end_of(place - 1) < start)

    def _lay_out(self, stored: Sequence[Chunk]) -> None:
        chunks = stored if self._settled else _before_a_late_end(stored)
        placed = list(zip(offsets_of(chunks), chunks, strict=True))
        self._starts = [start for start, chunk in placed if chunk.size]
        self._chunks = [chunk for chunk in chunks if chunk.size]
        self.size = placed[-1][0] + chunks[-1].size if chunks else 0
        self.all_shipped = self._settled or not stored or (len(chunks) == len(stored) and stored[-1].kind == END)

    def _read(self, start: int, limit: int) -> Piece | None:
        if start >= self.size:
            return Piece(b"", start)
        first = bisect_right(self._starts, start) - 1
        if self._end_of(first) <= start:
            end = self._start_of(first + 1)
            return Piece(_GAP_NOTE % (end - start), end, dropped=True)
        parts, end = [], start
        for place in range(first, min(first + _CHUNKS_AT_ONCE, len(self._chunks))):
            stop, began = min(self._end_of(place), start + limit), self._starts[place]
            if (data := self._fetch(self._chunks[place], end - began, stop - began)) is None:
                return None
            parts.append(data)
            end = stop
            if (before_gap := self._end_of(place) == end < self._start_of(place + 1)) or end == start + limit:
                break
        return Piece(b"".join(parts), end, before_gap=before_gap)

    def _start_of(self, place: int) -> int:
        return self._starts[place] if place < len(self._starts) else self.size

    def _end_of(self, place: int) -> int:
        return self._starts[place] + self._chunks[place].size if place >= 0 else 0


def _before_a_late_end(chunks: Sequence[Chunk]) -> Sequence[Chunk]:
    """A resumed attempt can write before its last dispatch has shipped everything, which would shift the offsets."""
    for count, (chunk, following) in enumerate(pairwise(chunks), 1):
        if following.dispatch != chunk.dispatch and chunk.kind != END:
            return chunks[:count]
    return chunks
