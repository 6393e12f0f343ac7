"""A real Airflow on loopback, with the built client package beside it. The executor's tests use it too."""

import secrets
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import httpx

from attemptlog.base.tokens import Scope, Tokens
from attemptlog.launcher import Child, free_port
from attemptlog.testing.stack import Stack
from benchmarks.failure import BenchmarkFailed
from benchmarks.peers.environments import UV, clean_environment

ROOT = Path(__file__).parents[2]
EXECUTOR = "attemptlog.airflow.AttemptlogExecutor"
PATIENCE = 900
_TOKEN_SECONDS = 86400


class Airflow(ExitStack):
    """Put Dags in `dags` and change the two environments, and then call `serve`."""

    def __init__(self, python: Path, folder: Path, database_url: str, ours: Stack) -> None:
        super().__init__()
        self.python, self.folder, self.dags = python, folder, folder / "dags"
        self.dags.mkdir(parents=True)
        self.processes: dict[str, Child] = {}
        self._ours, self._port = ours, free_port()
        url = f"http://127.0.0.1:{self._port}"
        self.http = self.enter_context(httpx.Client(base_url=url, timeout=120, trust_env=False))
        # What our worker gets. It has a home, and so a log folder, of its own, and its Airflow has no attemptlog.
        self.workers_env = {
            "PYTHONPATH": str(self.dags),
            "AIRFLOW_HOME": str(folder / "workers-home"),
            "AIRFLOW__CORE__DAGS_FOLDER": str(self.dags),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
            "AIRFLOW__API__BASE_URL": url,
            # The API server's first answer is slow, and 3.4 refuses a callback's start that is sent twice.
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": str(PATIENCE),
        }
        # What Airflow's own processes get besides.
        self.env = {
            "PYTHONPATH": f"{folder / 'packages'}:{self.dags}",
            "AIRFLOW_HOME": str(folder / "home"),
            "AIRFLOW__ATTEMPTLOG__URL": ours.url,
            "AIRFLOW__CORE__EXECUTOR": EXECUTOR,
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "True",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database_url.replace("postgresql:", "postgresql+psycopg2:"),
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(32),
        }

    def serve(self, *worker_options: str) -> None:
        """Returns when the API server, and an attemptlog worker with these options, are ready."""
        options = ("--airflow-python", str(self.python), *worker_options)
        worker = self._ours.spawn("worker", *options, env=self.workers_env | self._token("worker"))
        self.processes["worker"] = self.enter_context(worker)
        self._install()
        self.start("db", "migrate").check(PATIENCE)
        api = self.start("api-server", "--host", "127.0.0.1", "--port", str(self._port), "--workers", "1")
        self.start("dags", "reserialize").check(PATIENCE)
        self.start_scheduler()
        worker.wait_until(lambda: "is ready" in worker.log.read_text(), PATIENCE)
        api.wait_until(self._sign_in, PATIENCE)

    def start(self, *arguments: str, scope: Scope = "read") -> Child:
        others = {name: it for name, it in clean_environment().items() if not name.startswith("ATTEMPTLOG_")}
        env, name = others | self.workers_env | self.env | self._token(scope), arguments[0]
        argv, log = [str(self.python), "-m", "airflow", *arguments], self.folder / f"{name}.log"
        # Nothing of it is kept, and some of Airflow's processes are slow to stop.
        child = Child(argv, name=name, log=log, env=env, cwd=self.folder, grace=3)
        self.processes[name] = self.enter_context(child)
        return self.processes[name]

    def start_scheduler(self) -> Child:
        return self.start("scheduler", "--skip-serve-logs", scope="operator")

    def call(self, method: str, path: str, body: object = None) -> Any:
        response = self.http.request(method, f"/api/v2/{path}", json=body, headers={"Accept": "application/json"})
        if not response.is_success:
            raise BenchmarkFailed(f"Airflow refused {method} {path}: {response.text}")
        return response.json()

    def trigger(self, dag_id: str, run_id: str = "run", **conf: str) -> None:
        self.call("POST", f"dags/{dag_id}/dagRuns", {"dag_run_id": run_id, "logical_date": None, "conf": conf})

    def _install(self) -> None:
        """Without the client's dependencies, since Airflow must bring them all."""
        uv = [UV, "pip", "install", "--python", str(self.python), "--no-deps", "--no-cache"]
        wanted = [str(ROOT / "services/client"), "psycopg2-binary", "asyncpg"]
        subprocess.run([*uv, "--target", self.folder / "packages", *wanted], check=True, capture_output=True)

    def _token(self, scope: Scope) -> dict[str, str]:
        return {"ATTEMPTLOG_TOKEN": Tokens.from_settings(self._ours.settings).mint("airflow", scope, _TOKEN_SECONDS)}

    def _sign_in(self) -> bool:
        with suppress(httpx.TransportError):
            self.http.headers["Authorization"] = f"Bearer {self.http.get('/auth/token').json()['access_token']}"
        return "Authorization" in self.http.headers
