"""A real Airflow on loopback, with the built client package beside it."""

import os
import secrets
import shutil
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

from attemptlog.launcher import Child, free_port

ROOT = Path(__file__).parents[2]
PATIENCE = 900


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(1)
    return result


class Airflow(ExitStack):
    def __init__(self, python, folder, database_url):
        super().__init__()
        self.python, self.folder, self.port = python, folder, free_port()
        url, self._children = f"http://127.0.0.1:{self.port}", {}
        self.http = self.enter_context(httpx.Client(base_url=url, timeout=120, trust_env=False))
        shutil.copytree(Path(__file__).with_name("dags"), folder / "dags")
        shutil.copy(ROOT / "examples/airflow/overlap.py", folder / "dags")
        # What a worker gets. It has a home, and so a log folder, of its own, and its Airflow has no attemptlog.
        self.workers_env = {
            "PYTHONPATH": str(folder / "dags"),
            "FOLDER_OF_TEST": str(folder),
            "AIRFLOW_HOME": str(folder / "workers-home"),
            "AIRFLOW__CORE__DAGS_FOLDER": str(folder / "dags"),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
            "AIRFLOW__API__BASE_URL": url,
            # The API server's first answer is slow, and 3.4 refuses a callback's start that is sent twice.
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": str(PATIENCE),
        }
        others = {name: it for name, it in os.environ.items() if not name.startswith(("ATTEMPTLOG_", "AIRFLOW"))}
        self.env = (others | self.workers_env) | {
            "PYTHONPATH": f"{folder / 'packages'}:{folder / 'dags'}",
            "AIRFLOW_HOME": str(folder / "home"),
            "AIRFLOW__CORE__EXECUTOR": "attemptlog.airflow.AttemptlogExecutor",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "True",
            "AIRFLOW__CORE__TEST_CONNECTION": "Enabled",
            "AIRFLOW__CONNECTION_TEST__TIMEOUT": str(PATIENCE),
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database_url.replace("postgresql:", "postgresql+psycopg2:"),
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(32),
            "AIRFLOW__LOGGING__LOGGING_CONFIG_CLASS": "attemptlog.airflow.logs.LOGGING_CONFIG",
            "AIRFLOW__SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": "15",
            "AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "3",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
            "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "300",
        }

    def install(self):
        """Without the client's dependencies, since Airflow must bring them all."""
        uv = [os.environ.get("UV", "uv"), "pip", "install", "--python", self.python, "--no-deps", "--no-cache"]
        wanted = [ROOT / "services/client", "psycopg2-binary", "asyncpg"]
        subprocess.run([*uv, "--target", self.folder / "packages", *wanted], check=True, capture_output=True)

    def run(self, *arguments):
        with self.start(*arguments) as child:
            assert child.wait(PATIENCE) == 0, child.log_tail()

    def start(self, *arguments):
        argv, log = [self.python, "-m", "airflow", *arguments], self.folder / f"{arguments[0]}.log"
        self._children[arguments[0]] = self.enter_context(Child(argv, log=log, env=self.env, cwd=self.folder))
        return self._children[arguments[0]]

    def start_scheduler(self):
        return self.start("scheduler", "--skip-serve-logs")

    def kill_scheduler(self):
        self._children["scheduler"].kill()

    def start_api(self):
        return self.start("api-server", "--host", "127.0.0.1", "--port", str(self.port), "--workers", "1")

    def sign_in(self):
        with suppress(httpx.TransportError):
            self.http.headers["Authorization"] = f"Bearer {self.http.get('/auth/token').json()['access_token']}"
        return "Authorization" in self.http.headers

    def call(self, method, path, body=None):
        response = self.http.request(method, f"/api/v2/{path}", json=body, headers={"Accept": "application/json"})
        assert response.is_success, response.text
        return response.json()

    def trigger(self, dag_id):
        body = {"dag_run_id": "run", "logical_date": None, "conf": {"folder": str(self.folder)}}
        self.call("POST", f"dags/{dag_id}/dagRuns", body)

    def outcome(self, dag_id):
        def ended():
            return {self.call("GET", f"dags/{dag_id}/dagRuns/run")["state"]} & {"success", "failed"}

        return eventually(ended).pop()

    def tasks(self, dag_id):
        return self.call("GET", f"dags/{dag_id}/dagRuns/run/taskInstances")["task_instances"]

    def log(self, dag_id, task_id, try_number):
        path = f"dags/{dag_id}/dagRuns/run/taskInstances/{task_id}/logs/{try_number}"
        return [line["event"] for line in self.call("GET", path)["content"]]
