"""Airflow's own Execution API on PostgreSQL, with no scheduler or other component beside it."""

import math
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import UUID

import httpx

from attemptlog.base.tokens import Tokens
from attemptlog.launcher import Child, free_port
from benchmarks.database import Database, scratch_database
from benchmarks.deployment import TASKS_PER_RUN, airflow_attempt
from benchmarks.failure import expect
from benchmarks.http_load import Attempt
from benchmarks.peers.environments import clean_environment, python_with
from benchmarks.stack import Servers
from benchmarks.usage import CpuMeter, progress

VERSION = "3.4.1"
_REQUIREMENTS = (f"apache-airflow-core=={VERSION}", "psycopg2-binary", "psycopg[binary]", "asyncpg")
_OVERRIDES = ("apache-airflow-task-sdk==1.4.0", 'apache-airflow; sys_platform == "never"')
_WORKERS = (1, 2)
_POOL_SIZE = 32
_DAG = f"""from airflow.sdk import DAG, BaseOperator

with DAG("warehouse_load", schedule=None):
    for position in range({TASKS_PER_RUN}):
        BaseOperator(task_id=f"copy_table_{{position}}")
"""
_QUEUE = """UPDATE task_instance SET state = 'queued', try_number = 1, queued_dttm = now()
WHERE id IN (SELECT id FROM task_instance WHERE state IS NULL ORDER BY id LIMIT $1) RETURNING id"""


class Airflow:
    def __init__(self, servers: Servers, database: Database) -> None:
        self.servers = servers
        self.database = database
        self._python = python_with(f"airflow-{VERSION}", _REQUIREMENTS, _OVERRIDES)
        self._home = servers.folder / "airflow"
        self._secret = secrets.token_urlsafe(64)
        self.tokens = Tokens(self._secret)

    def prepare(self) -> None:
        (self._home / "dags").mkdir(parents=True)
        (self._home / "dags" / "warehouse_load.py").write_text(_DAG)
        self.spawn("-m", "airflow", "db", "migrate").check(600)
        self.spawn("-m", "airflow", "dags", "reserialize").check(600)

    def queue(self, count: int) -> list[UUID]:
        if (lacking := count - self.database.value("SELECT count(*) FROM task_instance WHERE state IS NULL")) > 0:
            # Many at a time, because the script is slow to start.
            runs = math.ceil(lacking / TASKS_PER_RUN) + 30
            self.spawn(Path(__file__).with_name("airflow_seed.py"), str(runs)).check(600)
            self.database.rows("ANALYZE")
        return [UUID(str(row[0])) for row in self.database.rows(_QUEUE, count)]

    def spawn(self, *arguments: str | Path) -> Child:
        settings = {
            "CORE__LOAD_EXAMPLES": "false",
            "DATABASE__SQL_ALCHEMY_CONN": self.database.url,
            "API_AUTH__JWT_SECRET": self._secret,
            "METRICS__OTEL_ON": "false",
            "METRICS__STATSD_ON": "false",
            "TRACES__OTEL_ON": "false",
            # The rest are faster than Airflow's defaults.
            "DATABASE__SQL_ALCHEMY_POOL_SIZE": str(_POOL_SIZE),
            "DATABASE__SQL_ALCHEMY_POOL_PRE_PING": "false",
            "LOGGING__LOGGING_LEVEL": "WARNING",
        }
        env = clean_environment() | {f"AIRFLOW__{name}": value for name, value in settings.items()}
        env["AIRFLOW_HOME"] = str(self._home)
        return Child([self._python, *arguments], name="Airflow", log=self._home / "output.log", env=env, cwd=self._home)


class ApiServer:
    def __init__(self, airflow: Airflow, port: int, pid: int) -> None:
        self.ports = [port]
        self._airflow = airflow
        self._pid = pid
        self._issued: list[UUID] = []

    def pids(self) -> dict[str, int]:
        return {"airflow": self._pid} | self._airflow.servers.pids()

    def queue(self, count: int) -> list[Attempt]:
        self._issued += (ids := self._airflow.queue(count))
        return [airflow_attempt(self._airflow.tokens, each) for each in ids]

    def catch_up(self) -> int:
        """Airflow commits before it answers."""
        return 0

    def check(self, finished: int, heartbeats: int) -> None:
        """Airflow keeps no count of heartbeats."""
        query = "SELECT count(*) FROM task_instance WHERE state = 'success' AND id = ANY($1)"
        expect("successes in Airflow's table", self._airflow.database.value(query, self._issued), finished)


@contextmanager
def api_servers(servers: Servers) -> Iterator[dict[int, ApiServer]]:
    """By their number of workers. They share a database, and one that has no requests takes next to no CPU."""
    with scratch_database(servers.database_url) as database, ExitStack() as running:
        airflow = Airflow(servers, database)
        progress("Airflow: creating its tables")
        airflow.prepare()
        yield {workers: running.enter_context(_serving(airflow, workers)) for workers in _WORKERS}


@contextmanager
def _serving(airflow: Airflow, workers: int) -> Iterator[ApiServer]:
    port = free_port()
    address = ("--host", "127.0.0.1", "--port", str(port))
    with airflow.spawn("-m", "airflow", "api-server", "--apps", "execution", *address, f"--workers={workers}") as api:
        # Connections stay with the worker that accepted them, so every worker must be up first.
        api.wait_until(lambda: _answers(port) and _has_gone_quiet(api.pid), 300)
        yield ApiServer(airflow, port, api.pid)


def _answers(port: int) -> bool:
    try:
        return httpx.get(f"http://127.0.0.1:{port}/execution/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


def _has_gone_quiet(pid: int) -> bool:
    meter = CpuMeter({"server": pid})
    time.sleep(1)
    return meter.seconds()["server"] < 0.05
