"""A store's tables. Whatever is read from them, and whatever is found absent, is checked against its seal."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any, Literal, NamedTuple, get_args
from zlib import crc32

import msgspec
import zstandard
from msgspec import Struct

from attemptlog.state import seals
from attemptlog.state.cache_file import CacheFile
from attemptlog.state.seals import MODULUS, Seals

# Snapshots carry these tables' rows as they are, so the columns are part of the snapshot format.
Table = Literal["task", "archive", "value", "slot", "successor"]
Row = tuple[Any, ...]
Rows = list[Row]
Pages = Generator[tuple[Table, Rows], None, None]
SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS progress (id INTEGER PRIMARY KEY, progress BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS summary (id INTEGER PRIMARY KEY, summary BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS task (key TEXT PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS archive (
    key TEXT, try_number INTEGER, attempt_id BLOB NOT NULL, attempt BLOB NOT NULL, PRIMARY KEY (key, try_number)
);
CREATE INDEX IF NOT EXISTS archive_by_id ON archive (key, attempt_id);
CREATE TABLE IF NOT EXISTS value (
    key TEXT, try_number INTEGER, kind TEXT, name TEXT, value BLOB NOT NULL, PRIMARY KEY (key, try_number, kind, name)
);
CREATE TABLE IF NOT EXISTS slot (key TEXT, token INTEGER, slot BLOB NOT NULL, PRIMARY KEY (key, token));
CREATE TABLE IF NOT EXISTS successor (key TEXT PRIMARY KEY, until INTEGER NOT NULL, successor BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS successor_by_time ON successor (until);
{seals.SCHEMA}
COMMIT;
"""
_PAGE_BYTES = 256 * 1024
_pack = msgspec.msgpack.Encoder().encode


class LookUp(NamedTuple):
    """A way to find rows. Each is sealed, so adding or changing one needs a new `_VERSION`."""

    table: Table
    where: str
    columns: tuple[int, ...]


TASK = LookUp("task", "key=?", (0,))
TRY = LookUp("archive", "key=? AND try_number=?", (0, 1))
ATTEMPT = LookUp("archive", "key=? AND attempt_id=?", (0, 2))
VALUE = LookUp("value", "key=? AND try_number=? AND kind=? AND name=?", (0, 1, 2, 3))
VALUES = LookUp("value", "key=? AND try_number=? AND kind=?", (0, 1, 2))
SLOT = LookUp("slot", "key=? AND token=?", (0, 1))
SLOTS = LookUp("slot", "key=?", (0,))
SUCCESSOR = LookUp("successor", "key=?", (0,))
_LOOK_UPS = {
    "task": [TASK],
    "archive": [TRY, ATTEMPT],
    "value": [VALUE, VALUES],
    "slot": [SLOT, SLOTS],
    "successor": [SUCCESSOR],
}
_VERSION = 1


class _Summary(Struct, frozen=True):
    label: bytes | None = None
    rows: int = 0
    total: int = 0
    salt: bytes | None = None
    sums: bytes | None = None


def checksum(row: Row) -> int:
    """Never zero, which stands for no row."""
    return crc32(_pack(row)) % (MODULUS - 1) + 1


