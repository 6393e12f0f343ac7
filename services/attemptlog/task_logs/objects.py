"""The objects of a log, in a folder or an object store. Every call here blocks.

An object store cannot append, so a log is a series of objects that never change. Each is named
`ATTEMPT_ID/DISPATCH-OFFSET.log`, a dispatch's last one `.end.log`, and an empty `.gap` marks where bytes were dropped.
"""

import re
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final, NamedTuple
from uuid import UUID

from attemptlog.base.errors import AttemptlogError, Misconfigured, Unavailable

DATA: Final = "log"
END: Final = "end.log"
GAP: Final = "gap"
_NAME = re.compile(r"/(\d{10})-(\d{15})\.(log|end\.log|gap)$")
_ABANDONED_SECONDS = 600


class Chunk(NamedTuple):
    dispatch: int
    offset: int
    size: int
    kind: str

    @property
    def end(self) -> int:
        return self.offset + self.size


class Objects:
    """An absent object is None or False, and every other failure Unavailable."""

    def __init__(self, url: str) -> None:
        from fsspec.core import url_to_fs

        try:
            self._files, self._root = url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise Misconfigured(f"ATTEMPTLOG_LOGS_URL: {error}") from None
        self._drafts = Path(self._root, ".drafts") if "file" in self._files.protocol else None

    def listing(self, attempt_id: UUID) -> list[Chunk]:
        entries = []
        with _store_errors():
            with suppress(FileNotFoundError):
                entries = self._files.ls(self._folder(attempt_id), detail=True)
            if not entries:
                self._require_bucket()
        named = ((_NAME.search(entry["name"]), entry["size"]) for entry in entries)
        return sorted(Chunk(int(it[1]), int(it[2]), size, it[3]) for it, size in named if it)

    def read(self, attempt_id: UUID, chunk: Chunk, start: int | None = None, end: int | None = None) -> bytes | None:
        with _store_errors(), suppress(FileNotFoundError):
            return bytes(self._files.cat_file(self._path(attempt_id, chunk), start=start, end=end))
        return None

    def exists(self, attempt_id: UUID, chunk: Chunk) -> bool:
        with _store_errors(), suppress(FileNotFoundError):
            return bool(self._files.info(self._path(attempt_id, chunk)))
        return False

    def create(self, attempt_id: UUID, chunk: Chunk, data: bytes = b"") -> bool:
        """False if it exists. It appears whole or not at all."""
        path = self._path(attempt_id, chunk)
        with _store_errors(), suppress(FileExistsError):
            if self._drafts is None:
                self._files.pipe_file(path, data, mode="create")
            else:
                _create_file(Path(path), data, self._drafts)
            return True
        return False

    def remove(self, attempt_id: UUID, chunks: Sequence[Chunk]) -> None:
        for chunk in chunks:
            with _store_errors(), suppress(FileNotFoundError):
                self._files.rm_file(self._path(attempt_id, chunk))

    def remove_all(self, attempt_id: UUID) -> None:
        with _store_errors():
            try:
                self._files.rm(self._folder(attempt_id), recursive=True)
            except FileNotFoundError:
                self._require_bucket()

    def disk(self) -> tuple[int, int] | None:
        """The total and the free bytes of a folder's disk."""
        if self._drafts is None:
            return None
        with _store_errors():
            self._drafts.mkdir(parents=True, exist_ok=True)
            usage = shutil.disk_usage(self._drafts)
        # Some network file systems report no size.
        return (usage.total, usage.free) if usage.total else None

    def _require_bucket(self) -> None:
        """An object store says "not found" alike of a log that nobody wrote and of a bucket that nobody made."""
        bucket = self._root.partition("/")[0]
        if bucket and not (self._files.exists(bucket) or self._files.exists(self._root)):
            raise Misconfigured(f"ATTEMPTLOG_LOGS_URL: the bucket {bucket!r} does not exist, or we may not see it")

    def _folder(self, attempt_id: UUID) -> str:
        return f"{self._root}/{attempt_id}"

    def _path(self, attempt_id: UUID, chunk: Chunk) -> str:
        return f"{self._folder(attempt_id)}/{chunk.dispatch:010}-{chunk.offset:015}.{chunk.kind}"


def _create_file(path: Path, data: bytes, drafts: Path) -> None:
    for folder in (drafts, path.parent):
        folder.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(drafts)
    draft = drafts / f"{uuid.uuid4().hex}.draft"
    try:
        draft.write_bytes(data)
        try:
            # Unlike a rename, this never replaces.
            path.hardlink_to(draft)
        except OSError:
            if path.exists():
                raise FileExistsError(path) from None
            # Some shared volumes have no links.
            draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def _remove_abandoned(drafts: Path) -> None:
    """Those of a process that was killed as it wrote."""
    for draft in drafts.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()


@contextmanager
def _store_errors() -> Iterator[None]:
    try:
        yield
    except AttemptlogError:
        raise
    except Exception as error:  # Each fsspec backend raises errors of its own.
        raise Unavailable(f"the log store failed: {error}") from error
