"""Opening the tables."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import structlog
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from attemptlog.base.errors import BadInput, Misconfigured, Unavailable
from attemptlog.base.settings import Settings
from attemptlog.tables.errors import database_errors as database_errors
from attemptlog_events.chain import Checkpoint
from attemptlog_projections.database import create_engine
from attemptlog_projections.migrate import REVISION, ForeignTables, migrate, stored_revision
from attemptlog_projections.postgres_url import PostgresUrl, is_postgres
from attemptlog_projections.projection import read_checkpoints

logger = structlog.get_logger()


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
    for option in PostgresUrl.parse(url).unenforced if is_postgres(url) else ():
        logger.warning(f"the database URL's {option} is not enforced; sslmode=verify-full verifies the server")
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
