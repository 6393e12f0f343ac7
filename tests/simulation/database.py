"""A real SQLite database behind the few calls of an AsyncEngine that we use. The real one's thread would race."""

from contextlib import asynccontextmanager
from functools import cache

from sqlalchemy import StaticPool, create_engine

from attemptlog.base.errors import Unavailable
from attemptlog_projections.migrate import _upgrade
from attemptlog_projections.tables import TABLES


@cache
def _migrated():
    engine = create_engine("sqlite://", poolclass=StaticPool)
    with engine.begin() as connection:
        _upgrade(connection, "main")
    return engine


def empty_database():
    """Runs share one engine, because migrating and compiling statements take longer than a run does."""
    with _migrated().begin() as connection:
        for table in TABLES.metadata.tables.values():
            connection.execute(table.delete())
    return _migrated()


class FaultyEngine:
    """No transaction is ever suspended, so each is atomic and isolated. Faults come before and after it."""

    def __init__(self, database, process):
        self.dialect = database.dialect
        self._database = database
        self._process = process

    @asynccontextmanager
    async def connect(self):
        await self._travel("database is down", 0.02)
        with self._database.connect() as connection:
            yield _Connection(connection)

    @asynccontextmanager
    async def begin(self):
        await self._travel("database is down", 2)
        with self._database.begin() as connection:
            yield _Connection(connection)
        self._process.world.note(self._process.name, "committed")
        await self._travel("lost commit reply", 0.3)

    async def _travel(self, fault, slowest):
        world = self._process.world
        await self._process.wait(world.random.uniform(0, slowest))
        if world.fault(fault, 0.06, self._process.name):
            raise Unavailable("a simulated fault")


class _Connection:
    def __init__(self, connection):
        self.dialect = connection.dialect
        self._connection = connection

    async def execute(self, *arguments):
        return self._connection.execute(*arguments)

    async def exec_driver_sql(self, *arguments):
        return self._connection.exec_driver_sql(*arguments)

    async def run_sync(self, function, *arguments):
        return function(self._connection, *arguments)
