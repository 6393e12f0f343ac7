"""Bringing the tables up to this release's revision."""

from sqlalchemy import Connection, inspect, text
from sqlalchemy.ext.asyncio import AsyncEngine
from sqlalchemy.schema import CreateSchema

REVISION = "0008"
# Not Alembic's usual name, which a neighbour in the same database may use.
VERSION_TABLE = "attemptlog_version"
_MIGRATION_LOCK = 0x61746C67


class ForeignTables(Exception):
    """The schema has tables of our names that we did not create."""


async def migrate(engine: AsyncEngine, schema: str) -> None:
    async with engine.begin() as connection:
        await connection.run_sync(_upgrade, schema)


async def stored_revision(engine: AsyncEngine) -> str | None:
    async with engine.connect() as connection:
        return await connection.run_sync(_revision)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return revision


def _upgrade(connection: Connection, schema: str) -> None:
    if connection.dialect.name == "postgresql":
        # Another `init` may be migrating, and a large table takes a while.
        connection.execute(text("SET LOCAL lock_timeout = 0"))
        connection.execute(text("SELECT pg_advisory_xact_lock(:lock)"), {"lock": _MIGRATION_LOCK})
        if not inspect(connection).has_schema(schema):
            connection.execute(CreateSchema(schema))
    revision = _revision(connection)
    if revision is not None and revision >= REVISION:
        return
    if revision is None and inspect(connection).has_table("task_instance"):
        raise ForeignTables(f"the schema {schema} already has a task_instance table that is not attemptlog's")

    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "attemptlog_projections:migrations")
    command.upgrade(config, REVISION)
