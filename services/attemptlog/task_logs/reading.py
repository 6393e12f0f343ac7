"""Reading a stretch of an attempt's log as text."""

import codecs
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple
from uuid import UUID

from attemptlog.task_logs.store import Chunk, LogStore

PAGE_BYTES = 256 * 1024
_PAGE_CHUNKS = 200
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Stretch(NamedTuple):
    text: str
    next_offset: int
    complete: bool


def read_log(store: LogStore, attempt_id: UUID, offset: int, *, ended: bool, settled: bool) -> Stretch:
    """`ended`: no process will write more. `settled`: a chunk that is still missing is no longer waited for."""
    stored = store.chunks(attempt_id)
    chunks = stored if settled else _before_any_gap(stored)
    size = sum(chunk.size for chunk in chunks)
    start = max(0, size + offset) if offset < 0 else offset
    data = _read(store, chunks, start)
    end = start + len(data)
    all_shipped = settled or not stored or (len(chunks) == len(stored) and stored[-1].last)
    complete = ended and all_shipped and end >= size
    if offset < 0 and start > 0:
        data = data[:3].lstrip(_CONTINUATION_BYTES) + data[3:]
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    text = decoder.decode(data, final=complete)
    return Stretch(text, end - len(decoder.getstate()[0]), complete)


def _before_any_gap(chunks: Sequence[Chunk]) -> Sequence[Chunk]:
    """A resumed attempt can write before its last dispatch has shipped everything, which would shift the offsets."""
    for count, (chunk, following) in enumerate(pairwise(chunks), 1):
        if following.dispatch != chunk.dispatch and not chunk.last:
            return chunks[:count]
    return chunks


def _read(store: LogStore, chunks: Sequence[Chunk], start: int) -> bytes:
    parts: list[bytes] = []
    room = PAGE_BYTES
    for chunk in chunks:
        if start < chunk.size:
            parts.append(store.read(chunk, start, min(chunk.size, start + room)))
            room -= len(parts[-1])
            if room <= 0 or len(parts) == _PAGE_CHUNKS:
                break
        start = max(0, start - chunk.size)
    return b"".join(parts)
