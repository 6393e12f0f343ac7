"""Connecting to the tables' database."""

from typing import Any

from sqlalchemy import URL, Connection, event, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from attemptlog_projections.postgres import postgres_engine
from attemptlog_projections.postgres_url import PostgresUrl, is_postgres


def create_engine(url: str, schema: str = "public") -> AsyncEngine:
    """Takes `postgresql://` and `sqlite:///` URLs, with or without a driver's name. Raises ValueError for others."""
    if is_postgres(url):
        return postgres_engine(PostgresUrl.parse(url), schema)
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise ValueError("the database URL is not a URL") from None
    if parsed.get_backend_name() == "sqlite":
        return _sqlite_engine(parsed)
    raise ValueError(f"the database URL must begin with postgresql:// or sqlite:///, not {parsed.drivername}://")


def _sqlite_engine(url: URL) -> AsyncEngine:
    engine = create_async_engine(
        url.set(drivername="sqlite+aiosqlite"), connect_args={"timeout": 30}, hide_parameters=True
    )

    @event.listens_for(engine.sync_engine, "connect")
    def configure(connection: Any, record: object) -> None:
        connection.isolation_level = None
        cursor = connection.cursor()
        cursor.execute("PRAGMA journal_mode = WAL")
        # A commit lost with the machine is projected again from the log.
        cursor.execute("PRAGMA synchronous = NORMAL")
        cursor.close()

    @event.listens_for(engine.sync_engine, "begin")
    def begin(connection: Connection) -> None:
        # Left to itself, the driver would run reads and DDL outside any transaction.
        connection.exec_driver_sql("BEGIN")

    return engine
