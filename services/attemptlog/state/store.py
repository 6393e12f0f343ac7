"""One partition's state on local disk, behind a bounded cache. It is derived data: losing it costs only a restore."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, get_args
from uuid import UUID

import msgspec

from attemptlog.state.sequencer import Progress
from attemptlog_events.events import LockEvent, SlotTaken, ValuesDeleted, ValueStored
from attemptlog_events.state import ArchivedAttempt, Slot, TaskState

# Snapshots carry these tables' rows as they are, so the columns are part of the snapshot format.
Table = Literal["task", "archive", "value", "slot"]
Rows = list[tuple[Any, ...]]
_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA cache_size = -4096;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA journal_size_limit = 16777216;
CREATE TABLE IF NOT EXISTS progress (id INTEGER PRIMARY KEY, progress BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS task (key TEXT PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS archive (
    key TEXT, try_number INTEGER, attempt_id BLOB NOT NULL, attempt BLOB NOT NULL, PRIMARY KEY (key, try_number)
);
CREATE INDEX IF NOT EXISTS archive_by_id ON archive (key, attempt_id);
CREATE TABLE IF NOT EXISTS value (
    key TEXT, try_number INTEGER, kind TEXT, name TEXT, value BLOB NOT NULL, PRIMARY KEY (key, try_number, kind, name)
);
CREATE TABLE IF NOT EXISTS slot (key TEXT, token INTEGER, slot BLOB NOT NULL, PRIMARY KEY (key, token));
"""
_CACHED_TASKS = 2000
_CACHED_BYTES = 2 * 1024 * 1024
_SCRATCH_SCALE = 4
_PAGE_BYTES = 256 * 1024

_encode = msgspec.json.Encoder().encode
decode_state = msgspec.json.Decoder(TaskState).decode
decode_slot = msgspec.json.Decoder(Slot).decode
decode_archived = msgspec.json.Decoder(ArchivedAttempt).decode


class DiskStore:
    """Changes are provisional until `commit`, which saves them together with the progress that they reflect."""

    def __init__(self, path: Path, *, scratch: bool = False) -> None:
        """A `scratch` store is its process's only one and is thrown away, so it caches more and never syncs."""
        self._path = path
        self._scale = _SCRATCH_SCALE if scratch else 1
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._db = self._open()
        except sqlite3.DatabaseError:
            for suffix in ("", "-wal", "-shm"):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            self._db = self._open()
        if scratch:
            self._db.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -16384")
        # The tasks touched since the last write to disk, and those of the period before.
        self._changed: dict[str, TaskState] = {}
        self._recent: dict[str, TaskState] = {}
        self._loaded_bytes = 0
        self._absent: str | None = None

    def get(self, key: str) -> TaskState | None:
        state = self._changed.get(key) or self._recent.get(key)
        if state is not None or key == self._absent:
            return state
        row = self._db.execute("SELECT state FROM task WHERE key=?", (key,)).fetchone()
        if row is None:
            self._absent = key
            return None
        self._loaded_bytes += len(row[0])
        state = self._recent[key] = decode_state(row[0])
        return state

    def put(self, key: str, state: TaskState) -> None:
        self._changed[key] = state
        self._absent = None
        if len(self._changed) >= _CACHED_TASKS * self._scale or self._loaded_bytes >= _CACHED_BYTES:
            self._write_changed()

    def archive(self, key: str, attempt: ArchivedAttempt) -> None:
        row = (key, attempt.try_number, attempt.attempt_id.bytes, _encode(attempt))
        self._db.execute("INSERT INTO archive VALUES (?, ?, ?, ?)", row)

    def archived_try(self, key: str, attempt_id: UUID) -> int | None:
        query = "SELECT try_number FROM archive WHERE key=? AND attempt_id=?"
        row = self._db.execute(query, (key, attempt_id.bytes)).fetchone()
        return None if row is None else int(row[0])

    def has_archived(self, key: str, try_number: int) -> bool:
        query = "SELECT 1 FROM archive WHERE key=? AND try_number=?"
        return self._db.execute(query, (key, try_number)).fetchone() is not None

    def change_value(self, key: str, change: ValueStored | ValuesDeleted) -> None:
        where = (key, change.try_number, change.kind, change.key)
        if isinstance(change, ValueStored):
            self._db.execute("REPLACE INTO value VALUES (?, ?, ?, ?, ?)", (*where, _encode(change.value)))
        else:
            self._db.execute(
                "DELETE FROM value WHERE key=? AND try_number=? AND kind=? AND name=ifnull(?, name)", where
            )

    def slots(self, lock: str) -> list[Slot]:
        return [decode_slot(slot) for (slot,) in self._db.execute("SELECT slot FROM slot WHERE key=?", (lock,))]

    def change_slot(self, change: LockEvent) -> None:
        if isinstance(change, SlotTaken):
            slot = change.slot
            self._db.execute("INSERT INTO slot VALUES (?, ?, ?)", (slot.lock, slot.token, _encode(slot)))
        else:
            self._db.execute("DELETE FROM slot WHERE key=? AND token=?", (change.lock, change.token))

    def saved_progress(self) -> Progress | None:
        row = self._db.execute("SELECT progress FROM progress").fetchone()
        return None if row is None else msgspec.json.decode(row[0], type=Progress)

    def commit(self, progress: Progress) -> None:
        self._write_changed()
        self._db.execute("REPLACE INTO progress VALUES (1, ?)", (_encode(progress),))
        self._db.commit()

    def roll_back(self) -> None:
        self._db.rollback()
        self._changed, self._recent, self._loaded_bytes, self._absent = {}, {}, 0, None

    def empty(self) -> None:
        self.roll_back()
        for table in ("progress", *get_args(Table)):
            self._db.execute(f"DELETE FROM {table}")

    def load(self, table: Table, rows: Rows) -> None:
        self._db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)

    def size(self) -> int:
        """About how many rows a snapshot would hold."""
        counts = (self._db.execute(f"SELECT max(rowid) FROM {table}").fetchone()[0] for table in get_args(Table))
        return sum(count or 0 for count in counts)

    def committed_rows(self) -> Iterator[tuple[Table, Rows]]:
        """Pages of everything as of the last commit before the first page, whatever is committed meanwhile."""
        with closing(sqlite3.connect(self._path)) as reader:
            reader.execute("BEGIN")
            for table in get_args(Table):
                page: Rows = []
                size = 0
                for row in reader.execute(f"SELECT * FROM {table}"):
                    page.append(row)
                    size += len(row[-1]) + len(row[0])
                    if size >= _PAGE_BYTES:
                        yield table, page
                        page, size = [], 0
                if page:
                    yield table, page

    def close(self) -> None:
        self._db.close()

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path)
        connection.executescript(_SCHEMA)
        return connection

    def _write_changed(self) -> None:
        rows = [(key, _encode(state)) for key, state in self._changed.items()]
        self._db.executemany("INSERT INTO task VALUES (?, ?) ON CONFLICT DO UPDATE SET state=excluded.state", rows)
        fits = sum(len(state) for _, state in rows) <= _CACHED_BYTES
        self._changed, self._recent, self._loaded_bytes = {}, self._changed if fits else {}, 0
