"""Unmodified Task SDKs in an outage and at a worker's stop, running a Dag that lies in a subfolder."""

import signal
from pathlib import Path

import psutil
import pytest

from attemptlog import Task
from tests.support.commands import command
from tests.support.sdk import REQUIREMENTS, sdk_python
from tests.worker.support import eventually, whole_log

pytestmark = [pytest.mark.sdk, pytest.mark.timeout(1800)]

DAGS = Path(__file__).parent / "dags"
PATIENCE = 600


@pytest.mark.parametrize("sdk", [min(REQUIREMENTS), max(REQUIREMENTS)])
def test_a_task_outlasts_an_outage_until_its_lease_ends_and_a_stopped_one_has_not_succeeded(
    embedded_stack, task, proxy, spawn, tmp_path, sdk
):
    stack, python, dag = embedded_stack, str(sdk_python(sdk)), str(DAGS / "sales/nested.py")
    survivor, stopped, fenced = (Task("nested", task.run_id, name) for name in ("survivor", "stopped", "fenced"))
    environment = {
        "PROBE_FOLDER": str(tmp_path),
        "AIRFLOW__CORE__DAGS_FOLDER": str(DAGS),
        "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
        # Left to itself, the SDK would now stop its task at the first heartbeat that is lost.
        "AIRFLOW__WORKERS__MAX_FAILED_HEARTBEATS": "1",
    }
    worker = spawn(stack, "worker", "--allow", f"{python} {dag}", "--url", proxy.url, "--drain", "0", env=environment)

    def under_way(each):
        def mark():
            assert stack.client.task(each).state != "failed", whole_log(stack, each, 1)
            return (file := tmp_path / each.task_id).exists() and file.read_text()

        pid, seen = eventually(mark, PATIENCE).split(" ", 1)
        assert seen == "2026-03-01 from the root"
        return int(pid)

    day, run = "2026-03-01T00:00:00Z", {"airflow": {"python": python, "dag_file": dag}}
    assert (
        stack.cli("submit", str(survivor), "--dag-file", dag, "--python", python, "--logical-date", day).returncode == 0
    )
    stack.send(command("register", stopped, run=run, logical_date=day))
    under_way(survivor), under_way(stopped)
    stack.send(command("register", fenced, run=run, logical_date=day, heartbeat_timeout=15))
    fenced_pid, refused = under_way(fenced), []

    proxy.before = lambda path, _: (
        path.startswith("/execution/") and (refused.append(path) or (404, 503)[len(refused) % 2])
    )
    eventually(lambda: not psutil.pid_exists(fenced_pid), PATIENCE)
    assert [stack.client.task(it).state for it in (survivor, stopped)] == ["running"] * 2
    (tmp_path / "survivor").unlink()
    # More often than the SDK itself would send a report.
    report = f"/execution/task-instances/{stack.client.task(survivor).attempt_id}/state"
    eventually(lambda: refused.count(report) > 5)
    proxy.before = lambda path, _: False
    stack.wait_for(survivor, "success", try_number=1, timeout=PATIENCE)
    stack.wait_for(fenced, "failed")
    assert "fenced" in whole_log(stack, fenced, 1)

    assert stack.client.task(stopped).state == "running"
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(PATIENCE) == 0
    row = stack.client.task(stopped)
    assert (row.state, row.error) == ("failed", "the worker stopped the Task SDK")
