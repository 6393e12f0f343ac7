"""What a writer's files still hold of forgotten tasks: bytes of deleted rows, and whole files that are out of date.

Rewriting a file takes a while, so it waits until the decision that forgot the task has left the log too. Until then a
note beside the file has an offset of the decisions that lies before that one.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec

from attemptlog.base.sqlite_files import scrub
from attemptlog.state.cache_file import CacheFile
from attemptlog.state.sequencer import Progress


def note_of(file: Path) -> Path:
    return file.with_suffix(".residue")


def note(file: Path, offset: int) -> None:
    note_of(file).write_text(str(offset))


def is_due(file: Path, start: int) -> bool:
    """`start` is the offset at which the partition's decisions now begin."""
    try:
        return int(note_of(file).read_text()) + 1 < start
    except FileNotFoundError:
        return False
    except ValueError:
        return True


def remove(file: Path) -> None:
    """Blocks. Nothing may write to the file meanwhile."""
    scrub(file, patience=1)
    note_of(file).unlink(missing_ok=True)


def remove_from_idle(file: Path, start: int) -> None:
    """Blocks. For a file that no writer has open."""
    CacheFile(file.with_suffix(".new"), "", 0).delete()
    if start > 0 and file.exists() and _next_offset(file) < start:
        # The decisions that it would need are gone, so no writer could use it again.
        CacheFile(file, "", 0).delete()
    if not file.exists():
        note_of(file).unlink(missing_ok=True)
    elif is_due(file, start):
        remove(file)


def _next_offset(file: Path) -> int:
    try:
        with closing(sqlite3.connect(file)) as connection:
            row = connection.execute("SELECT progress FROM progress").fetchone()
        return 0 if row is None else msgspec.json.decode(row[0], type=Progress).head.offset + 1
    except sqlite3.OperationalError as error:
        raise OSError(f"cannot read {file}: {error}") from error
    except (sqlite3.DatabaseError, ValueError, TypeError):
        return 0
