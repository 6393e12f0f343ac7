"""Logs in a folder or an object store. Those cannot append, so a log is a series of objects that never change.

Each is named `ATTEMPT_ID/DISPATCH-OFFSET.log`, and a dispatch's last one `.end.log`. Every call here blocks.
"""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from uuid import UUID

from attemptlog.base.errors import Misconfigured, Unavailable

CHUNK_BYTES = 1024 * 1024
_NAME = re.compile(r"/(\d{10})-(\d{15})(\.end)?\.log$")


@dataclass(frozen=True, order=True)
class Chunk:
    dispatch: int
    offset: int
    size: int
    last: bool
    path: str


class LogStore:
    def __init__(self, url: str) -> None:
        from fsspec.core import url_to_fs

        try:
            self._files, self._root = url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise Misconfigured(f"ATTEMPTLOG_LOGS_URL: {error}") from None

    def write(self, attempt_id: UUID, dispatch: int, offset: int, data: bytes, *, last: bool) -> None:
        """Writing a chunk again changes nothing."""
        folder = f"{self._root}/{attempt_id}"
        path = f"{folder}/{dispatch:010}-{offset:015}{'.end' if last else ''}.log"
        with _store_errors():
            if "file" not in self._files.protocol:
                self._files.pipe_file(path, data)
                return
            # An object appears whole. A file has to be renamed for that.
            draft = f"{folder}/{uuid.uuid4().hex}.draft"
            self._files.makedirs(folder, exist_ok=True)
            self._files.pipe_file(draft, data)
            self._files.mv(draft, path)

    def chunks(self, attempt_id: UUID) -> list[Chunk]:
        with _store_errors():
            try:
                entries = self._files.ls(f"{self._root}/{attempt_id}", detail=True)
            except FileNotFoundError:
                return []
        named = ((_NAME.search(entry["name"]), entry) for entry in entries)
        return sorted(
            Chunk(int(it[1]), int(it[2]), entry["size"], bool(it[3]), entry["name"]) for it, entry in named if it
        )

    def read(self, chunk: Chunk, start: int, end: int) -> bytes:
        with _store_errors():
            return bytes(self._files.cat_file(chunk.path, start=start, end=end))


open_store = cache(LogStore)


@contextmanager
def _store_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each fsspec backend raises errors of its own.
        raise Unavailable(f"the log store failed: {error}") from error
