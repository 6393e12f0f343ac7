"""Answers whose size has no useful limit. They are put together in a temporary file, and sent from there."""

import os
import weakref
from collections.abc import Iterator, Sequence
from tempfile import SpooledTemporaryFile

from fastapi import Response
from fastapi.responses import StreamingResponse

from attemptlog.base.errors import Unavailable

_IN_MEMORY_BYTES = 2 * 1024 * 1024
_BLOCK_BYTES = 256 * 1024
_JSON = "application/json"


class Spool:
    """The items of a JSON list. Its file has no name, and goes when the spool does."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._close = weakref.finalize(self, self._file.close)
        self._failure: OSError | None = None

    def add(self, item: bytes) -> range:
        """Returns its place. A failure is kept for `response`, since the caller may be serving others too."""
        try:
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(item)
            self._file.flush()
        except OSError as error:
            self._failure = error
            return range(0)
        return range(start, start + len(item))

    def response(self, places: Sequence[range], before: bytes = b"[", after: bytes = b"]") -> Response:
        """The items at these places, in that order."""
        if self._failure is not None:
            raise Unavailable(f"the answer is too large for the API's temporary folder: {self._failure}")
        blocks = self._blocks(places, before, after)
        if sum(map(len, places)) <= _IN_MEMORY_BYTES:
            return Response(b"".join(blocks), media_type=_JSON)
        return StreamingResponse(blocks, media_type=_JSON)

    def _blocks(self, places: Sequence[range], before: bytes, after: bytes) -> Iterator[bytes]:
        block = bytearray(before)
        for number, place in enumerate(places):
            self._file.seek(place.start)
            block += b"," * bool(number) + self._file.read(len(place))
            if len(block) >= _BLOCK_BYTES:
                yield bytes(block)
                block.clear()
        self._close()
        yield bytes(block) + after
