"""A job that replaces the table `stock`, unless a later holder of the lock `stock` has already written to it.

    DATABASE_URL=postgresql://... attemptlog worker --secret DATABASE_URL --allow 'python /jobs/*'
    attemptlog submit shop/2026-03-01/stock --lock stock -- python /jobs/fenced_load.py /data/stock.csv

A holder that was presumed dead may wake up, as a paused machine does. The database itself then turns it away.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import asyncpg

TABLES = """
    CREATE TABLE IF NOT EXISTS fence (lock text PRIMARY KEY, token bigint NOT NULL);
    CREATE TABLE IF NOT EXISTS stock (item text PRIMARY KEY, amount integer NOT NULL);
"""
# This also locks the row until the commit, so nobody can come between the check and the work.
RAISE_FENCE = """
    INSERT INTO fence VALUES ($1, $2)
    ON CONFLICT (lock) DO UPDATE SET token = greatest(fence.token, excluded.token)
    RETURNING token
"""


async def load(source: str, token: int) -> str:
    connection = await asyncpg.connect(os.environ["DATABASE_URL"])
    try:
        await connection.execute(TABLES)
        async with connection.transaction():
            # Otherwise a holder that freezes in here would keep its successors waiting for good.
            await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '60s'")
            if (highest := await connection.fetchval(RAISE_FENCE, "stock", token)) > token:
                sys.exit(f"refused: this job has the token {token}, and the table has seen {highest}")
            await connection.execute("DELETE FROM stock")
            return str(await connection.copy_to_table("stock", source=source, format="csv"))
    finally:
        await connection.close()


if __name__ == "__main__":
    copied = asyncio.run(load(sys.argv[1], json.loads(os.environ["ATTEMPTLOG_LOCK_TOKENS"])["stock"]))
    Path(os.environ["ATTEMPTLOG_RESULT_FILE"]).write_text(json.dumps({"rows": int(copied.split()[1])}))
