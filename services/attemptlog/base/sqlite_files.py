"""Removing from an SQLite file the bytes of the rows that were deleted from it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from attemptlog.base.errors import Unavailable


def scrub(path: Path, patience: float) -> None:
    """Blocks. Deleted rows linger in free pages, in the gaps of used ones, and in the write-ahead log."""
    try:
        with closing(sqlite3.connect(path, timeout=patience, isolation_level=None)) as connection:
            connection.execute("VACUUM")
            is_busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    except sqlite3.DatabaseError as error:
        raise Unavailable(f"cannot rewrite {path}: {error}") from error
    if is_busy:
        raise Unavailable(f"cannot empty the write-ahead log of {path} while a long read goes on")
