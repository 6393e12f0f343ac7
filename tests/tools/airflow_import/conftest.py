import secrets

import asyncpg
import pytest

from tests.tools.airflow_import.support import DATA


@pytest.fixture
async def postgres_of(attemptlog_postgres):
    """Loads a release's dump into a schema of its own. Gives the URL as Airflow spells it, and a connection."""
    schema = f"airflow_{secrets.token_hex(6)}"
    connection = await asyncpg.connect(attemptlog_postgres, server_settings={"search_path": schema})
    await connection.execute(f"CREATE SCHEMA {schema}")

    async def load(release):
        await connection.execute((DATA / "releases" / f"{release}.postgres.sql").read_text())
        url = attemptlog_postgres.replace("postgresql://", "postgresql+psycopg2://")
        return f"{url}?options=-csearch_path%3D{schema}&connect_timeout=10", connection

    yield load
    await connection.execute(f"DROP SCHEMA {schema} CASCADE")
    await connection.close()
