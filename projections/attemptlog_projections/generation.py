"""Telling a rebuilt table from the one that it replaced."""

from sqlalchemy import Table
from sqlalchemy.ext.asyncio import AsyncConnection


async def table_generation(connection: AsyncConnection, table: Table) -> int:
    """Changes whenever the table is replaced, so that rows cached from the old one can be dropped."""
    postgres = connection.dialect.name == "postgresql"
    query = f"SELECT to_regclass('{table.name}')::oid" if postgres else "PRAGMA schema_version"
    return int((await connection.exec_driver_sql(query)).scalar_one() or 0)
