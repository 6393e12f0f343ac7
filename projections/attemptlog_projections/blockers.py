"""Transactions that last long on purpose, and those that last because their process has frozen."""

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from attemptlog_projections.tables import TABLES

_END_FROZEN = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND state = 'active' AND wait_event_type = 'Client'
      AND now() - state_change > nullif(current_setting('idle_in_transaction_session_timeout'), '0')::interval
      AND pid IN (SELECT pid FROM pg_locks WHERE relation = to_regclass(:name) AND mode <> 'AccessShareLock')
""")


async def allow_idling(connection: AsyncConnection) -> None:
    """Exempts this transaction from the idle timeout. It must hold no lock that a projector needs."""
    if connection.dialect.name == "postgresql":
        await connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")


async def end_frozen_projectors(connection: AsyncConnection) -> None:
    """The idle timeout misses a client that froze halfway through sending a statement: it counts as active."""
    if connection.dialect.name == "postgresql":
        await connection.execute(_END_FROZEN, {"name": TABLES.checkpoints.name})
