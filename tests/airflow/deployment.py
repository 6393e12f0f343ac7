"""A real Airflow with the tests' Dags, and the questions that the tests ask of it."""

import shutil
import time
from pathlib import Path

from benchmarks.peers import airflow_deployment
from benchmarks.peers.airflow_deployment import PATIENCE, ROOT


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.5)
    return result


class Airflow(airflow_deployment.Airflow):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        shutil.copytree(Path(__file__).with_name("dags"), self.dags, dirs_exist_ok=True)
        shutil.copy(ROOT / "examples/airflow/overlap.py", self.dags)
        # Each of Airflow's commands spends a third of its start on collecting garbage.
        (packages := self.folder / "packages").mkdir()
        (packages / "sitecustomize.py").write_text("import gc; gc.set_threshold(200_000)")
        self.workers_env["FOLDER_OF_TEST"] = str(self.folder)
        self.env |= {
            "AIRFLOW__CORE__TEST_CONNECTION": "Enabled",
            "AIRFLOW__CONNECTION_TEST__TIMEOUT": str(PATIENCE),
            "AIRFLOW__LOGGING__LOGGING_CONFIG_CLASS": "attemptlog.airflow.logs.LOGGING_CONFIG",
            "AIRFLOW__SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": "15",
            "AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "3",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
            "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "300",
        }

    def outcome(self, dag_id):
        def ended():
            return {self.call("GET", f"dags/{dag_id}/dagRuns/run")["state"]} & {"success", "failed"}

        return eventually(ended).pop()

    def tasks(self, dag_id):
        return self.call("GET", f"dags/{dag_id}/dagRuns/run/taskInstances")["task_instances"]

    def log(self, dag_id, task_id, try_number):
        path = f"dags/{dag_id}/dagRuns/run/taskInstances/{task_id}/logs/{try_number}"
        return [line["event"] for line in self.call("GET", path)["content"]]
