"""Which chunks to drop from a log that has outgrown its cap."""

from collections.abc import Sequence
from typing import NamedTuple

from attemptlog.task_logs.contents import offsets_of
from attemptlog.task_logs.objects import END, GAP, Chunk


class Cut(NamedTuple):
    dropped: list[Chunk]
    # Empty chunks that tell where the gap begins and how long each dispatch was, so that no offset moves.
    marks: list[Chunk]


def cut_to_fit(chunks: Sequence[Chunk], cap: int) -> Cut:
    """The first half of the cap is kept for good, and the latest output gets the rest."""
    cut, excess = Cut([], []), sum(chunk.size for chunk in chunks) - cap
    if excess <= 0:
        return cut
    for place, (chunk, start) in enumerate(zip(chunks, offsets_of(chunks), strict=True)):
        if excess <= 0:
            break
        if not chunk.size or start + chunk.size <= cap // 2:
            continue
        if start <= cap // 2:
            cut.marks.append(chunk._replace(size=0, kind=GAP))
        if place + 1 == len(chunks) or chunks[place + 1].dispatch != chunk.dispatch:
            cut.marks.append(Chunk(chunk.dispatch, chunk.end, 0, END if chunk.kind == END else GAP))
        cut.dropped.append(chunk)
        excess -= chunk.size
    return cut
