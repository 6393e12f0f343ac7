"""Reading a stretch of a log as text, forwards or backwards."""

import codecs
from typing import NamedTuple

from attemptlog.task_logs.contents import Contents, Piece

PAGE_BYTES = 256 * 1024
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Stretch(NamedTuple):
    text: str
    offset: int
    next_offset: int
    complete: bool


def read_from(log: Contents, offset: int, *, ended: bool) -> Stretch:
    """`ended`: no process will write more. A negative offset counts from the end."""
    start = max(0, log.size + offset) if offset < 0 else offset
    piece = log.read(start, PAGE_BYTES)
    skipped = _broken_character(piece.data) if offset < 0 < start else 0
    return _as_text(log, piece, start, skipped, ended)


def read_before(log: Contents, end: int | None, limit: int, *, ended: bool) -> Stretch:
    """The lines that end at this offset, or at the log's end. Only a line longer than `limit` is split."""
    end = log.size if end is None else min(end, log.size)
    start, at_an_edge = log.reach_back(end, limit)
    piece = log.read(start, end - start) if start < end else Piece(b"", end)
    whole = at_an_edge or piece.dropped
    skipped = 0 if whole else piece.data.find(b"\n", 0, -1) + 1 or _broken_character(piece.data[:-1])
    return _as_text(log, piece, start, skipped, ended)


def _broken_character(data: bytes) -> int:
    """How many of the first bytes are the rest of a character."""
    return len(data[:3]) - len(data[:3].lstrip(_CONTINUATION_BYTES))


def _as_text(log: Contents, piece: Piece, start: int, skipped: int, ended: bool) -> Stretch:
    complete = ended and log.all_shipped and piece.end >= log.size
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    text = decoder.decode(piece.data[skipped:], final=complete or piece.before_gap)
    return Stretch(text, start + skipped, piece.end - len(decoder.getstate()[0]), complete)
