"""Airflow's own database, read-only and in one snapshot."""

import sqlite3
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any, Final

import asyncpg
from sqlalchemy import URL

from attemptlog.base.errors import BadInput, NotAllowed, Unavailable

_CONNECT_SECONDS: Final = 15
# libpq's own options, which asyncpg would send to the server as settings.
_CLIENT_OPTIONS: Final = (
    "channel_binding",
    "connect_timeout",
    "gssencmode",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "tcp_user_timeout",
)
_COLUMNS: Final = (
    "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped"
)


def _select(table: str, columns: Iterable[str]) -> str:
    """The names are constants of this package, never the user's text."""
    return f'SELECT {", ".join(columns)} FROM "{table}"'


class _Postgres:
    stores_utc = True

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
async def open_postgres(url: URL) -> AsyncIterator[_Postgres]:
    name = URL.create("postgresql", host=url.host, port=url.port, database=url.database).render_as_string()
    dsn = url.set(drivername="postgresql").difference_update_query(_CLIENT_OPTIONS).render_as_string(False)
    try:
        connection = await asyncpg.connect(dsn, timeout=_CONNECT_SECONDS, statement_cache_size=0)
    except (ValueError, OverflowError):
        raise BadInput(f"the URL of {name} has a port or an option that is not valid") from None
    except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError) as error:
        raise _explain(name, error) from None
    try:
        await connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        yield _Postgres(name, connection)
    except (asyncpg.PostgresError, asyncpg.InterfaceError, ConnectionError) as error:
        raise _explain(name, error) from None
    finally:
        connection.terminate()


def _explain(name: str, error: Exception) -> Exception:
    code = getattr(error, "sqlstate", None) or ""
    message = f"cannot read {name}: {str(error) or type(error).__name__}"
    if code.startswith("28") or code == "42501":
        return NotAllowed(message)
    return BadInput(message) if code.startswith(("22", "3D", "42")) else Unavailable(message)
