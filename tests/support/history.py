"""Reaching a stack's tables directly."""

from sqlalchemy import select

from attemptlog.tables.database import open_database
from attemptlog_projections.tables import TABLES


async def execute(stack, *statements):
    """The rows of the last statement."""
    async with open_database(stack.settings) as engine, engine.begin() as connection:
        for statement in statements:
            run = connection.exec_driver_sql if isinstance(statement, str) else connection.execute
            result = await run(statement)
        return [tuple(row) for row in result] if result.returns_rows else None


async def contents(stack):
    async with open_database(stack.settings) as engine, engine.connect() as connection:
        found = {
            name: list(await connection.execute(select(table).order_by(*table.primary_key)))
            for name, table in TABLES.metadata.tables.items()
        }
    # Whether a count that fell back to zero has a row depends on how the decisions were batched.
    return found | {"task_count": [row for row in found["task_count"] if row.tasks]}
