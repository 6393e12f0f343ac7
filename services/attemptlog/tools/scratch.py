"""Throwaway SQLite files, which keep whatever grows with the stream out of memory."""

import sqlite3
from pathlib import Path


def open_scratch(path: Path, schema: str = "") -> sqlite3.Connection:
    connection = sqlite3.connect(path)
    connection.executescript(
        f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -8192; {schema}"
    )
    return connection


def notes_file(folder: Path, partition: int) -> Path:
    """Where the audit of a partition leaves its presumed stops and its forwarded commands."""
    return folder / f"notes-{partition}.db"
