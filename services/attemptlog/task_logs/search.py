"""Finding the lines of a log that hold a text, in bounded time and memory."""

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from attemptlog.task_logs.contents import Contents

_BLOCK_BYTES = 1024 * 1024
_SHOWN_BYTES = 2000
_SECONDS = 2.0
# Bounded, so that a line of nothing but codes takes no quadratic time.
_COLOUR_CODES = rb"(?:\x1b\[[0-9;:]{0,40}[mk]){0,8}"


class Line(NamedTuple):
    offset: int
    text: str


class Findings(NamedTuple):
    lines: list[Line]
    # None once the search has reached the end of what is stored.
    next_offset: int | None


def search(log: Contents, text: str, offset: int, limit: int, seconds: float = _SECONDS) -> Findings:
    """Case and colour codes are ignored. Of a very long line, only the part around its first match is given."""
    plain, coloured, deadline = _in_any_case(text, b""), _in_any_case(text, _COLOUR_CODES), time.monotonic() + seconds
    lines: list[Line] = []
    while offset < log.size:
        block, following = _next_block(log, offset, overlap=4 * len(text))
        pattern = coloured if b"\x1b" in block else plain
        for line, line_end in _matching_lines(block, pattern, following - offset):
            lines.append(line._replace(offset=offset + line.offset))
            if len(lines) == limit:
                following = min(following, offset + line_end)
                break
        offset = following
        if len(lines) == limit or time.monotonic() > deadline:
            break
    return Findings(lines, offset if offset < log.size else None)


def _in_any_case(text: str, between: bytes) -> re.Pattern[bytes]:
    """For bytes that were made lower case, which does that to ASCII alone."""

    def spellings(character: str) -> bytes:
        found = {re.escape(it.encode().lower()) for it in (character, character.lower(), character.upper())}
        return found.pop() if len(found) == 1 else b"(?:%b)" % b"|".join(sorted(found))

    return re.compile(between.join(map(spellings, text)))


def _next_block(log: Contents, offset: int, overlap: int) -> tuple[bytes, int]:
    """Whole lines, and where the next block begins. Blocks that split a line overlap, so that no match is split."""
    block, end = b"", offset
    while b"\n" not in block and len(block) <= 2 * overlap:
        piece = log.read(end, _BLOCK_BYTES)
        if piece.dropped:
            return block, piece.end
        block, end = block + piece.data, piece.end
        if piece.before_gap or end >= log.size:
            return block, end
    if whole := block.rfind(b"\n") + 1:
        return block[:whole], offset + whole
    return block, end - overlap


def _matching_lines(block: bytes, pattern: re.Pattern[bytes], before: int) -> Iterator[tuple[Line, int]]:
    """Each with its end. A match that begins at `before` or later is the next block's."""
    lowered, end = block.lower(), 0
    while (match := pattern.search(lowered, end)) and match.start() < before:
        start = block.rfind(b"\n", 0, match.start()) + 1
        end = block.find(b"\n", match.end() - 1) + 1 or len(block)
        if end - start > _SHOWN_BYTES:
            start = max(start, match.start() - _SHOWN_BYTES // 4)
        shown = block[start : min(end, max(start + _SHOWN_BYTES, match.end()))]
        yield Line(start, shown.decode(errors="replace").rstrip("\r\n")), end
