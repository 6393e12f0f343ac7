"""Reading saved records as a log: alone, or as the beginning of the log that they were deleted from."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing
from itertools import dropwhile, islice, takewhile
from typing import cast

from attemptlog.base.errors import MissingRecords
from attemptlog.log.interface import Log, Record, Stream
from attemptlog.tools.saved.folder import Run, SavedRecords

# A record can take half a megabyte.
_BATCH_RECORDS = 100


def open_saved(url: str, rest: Log | None = None) -> Log:
    """It serves only those who scan, as `audit` and `export` do."""
    saved = SavedRecords(url)
    if rest is not None:
        saved.require_stream(rest.stream_id)
    return cast(Log, _SavedLog(saved, rest))


class _SavedLog:
    def __init__(self, saved: SavedRecords, rest: Log | None) -> None:
        layout = saved.layout()
        self.partitions, self.stream_id = layout.partitions, layout.stream_id
        self._saved, self._runs, self._rest = saved, saved.runs(), rest

    async def has(self, stream: Stream) -> bool:
        return self._rest is None or await self._rest.has(stream)

    async def past_markers(self, group: str, partition: int, offset: int) -> int:
        return offset if self._rest is None else await self._rest.past_markers(group, partition, offset)

    async def bounds(self, stream: Stream, partitions: Iterable[int]) -> dict[int, range]:
        """Back to the first gap in what was saved."""
        found = {}
        for partition in partitions:
            held = await self._unsaved(stream, partition)
            start = held.start
            while run := self._run_with(stream, partition, start - 1):
                start = run.offsets.start
            found[partition] = range(start, held.stop)
        return found

    async def scan(self, stream: Stream, partition: int, offsets: range) -> AsyncGenerator[list[Record], None]:
        position, saved_until = offsets.start, min(offsets.stop, (await self._unsaved(stream, partition)).start)
        while position < saved_until:
            if (run := self._run_with(stream, partition, position)) is None:
                raise MissingRecords(stream, partition, position)
            stop = min(saved_until, run.offsets.stop)
            records = self._read(run, position, stop)
            while batch := list(islice(records, _BATCH_RECORDS)):
                yield batch
            position = stop
        if self._rest is not None:
            async with aclosing(self._rest.scan(stream, partition, range(position, offsets.stop))) as batches:
                async for batch in batches:
                    yield batch

    def _read(self, run: Run, start: int, stop: int) -> Iterator[Record]:
        return takewhile(lambda it: it.offset < stop, dropwhile(lambda it: it.offset < start, self._saved.read(run)))

    async def _unsaved(self, stream: Stream, partition: int) -> range:
        if self._rest is not None:
            return (await self._rest.bounds(stream, [partition]))[partition]
        end = max((run.offsets.stop for run in self._runs.get((stream, partition), ())), default=0)
        return range(end, end)

    def _run_with(self, stream: Stream, partition: int, offset: int) -> Run | None:
        return next((run for run in self._runs.get((stream, partition), ()) if offset in run.offsets), None)
