"""Opening the tables, and what the database's errors mean to us."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

import asyncpg
from sqlalchemy import exc
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from attemptlog.base.errors import AttemptlogError, BadInput, Misconfigured, NotAllowed, Unavailable
from attemptlog.base.settings import Settings
from attemptlog_events.chain import Checkpoint
from attemptlog_projections.database import create_engine
from attemptlog_projections.migrate import REVISION, ForeignTables, migrate, stored_revision
from attemptlog_projections.projection import read_checkpoints

_DRIVER_ERRORS = (exc.DBAPIError, exc.TimeoutError, asyncpg.PostgresError, asyncpg.InterfaceError, OSError)
# SQLSTATE classes: connection, stale plan, rollback, resources, lock not available, shutdown, system.
_PASSING = ("08", "0A", "40", "53", "55", "57", "58")


@asynccontextmanager
async def open_database(settings: Settings) -> AsyncIterator[AsyncEngine]:
    """Connects only when first used, so a service can start while the database is down."""
    _refuse_another_logs_tables(settings)
    if settings.database_url is not None:
        url = settings.database_url.get_secret_value()
    elif settings.kafka_bootstrap_servers:
        raise BadInput("ATTEMPTLOG_DATABASE_URL is not set")
    else:
        url = settings.embedded_database_url
    try:
        engine = create_engine(url, settings.database_schema)
    except ValueError as error:
        raise BadInput(f"ATTEMPTLOG_DATABASE_URL: {error}") from None
    try:
        yield engine
    finally:
        await engine.dispose()


def _refuse_another_logs_tables(settings: Settings) -> None:
    if (tables := settings.sqlite_file) is None or settings.kafka_bootstrap_servers:
        return
    beside, own = tables.parent / settings.embedded_log.name, settings.embedded_log
    if beside.exists() and own.exists() and not beside.samefile(own):
        raise BadInput(
            f"ATTEMPTLOG_DATABASE_URL names {tables}, which belongs to another data folder than {own.parent}"
        )


@contextmanager
def database_errors() -> Iterator[None]:
    """Raises Unavailable for what may pass, and Misconfigured or NotAllowed for what will not."""
    try:
        yield
    except _DRIVER_ERRORS as error:
        if (translated := _translate(error)) is None:
            raise
        raise translated from error


def _translate(error: Exception) -> AttemptlogError | None:
    cause = getattr(error, "orig", None) or error
    code = getattr(cause, "sqlstate", None) or ""
    detail = str(cause).partition("\n")[0] or type(cause).__name__
    if code.startswith("28") or code == "42501":
        return NotAllowed(f"the database refused us: {detail}")
    if code == "3D000":
        return Misconfigured(f"the database does not exist: {detail}")
    if code == "42P01" or "no such table" in detail:
        return Misconfigured(f"a table is missing; run `attemptlog init`, or `rebuild` if it was dropped: {detail}")
    if not code or code.startswith(_PASSING):
        return Unavailable(f"the database did not answer: {detail}")
    return None


@asynccontextmanager
async def reading(engine: AsyncEngine) -> AsyncIterator[AsyncConnection]:
    with database_errors():
        async with engine.connect() as connection:
            yield connection


async def create_tables(engine: AsyncEngine, settings: Settings) -> None:
    await _verify_encoding(engine)
    try:
        with database_errors():
            await migrate(engine, settings.database_schema)
    except ForeignTables as error:
        raise Misconfigured(f"{error}; choose another with ATTEMPTLOG_DATABASE_SCHEMA") from None
    await verify_tables(engine)


async def _verify_encoding(engine: AsyncEngine) -> None:
    """In any other, a single run id could stop the projector."""
    if engine.dialect.name == "postgresql":
        async with reading(engine) as connection:
            encoding = (await connection.exec_driver_sql("SHOW server_encoding")).scalar_one()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise Misconfigured(f"the database's encoding is {encoding}, which cannot hold every id; it needs UTF8")


async def verify_tables(engine: AsyncEngine) -> None:
    with database_errors():
        revision = await stored_revision(engine)
    if revision is None or revision < REVISION:
        raise Misconfigured("the tables are absent or out of date; run `attemptlog init`")
    if revision > REVISION:
        raise Misconfigured(f"the tables have revision {revision} and this release knows {REVISION}; upgrade")


async def wait_for_tables(engine: AsyncEngine, heads: Mapping[int, Checkpoint], timeout: float) -> None:
    """Returns once the tables include these heads."""
    deadline = asyncio.get_running_loop().time() + timeout
    pause = 0.002
    while True:
        async with reading(engine) as connection:
            projected = await read_checkpoints(connection)
        if all(head.sequence <= (projected[p].sequence if p in projected else 0) for p, head in heads.items()):
            return
        if asyncio.get_running_loop().time() > deadline:
            raise Unavailable("the tables are behind the decisions; is a projector running?")
        await asyncio.sleep(pause)
        pause = min(pause * 2, 0.1)
