"""One partition's state on local disk, behind a bounded cache. It is derived data: losing it costs only a restore."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import UUID

import msgspec
from msgspec import Struct

from attemptlog.state import residue
from attemptlog.state import sealed_tables as sealed
from attemptlog.state.cache_file import CacheFile
from attemptlog.state.sealed_tables import Pages, SealedTables, checksum
from attemptlog.state.sealed_tables import Rows as Rows
from attemptlog.state.sealed_tables import Table as Table
from attemptlog.state.sequencer import Progress
from attemptlog_events.events import LockEvent, SlotTaken, ValuesDeleted, ValueStored
from attemptlog_events.state import ArchivedAttempt, Slot, Successor, TaskState

_CACHED_BYTES = 4 * 1024 * 1024
_ENTRY_OVERHEAD = 500
_SCRATCH_SCALE = 4

_encode = msgspec.json.Encoder().encode
decode_state = msgspec.json.Decoder(TaskState).decode
decode_archived = msgspec.json.Decoder(ArchivedAttempt).decode
decode_slot = msgspec.json.Decoder(Slot).decode
decode_successor = msgspec.json.Decoder(Successor).decode


def decode_value(row: sealed.Row) -> ValueStored:
    _, try_number, kind, name, value = row
    return ValueStored(try_number, kind, name, msgspec.json.decode(value))


class LastCommand(Struct, frozen=True):
    """Enough to know the last decided command again, even after its decision has expired."""

    digest: str
    log_time: int | None = None


class Saved(Struct, frozen=True):
    progress: Progress
    stream_id: str | None = None
    last_command: LastCommand | None = None


class _Cached(Struct, gc=False):
    state: TaskState | None
    weight: int
    # Of the row in the file. Zero if there is none.
    checksum: int


class DiskStore:
    """Changes are provisional until `commit`, which saves them together with the progress that they reflect.

    Any method may raise StoreFailed. From then on all do, until `roll_back`, or after damage until a `replacement`.
    """

    def __init__(self, path: Path, *, scratch: bool = False, draft: bool = False) -> None:
        """A `scratch` store is its process's only one, so it caches more."""
        self._budget = _CACHED_BYTES * (_SCRATCH_SCALE if scratch else 1)
        self.file = CacheFile(path, sealed.SCHEMA, self._budget // 1024, draft=draft)
        self._cached: dict[str, _Cached] = {}
        self._changed: dict[str, bytes] = {}
        self._weight = 0

    def get(self, key: str) -> TaskState | None:
        self.file.check()
        return (self._cached.get(key) or self._fetch(key)).state

    def put(self, key: str, state: TaskState) -> None:
        entry = self._cached.get(key) or self._fetch(key)
        encoded = self._changed[key] = _encode(state)
        weight = _ENTRY_OVERHEAD + len(key) + len(encoded)
        self._weight += weight - entry.weight
        entry.state, entry.weight = state, weight
        if self._weight > self._budget:
            self._make_room()

    def archive(self, key: str, attempt: ArchivedAttempt) -> None:
        self._tables.insert("archive", [(key, attempt.try_number, attempt.attempt_id.bytes, _encode(attempt))])

    def archived_try(self, key: str, attempt_id: UUID) -> int | None:
        rows = self._tables.select(sealed.ATTEMPT, key, attempt_id.bytes)
        return int(rows[0][1]) if rows else None

    def has_archived(self, key: str, try_number: int) -> bool:
        return bool(self._tables.select(sealed.TRY, key, try_number))

    def change_value(self, key: str, change: ValueStored | ValuesDeleted) -> None:
        where = (key, change.try_number, change.kind)
        if change.key is None:
            self._tables.delete(sealed.VALUES, *where)
        else:
            self._tables.delete(sealed.VALUE, *where, change.key)
        if isinstance(change, ValueStored):
            self._tables.insert("value", [(*where, change.key, _encode(change.value))])

    def log_digest(self, key: str, try_number: int, dispatch: str) -> Any:
        rows = self._tables.select(sealed.VALUE, key, try_number, "log", dispatch)
        return decode_value(rows[0]).value if rows else None

    def forget(self, key: str, successor: Successor | None, now: int) -> None:
        with self.file:
            if not residue.note_of(self.file.path).exists():
                residue.note(self.file.path, saved.progress.head.offset if (saved := self.saved()) else -1)
        self._changed.pop(key, None)
        if (entry := self._cached.pop(key, None)) is not None:
            self._weight -= entry.weight
        self._tables.delete(sealed.TASK, key)
        self._tables.delete_where(sealed.TRY, "key=?", key)
        self._tables.delete_where(sealed.VALUES, "key=?", key)
        if successor is not None:
            self.put_successor(key, successor)
        self._tables.delete_where(sealed.SUCCESSOR, "until<?", now)

    def successor(self, key: str) -> Successor | None:
        rows = self._tables.select(sealed.SUCCESSOR, key)
        return decode_successor(rows[0][-1]) if rows else None

    def put_successor(self, key: str, successor: Successor) -> None:
        self._tables.delete(sealed.SUCCESSOR, key)
        self._tables.insert("successor", [(key, successor.until, _encode(successor))])

    def slots(self, lock: str) -> list[Slot]:
        return [decode_slot(row[-1]) for row in sorted(self._tables.select(sealed.SLOTS, lock))]

    def change_slot(self, change: LockEvent) -> None:
        if isinstance(change, SlotTaken):
            self._tables.insert("slot", [(change.slot.lock, change.slot.token, _encode(change.slot))])
        else:
            self._tables.delete(sealed.SLOT, change.lock, change.token)

    def saved(self) -> Saved | None:
        """What the last commit was for, if the file has a sealed one."""
        label = self._tables.label
        return None if label is None else msgspec.json.decode(label, type=Saved)

    def commit(self, progress: Progress, stream_id: str | None = None, last_command: LastCommand | None = None) -> None:
        self._write_changed()
        with self.file as connection:
            # Releases without seals read this row, and without it would take the file for empty.
            connection.execute("REPLACE INTO progress VALUES (1, ?)", (_encode(progress),))
        self._tables.commit(_encode(Saved(progress, stream_id, last_command)))

    def roll_back(self) -> None:
        self._drop_cache()
        self.file.roll_back()

    @contextmanager
    def replacement(self) -> Iterator["DiskStore"]:
        """An empty store to `load` and `commit`. It takes this one's place if the block ends well."""
        with closing(DiskStore(self.file.path.with_suffix(".new"), draft=True)) as draft:
            draft.file.delete()
            try:
                yield draft
                self._drop_cache()
                self.file.replace_with(draft.file)
            finally:
                draft.file.delete()

    def load(self, table: Table, rows: Rows) -> None:
        self._tables.insert(table, rows)

    def size(self) -> int:
        """About how many rows a snapshot would hold."""
        return self._tables.rows

    def committed_rows(self) -> Pages:
        """Pages of everything as of the last commit before the first page, whatever is committed meanwhile."""
        return self._tables.committed_pages()

    def close(self) -> None:
        self.file.close()

    @cached_property
    def _tables(self) -> SealedTables:
        return SealedTables(self.file)

    def _drop_cache(self) -> None:
        self._cached, self._changed, self._weight = {}, {}, 0
        self.__dict__.pop("_tables", None)

    def _fetch(self, key: str) -> _Cached:
        if self._weight > self._budget:
            self._make_room()
        entry = _Cached(None, _ENTRY_OVERHEAD + len(key), 0)
        for row in self._tables.select(sealed.TASK, key):
            entry = _Cached(decode_state(row[1]), entry.weight + len(row[1]), checksum(row))
        self._cached[key] = entry
        self._weight += entry.weight
        return entry

    def _make_room(self) -> None:
        self._write_changed()
        for key in list(self._cached):
            if self._weight <= self._budget // 2:
                break
            self._weight -= self._cached.pop(key).weight

    def _write_changed(self) -> None:
        rows: Rows = list(self._changed.items())
        self._tables.put_tasks(rows, [self._cached[key].checksum for key in self._changed])
        for row in rows:
            self._cached[row[0]].checksum = checksum(row)
        self._changed = {}