class SealedTables:
    """Begins at the file's last commit."""

    def __init__(self, file: CacheFile) -> None:
        self._file = file
        summary = self._read_summary()
        self._seals = Seals(file, summary.salt, summary.sums)
        self.label, self.rows, self._total = summary.label, summary.rows, summary.total
        self._committed_total = summary.total

    def select(self, look_up: LookUp, *values: object) -> Rows:
        return list(self._matching(look_up, values))

    def insert(self, table: Table, rows: Rows) -> None:
        with self._file as connection:
            connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
        for row in rows:
            self._account(table, row, checksum(row))
        self.rows += len(rows)

    def put_tasks(self, rows: Rows, replaced: list[int]) -> None:
        """`replaced` has the checksums of the rows as they were selected, which saves reading them again."""
        with self._file as connection:
            connection.executemany(
                "INSERT INTO task VALUES (?, ?) ON CONFLICT DO UPDATE SET state=excluded.state", rows
            )
        for row, before in zip(rows, replaced, strict=True):
            self._account("task", row, checksum(row) - before)
        self.rows += replaced.count(0)

    def delete(self, look_up: LookUp, *values: object) -> None:
        # Only the last column is large, and no look-up uses it.
        found = [(row[:-1], checksum(row)) for row in self._matching(look_up, values)]
        if found:
            with self._file as connection:
                connection.execute(f"DELETE FROM {look_up.table} WHERE {look_up.where}", values)
        for row, amount in found:
            self._account(look_up.table, row, -amount)
        self.rows -= len(found)

    def delete_where(self, look_up: LookUp, where: str, *values: object) -> None:
        """For a condition that has no seal. A row that damage hides from it stays sealed, so its loss still shows."""
        with self._file as connection:
            columns = ", ".join(term.removesuffix("=?") for term in look_up.where.split(" AND "))
            found = connection.execute(f"SELECT {columns} FROM {look_up.table} WHERE {where}", values).fetchall()
        for place in set(found):
            self.delete(look_up, *place)

    def commit(self, label: bytes) -> None:
        self._seals.write()
        summary = _Summary(label, self.rows, self._total, self._seals.salt, self._seals.sums.tobytes())
        packed = zstandard.compress(_pack(summary), 1)
        with self._file as connection:
            connection.execute("REPLACE INTO summary VALUES (1, ?, ?)", (packed, checksum((_VERSION, packed))))
            connection.commit()
        self.label, self._committed_total = label, self._total

    def committed_pages(self) -> Pages:
        """As of the last commit before the first page. Damage shows only after the last, so use none until then."""
        unseen = self._committed_total
        with closing(unchecked_pages(self._file)) as pages:
            for table, rows in pages:
                unseen -= sum(map(checksum, rows))
                yield table, rows
        if unseen:
            raise self._file.damaged("its rows do not add up")

    def _matching(self, look_up: LookUp, values: Row) -> Iterator[Row]:
        unseen = self._seals.read(self._seals.address((look_up.table, look_up.where, *values)))
        with self._file as connection:
            for row in connection.execute(f"SELECT * FROM {look_up.table} WHERE {look_up.where}", values):
                unseen -= checksum(row)
                yield row
        if unseen % MODULUS:
            raise self._file.damaged(f"what its table {look_up.table} holds for {values[0]!r} is not what was written")

    def _account(self, table: Table, row: Row, amount: int) -> None:
        self._total += amount
        for _, where, columns in _LOOK_UPS[table]:
            self._seals.add(self._seals.address((table, where, *[row[column] for column in columns])), amount)

    def _read_summary(self) -> _Summary:
        with self._file as connection:
            found = connection.execute("SELECT summary, checksum FROM summary").fetchone()
        if found is None:
            return _Summary()
        if found[1:] != (checksum((_VERSION, found[0])),):
            raise self._file.damaged("its summary is not what this release writes")
        return msgspec.msgpack.decode(zstandard.decompress(found[0]), type=_Summary)


def unchecked_pages(file: CacheFile) -> Pages:
    """Read in a transaction of their own, so that commits may go on meanwhile."""
    with file, closing(file.connect()) as reader:
        reader.execute("BEGIN")
        for table in get_args(Table):
            page: Rows = []
            size = 0
            for row in reader.execute(f"SELECT * FROM {table}"):
                if type(row[0]) is not str or type(row[-1]) is not bytes:
                    raise file.damaged(f"a row of its table {table} has the wrong types")
                page.append(row)
                size += len(row[0]) + len(row[-1])
                if size >= _PAGE_BYTES:
                    yield table, page
                    page, size = [], 0
            if page:
                yield table, page
