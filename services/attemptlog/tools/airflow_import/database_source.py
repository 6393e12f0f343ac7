"""Airflow's own database, read-only and in one snapshot."""

import sqlite3
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

import asyncpg

from attemptlog.base.errors import BadInput, NotAllowed, Unavailable
from attemptlog.tables.errors import DRIVER_ERRORS, translate
from attemptlog_projections.postgres import connect
from attemptlog_projections.postgres_url import PostgresUrl

_CONNECT_SECONDS: Final = 15
_COLUMNS: Final = (
    "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped"
)


def _select(table: str, columns: Iterable[str]) -> str:
    """The names are constants of this package, never the user's text."""
    return f'SELECT {", ".join(columns)} FROM "{table}"'


class _Postgres:
    stores_utc = True
    omits_empty_tables = False

    def __init__(self, name: str, connection: Any) -> None:
        self.name = name
        self._connection = connection

    async def columns(self, table: str) -> Collection[str] | None:
        return [row[0] for row in await self._connection.fetch(_COLUMNS, f'"{table}"')] or None

    async def rows(self, table: str, columns: Sequence[str]) -> AsyncIterator[tuple[str, Sequence[Any]]]:
        # One serialized Dag can take megabytes.
        prefetch = 10 if table == "serialized_dag" else 2000
        async for row in self._connection.cursor(_select(table, columns), prefetch=prefetch):
            yield table, row


class _Sqlite:
    stores_utc = True
    omits_empty_tables = False

    def __init__(self, name: str, connection: sqlite3.Connection) -> None:
        self.name = name
        self._connection = connection

    async def columns(self, table: str) -> Collection[str] | None:
        try:
            return [
                name for (name,) in self._connection.execute("SELECT name FROM pragma_table_info(?)", [table])
            ] or None
        except sqlite3.Error as error:
            raise BadInput(f"cannot read {self.name}: {error}") from None

    async def rows(self, table: str, columns: Sequence[str]) -> AsyncIterator[tuple[str, Sequence[Any]]]:
        try:
            for number, row in enumerate(self._connection.execute(_select(table, columns)), 1):
                yield f"{table}, row {number}", row
        except sqlite3.Error as error:
            raise BadInput(f"cannot read {table} in {self.name}: {error}") from None


@asynccontextmanager
async def open_sqlite(path: Path) -> AsyncIterator[_Sqlite]:
    try:
        connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=30)
    except sqlite3.Error as error:
        raise BadInput(f"cannot read {path}: {error if path.exists() else 'no such file'}") from None
    with closing(connection):
        connection.execute("BEGIN")
        yield _Sqlite(str(path), connection)


@asynccontextmanager
async def open_postgres(url: PostgresUrl) -> AsyncIterator[_Postgres]:
    numbers = url.numbers | {"connect_timeout": max(url.numbers["connect_timeout"], _CONNECT_SECONDS)}
    try:
        connection = await connect(replace(url, numbers=numbers))
    except DRIVER_ERRORS as error:
        raise _explain(url.name, error) from None
    try:
        await connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        yield _Postgres(url.name, connection)
    except (asyncpg.PostgresError, asyncpg.InterfaceError, ConnectionError) as error:
        raise _explain(url.name, error) from None
    finally:
        connection.terminate()


def _explain(name: str, error: Exception) -> Exception:
    meaning = translate(error)
    kind = next((it for it in (Unavailable, NotAllowed) if isinstance(meaning, it)), BadInput)
    return kind(f"cannot read {name}: {str(error) or type(error).__name__}")
