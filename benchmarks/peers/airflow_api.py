"""Airflow's own Execution API on PostgreSQL, with no scheduler or other component beside it."""

import math
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import UUID

import httpx

from attemptlog.base.tokens import Tokens
from attemptlog.launcher import Child, free_port
from benchmarks import http_suite
from benchmarks.database import Database, scratch_database
from benchmarks.deployment import TASKS_PER_RUN, TOKEN_SECONDS
from benchmarks.failure import expect
from benchmarks.http_load import Attempt, attempt_calls
from benchmarks.peers.environments import clean_environment, python_with
from benchmarks.stack import Servers
from benchmarks.usage import CpuMeter, progress

VERSION = "3.4.1"
_REQUIREMENTS = (f"apache-airflow-core=={VERSION}", "psycopg2-binary", "psycopg[binary]", "asyncpg")
_OVERRIDES = ("apache-airflow-task-sdk==1.4.0", 'apache-airflow; sys_platform == "never"')
_WORKERS = (1, 2)
_CONNECTIONS = (2, 8, 32)
_DAG = f"""from airflow.sdk import DAG, BaseOperator

with DAG("warehouse_load", schedule=None):
    for position in range({TASKS_PER_RUN}):
        BaseOperator(task_id=f"copy_table_{{position}}")
"""
_QUEUE = """UPDATE task_instance SET state = 'queued', try_number = 1, queued_dttm = now()
WHERE id IN (SELECT id FROM task_instance WHERE state IS NULL ORDER BY id LIMIT $1) RETURNING id"""


class Airflow:
    def __init__(self, servers: Servers, database: Database) -> None:
        self.ports: Sequence[int] = ()
        self._servers = servers
        self._database = database
        self._python = python_with(f"airflow-{VERSION}", _REQUIREMENTS, _OVERRIDES)
        self._home = servers.folder / "airflow"
        self._secret = secrets.token_urlsafe(64)
        self._issued: list[UUID] = []

    def prepare(self) -> None:
        (self._home / "dags").mkdir(parents=True)
        (self._home / "dags" / "warehouse_load.py").write_text(_DAG)
        self._spawn("-m", "airflow", "db", "migrate").check(600)
        self._spawn("-m", "airflow", "dags", "reserialize").check(600)

    @contextmanager
    def serving(self, workers: int) -> Iterator[None]:
        self.ports, self._issued = [free_port()], []
        address = ("--host", "127.0.0.1", "--port", str(self.ports[0]))
        with self._spawn("-m", "airflow", "api-server", "--apps", "execution", *address, f"--workers={workers}") as api:
            # Connections stay with the worker that accepted them, so every worker must be up first.
            api.wait_until(lambda: self._answers() and _has_gone_quiet(api.pid), 300)
            self._pid = api.pid
            yield

    def pids(self) -> dict[str, int]:
        return {"airflow": self._pid} | self._servers.pids()

    def queue(self, count: int) -> list[Attempt]:
        if (lacking := count - self._database.value("SELECT count(*) FROM task_instance WHERE state IS NULL")) > 0:
            # Many at a time, because the script is slow to start.
            runs = math.ceil(lacking / TASKS_PER_RUN) + 30
            self._spawn(Path(__file__).with_name("airflow_seed.py"), str(runs)).check(600)
            self._database.rows("ANALYZE")
        ids = [UUID(str(row[0])) for row in self._database.rows(_QUEUE, count)]
        self._issued += ids
        tokens = Tokens(self._secret)
        return [attempt_calls(each, tokens.mint_for_attempt(each, None, None, TOKEN_SECONDS)) for each in ids]

    def catch_up(self) -> int:
        """Airflow commits before it answers."""
        return 0

    def check(self, finished: int, heartbeats: int) -> None:
        """Airflow keeps no count of heartbeats."""
        query = "SELECT count(*) FROM task_instance WHERE state = 'success' AND id = ANY($1)"
        expect("successes in Airflow's table", self._database.value(query, self._issued), finished)

    def _answers(self) -> bool:
        try:
            return httpx.get(f"http://127.0.0.1:{self.ports[0]}/execution/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    def _spawn(self, *arguments: str | Path) -> Child:
        settings = {
            "CORE__LOAD_EXAMPLES": "false",
            "DATABASE__SQL_ALCHEMY_CONN": self._database.url,
            "API_AUTH__JWT_SECRET": self._secret,
            "METRICS__OTEL_ON": "false",
            "METRICS__STATSD_ON": "false",
            "TRACES__OTEL_ON": "false",
            # The rest are faster than Airflow's defaults.
            "DATABASE__SQL_ALCHEMY_POOL_SIZE": str(max(_CONNECTIONS)),
            "DATABASE__SQL_ALCHEMY_POOL_PRE_PING": "false",
            "LOGGING__LOGGING_LEVEL": "WARNING",
        }
        env = clean_environment() | {f"AIRFLOW__{name}": value for name, value in settings.items()}
        env["AIRFLOW_HOME"] = str(self._home)
        return Child([self._python, *arguments], name="Airflow", log=self._home / "output.log", env=env, cwd=self._home)


def _has_gone_quiet(pid: int) -> bool:
    meter = CpuMeter({"server": pid})
    time.sleep(1)
    return meter.seconds()["server"] < 0.05


def measure(servers: Servers, seconds: float) -> dict[str, Any]:
    """Each figure is the best that any number of workers gave."""
    runs: list[dict[str, Any]] = []
    with scratch_database(servers.database_url) as database:
        airflow = Airflow(servers, database)
        progress("Airflow: creating its tables")
        airflow.prepare()
        for workers in _WORKERS:
            with airflow.serving(workers):
                suite = http_suite.HttpSuite(f"Airflow, {workers} worker(s)", airflow)
                runs.append(http_suite.measure(suite, _CONNECTIONS, seconds, warm_up=seconds) | {"workers": workers})
    calls = runs[0]["one_connection_ms"]
    return max(runs, key=lambda run: run["mixed"]["per_second"]) | {
        "version": VERSION,
        "heartbeats": max((run["heartbeats"] for run in runs), key=lambda best: best["per_second"]),
        "one_connection_ms": {call: min(run["one_connection_ms"][call] for run in runs) for call in calls},
    }
