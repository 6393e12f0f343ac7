"""The SQLite file under a store. SQLite may roll back on any error, so after one the file refuses all use."""

import sqlite3
from pathlib import Path
from types import TracebackType

from attemptlog.base.errors import AttemptlogError

# Nothing is synced, because the seals show whatever a power cut has torn.
_SETTINGS = """
PRAGMA cache_size = -{kibibytes};
PRAGMA synchronous = OFF;
PRAGMA journal_mode = {journal};
PRAGMA journal_size_limit = 16777216;
"""
# A new file would fare no better. A page that cannot be read is not among them: a new file does cure that.
_DISK_ERRORS = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_BUSY,
)
_READ_ERRORS = (sqlite3.SQLITE_IOERR_READ, sqlite3.SQLITE_IOERR_SHORT_READ)


class StoreFailed(AttemptlogError):
    """What was not committed is lost."""


class DiskFailed(StoreFailed):
    """The disk is full or failing. The last commit may well be whole."""


class StoreDamaged(StoreFailed):
    """The file does not hold what was written to it."""


class CacheFile:
    """`with file as connection:` is the only way in, so that no error goes unnoticed."""

    def __init__(self, path: Path, schema: str, kibibytes: int, *, draft: bool = False) -> None:
        """A `draft` is thrown away unless it is finished, so it needs no journal."""
        self.path = path
        self.failure: StoreFailed | None = None
        self._script = _SETTINGS.format(kibibytes=kibibytes, journal="OFF" if draft else "WAL") + schema
        self._connection: sqlite3.Connection | None = None

    def __enter__(self) -> sqlite3.Connection:
        self.check()
        if self._connection is None:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._connection = self.connect()
                self._connection.executescript(self._script)
            except Exception as error:
                self._notice(error)
                raise
        return self._connection

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is not None:
            self._notice(error)

    def connect(self) -> sqlite3.Connection:
        # Only this process uses the file, and waiting for a lock would stop its event loop.
        return sqlite3.connect(self.path, timeout=0)

    def check(self) -> None:
        if self.failure is not None:
            raise self.failure.with_traceback(None)

    def damaged(self, problem: str) -> StoreFailed:
        self.failure = StoreDamaged(f"{self.path} is damaged: {problem}")
        return self.failure

    def roll_back(self) -> None:
        """Returns to the last commit, which ends a failure of the disk. Damage lasts until the file is replaced."""
        if isinstance(self.failure, DiskFailed):
            self.close()
            self.failure = None
        with self as connection:
            connection.rollback()

    def replace_with(self, draft: "CacheFile") -> None:
        draft.close()
        self.delete()
        try:
            draft.path.rename(self.path)
        except OSError as error:
            self._notice(error)
        self.failure = None

    def delete(self) -> None:
        self.close()
        try:
            for suffix in ("", "-wal", "-shm"):
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)
        except OSError as error:
            self._notice(error)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _notice(self, error: BaseException) -> None:
        code = getattr(error, "sqlite_errorcode", 0)
        if isinstance(error, OSError) or (code & 0xFF in _DISK_ERRORS and code not in _READ_ERRORS):
            self.failure = DiskFailed(f"cannot use {self.path}: {error}")
            raise self.failure from error
        # SQLite's message can quote a damaged name, and it takes a damaged length for a lack of memory.
        if isinstance(error, sqlite3.Error | UnicodeDecodeError | MemoryError):
            raise self.damaged(str(error) or type(error).__name__) from error
