"""The writers' disks: real SQLite files, whose writes fail and whose contents rot."""

import sqlite3
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from attemptlog.state import seals, store
from attemptlog.state.cache_file import CacheFile
from attemptlog.writer import partition

_ONE_ROW = "WHERE rowid = (SELECT rowid FROM {table} LIMIT 1 OFFSET ? % max(1, (SELECT count(*) FROM {table})))"
_DAMAGE = [
    ("task", """UPDATE task SET state = CAST(replace(state, '"max_tries":', '"max_tries":1') AS BLOB)"""),
    ("task", """UPDATE task SET state = CAST(replace(state, '"try_number":1', '"try_number":3') AS BLOB)"""),
    ("task", "UPDATE OR IGNORE task SET key = upper(key)"),
    ("archive", "UPDATE OR IGNORE archive SET try_number = try_number + 64"),
    ("value", "UPDATE value SET value = CAST('100' AS BLOB)"),
    ("seal", "UPDATE seal SET seal = seal + 1"),
    *((table, f"DELETE FROM {table}") for table in ("task", "task", "archive", "value", "slot", "seal", "summary")),
]
_PAGE_BYTES = 4096


@contextmanager
def faulty_disks(world):
    """Sizes are shrunk, so that a few tasks meet the evictions, commits and shared ranges that a million would."""
    sizes = [
        (store, "_CACHED_BYTES", world.random.choice((1500, store._CACHED_BYTES))),
        (partition, "_COMMIT_AFTER_BYTES", world.random.choice((5000, 5000, partition._COMMIT_AFTER_BYTES))),
        (seals, "_RANGE_BITS", 60),
        (seals, "_RANGES", 8),
    ]
    connect = CacheFile.connect
    with ExitStack() as patches:
        for size in sizes:
            patches.enter_context(patch.object(*size))
        patches.enter_context(patch.object(CacheFile, "connect", lambda file: _Connection(world, connect(file))))
        yield


def zero_a_page(world, folder):
    """Of a writer that is not running."""
    if files := sorted(path for path in folder.rglob("*.db") if path.stat().st_size):
        path = world.random.choice(files)
        with path.open("r+b") as file:
            file.seek(world.random.randrange(path.stat().st_size // _PAGE_BYTES) * _PAGE_BYTES)
            file.write(bytes(_PAGE_BYTES))


class _Connection:
    def __init__(self, world, real):
        self._world = world
        self._real = real
        self.executescript, self.rollback, self.close = real.executescript, real.rollback, real.close

    def execute(self, statement, values=()):
        if not statement.lstrip().startswith(("SELECT", "BEGIN")):
            self._write("failed write", 0.01)
        elif self._world.fault("failed disk read", 0.003):
            raise _error("disk I/O error", sqlite3.SQLITE_IOERR_READ)
        return self._real.execute(statement, values)

    def executemany(self, statement, rows):
        self._real.executemany(statement, rows[:1])
        self._write("failed write", 0.01)
        self._real.executemany(statement, rows[1:])

    def commit(self):
        self._write("failed commit", 0.12)
        self._real.commit()
        if self._world.fault("lost commit acknowledgement", 0.02):
            raise _error("disk I/O error", sqlite3.SQLITE_IOERR_WRITE)
        if self._world.fault("damaged row", 0.15):
            table, change = self._world.random.choice(_DAMAGE)
            self._real.execute(f"{change} {_ONE_ROW.format(table=table)}", (self._world.random.randrange(99),))
            self._real.commit()

    def _write(self, fault, rate):
        """SQLite undoes the whole transaction or only the statement, as it sees fit."""
        if self._world.fault(fault, rate):
            if self._world.random.random() < 0.7:
                self._real.rollback()
            raise _error("database or disk is full", sqlite3.SQLITE_FULL)


def _error(message, code):
    error = sqlite3.OperationalError(message)
    error.sqlite_errorcode = code
    return error
