"""Which stream the tables belong to."""

from sqlalchemy import Column, Connection, MetaData, PrimaryKeyConstraint, SmallInteger, Table, Text, inspect, select
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_projections.bulk import OnConflict, write_rows

# It has one row at most, whose `id` is 1.
STREAM = Table(
    "attemptlog_stream",
    MetaData(),
    Column("id", SmallInteger, nullable=False, autoincrement=False),
    Column("stream_id", Text, nullable=False),
    PrimaryKeyConstraint("id", name="attemptlog_stream_pkey"),
)


def stored_stream(connection: Connection) -> str | None:
    """None for tables that no stream has claimed, such as those of release 0.1."""
    return connection.scalar(select(STREAM.c.stream_id)) if inspect(connection).has_table(STREAM.name) else None


async def store_stream(connection: AsyncConnection, stream_id: str, on_conflict: OnConflict = "fail") -> None:
    await connection.run_sync(STREAM.create, checkfirst=True)
    await write_rows(connection, STREAM, [(1, stream_id)], on_conflict)
