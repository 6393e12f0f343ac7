"""Throwaway SQLite files, which keep whatever grows with the stream out of memory."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from filelock import FileLock

_PREFIX = "attemptlog-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty one. It holds tasks' data, so those that killed commands have left are deleted first."""
    for folder in Path(gettempdir()).glob(f"{_PREFIX}*/work"):
        # One that is in use, or another user's, is passed over.
        with suppress(OSError), FileLock(folder.with_name("lock"), timeout=0):
            shutil.rmtree(folder.parent)
    with TemporaryDirectory(prefix=_PREFIX) as parent, FileLock(Path(parent, "lock"), thread_local=False):
        (folder := Path(parent, "work")).mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder)


def open_scratch(path: Path, schema: str = "") -> sqlite3.Connection:
    connection = sqlite3.connect(path)
    connection.executescript(
        f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -8192; {schema}"
    )
    return connection


def notes_file(folder: Path, partition: int) -> Path:
    """Where the audit of a partition leaves its presumed stops and its forwarded commands."""
    return folder / f"notes-{partition}.db"
