"""The floor under any design on PostgreSQL: one prepared UPDATE of a row, with no API and no history."""

import math
import re
import subprocess

from attemptlog.launcher.postgres_programs import find_postgres
from benchmarks.database import scratch_database
from benchmarks.failure import BenchmarkFailed, expect
from benchmarks.stack import Servers
from benchmarks.usage import progress

CLIENTS = 32
_ROWS = 10_000
_SCRIPT = f"""\\set id random(1, {_ROWS})
UPDATE attempt SET last_heartbeat_at = now(), heartbeats = heartbeats + 1 WHERE id = :id;
"""


def measure(servers: Servers, seconds: float) -> float:
    """The better of one and two client threads."""
    with scratch_database(servers.database_url) as database:
        database.rows("CREATE TABLE attempt (id int PRIMARY KEY, last_heartbeat_at timestamptz, heartbeats int)")
        database.rows(f"INSERT INTO attempt SELECT generate_series(1, {_ROWS}), now(), 0")
        runs = [_run(database.url, threads, seconds) for threads in (1, 2)]
        expect("updates", database.value("SELECT sum(heartbeats) FROM attempt"), sum(count for _, count in runs))
        return max(runs)[0]


def _run(url: str, threads: int, seconds: float) -> tuple[float, int]:
    options = [f"--client={CLIENTS}", f"--jobs={threads}", f"--time={math.ceil(seconds)}", "--protocol=prepared"]
    argv = [str(find_postgres() / "pgbench"), *options, "--no-vacuum", "--file=-", url]
    ran = subprocess.run(argv, input=_SCRIPT, capture_output=True, text=True, timeout=seconds + 120)
    if ran.returncode:
        raise BenchmarkFailed(f"pgbench failed: {ran.stderr}")
    rate = round(float(re.findall(r"tps = ([\d.]+)", ran.stdout)[0]), 1)
    progress(f"pgbench: {CLIENTS} clients on {threads} thread(s): {rate:,.0f}/s")
    return rate, int(re.findall(r"actually processed: (\d+)", ran.stdout)[0])
