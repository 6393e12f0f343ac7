"""Alembic's entry point. `migrate` supplies the connection and its transaction."""

from alembic import context

from attemptlog_projections.migrate import VERSION_TABLE
from attemptlog_projections.tables import TABLES

context.configure(
    connection=context.config.attributes["connection"], target_metadata=TABLES.metadata, version_table=VERSION_TABLE
)
context.run_migrations()
