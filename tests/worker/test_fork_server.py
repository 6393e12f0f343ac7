"""The guardian's promises for forked workloads. A stand-in takes Airflow's place, and runs the witness job."""

import asyncio
import json
import os
import signal
import sys
import uuid
from contextlib import suppress
from dataclasses import asdict

import psutil
import pytest

from attemptlog import BadInput, Client
from attemptlog.client.admission import Allowed
from attemptlog.worker.claims import Executor
from attemptlog.worker.host import Host
from attemptlog.worker.service import Worker
from attemptlog.worker.workloads import forks
from tests.support.commands import command
from tests.worker.support import eventually, whole_log

pytestmark = pytest.mark.slow

TOKEN = "the-token-of-airflow"
STAND_IN = {
    "__init__.py": "import os; __version__ = os.environ.get('STAND_IN_VERSION', '3.3.2')",
    "sdk/log.py": "from pathlib import Path\ndef init_log_file(path): Path(path).touch(); return Path(path)",
    "executors/workloads.py": (
        "from pydantic import BaseModel\nclass ExecutorWorkload(BaseModel): token: str; log_path: str; argv: list"
    ),
    "executors/base_executor.py": """
import os, runpy, sys
class BaseExecutor:
    def run_workload(workload, **_):
        with open(workload.log_path, "a") as log:
            print("in the file:", workload.token, file=log)
        print("leaked" if workload.token in repr([os.environ, sys.argv]) else "not leaked", flush=True)
        sys.argv = workload.argv
        try:
            runpy.run_path(sys.argv[0])
        except SystemExit as stop:
            return stop.code
""",
}


@pytest.fixture
def stack(embedded_stack, tmp_path, monkeypatch):
    for name, text in STAND_IN.items():
        (path := tmp_path / "packages/airflow" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "packages"))
    return embedded_stack


@pytest.fixture
def dispatch(stack, task, witness):
    def send(try_number, **changes):
        name = uuid.uuid4().hex
        workload = {"token": TOKEN, "log_path": str(witness.folder / name), "argv": witness.argv()[3:]} | changes
        stack.http.put(f"/v1/workloads/{name}", params=asdict(task), content=json.dumps(workload)).raise_for_status()
        external = {"id": uuid.uuid4(), "try_number": try_number}
        policy = {"run": {"workload": name}, "queue": task.run_id}
        assert stack.send(command("dispatch", task, command_id=name, external=external, policy=policy)).accepted

    return send


async def with_a_worker(stack, task, scenario):
    async with Client.through_api(stack.settings, patience=0) as client, forks.fork_server(sys.executable, print) as it:
        host = Host(Executor(client), client.api, print, grace=0.3, heartbeat_interval=0.1)
        working = asyncio.create_task(Worker(host, Allowed([], workloads=True), 2, [task.run_id], it).run())
        try:
            await asyncio.to_thread(scenario)
        finally:
            host.shutdown.ask()
            await working


def lineage(witness):
    """Airflow's supervisor, the runner, the two guardians and the fork server."""
    supervisor = psutil.Process(witness.wait_for_tree())
    found = [supervisor, *supervisor.parents()[:4]]
    assert found[-1].ppid() == os.getpid()
    return found


@pytest.mark.parametrize("harm", [None, signal.SIGKILL, signal.SIGSTOP])
async def test_whatever_befalls_the_fork_server_a_task_goes_on_and_its_successor_runs_alone(
    stack, task, witness, dispatch, harm, monkeypatch
):
    def scenario():
        dispatch(1)
        server = lineage(witness)[-1]
        monkeypatch.setattr(forks, "_FORK_SECONDS", 2)
        if harm:
            server.send_signal(harm)
        dispatch(2)
        beats = stack.client.task(task).heartbeats
        eventually(lambda: stack.client.task(task).heartbeats > beats + 2)
        assert witness.is_locked()
        assert not witness.events("term")
        stack.send(command("stop", task, try_number=1))
        stack.wait_for(task, "awaiting_input", try_number=2)

    await with_a_worker(stack, task, scenario)
    assert [(it.name, it.try_number) for it in witness.events("success", "overlap")] == [("success", 2)]
    assert sorted(whole_log(stack, task, 1).splitlines())[-2:] == ["in the file: ***", "not leaked"]


@pytest.mark.parametrize("victims", [[1], [2], [3], [3, 2]], ids=["runner", "guard", "backup", "both guardians"])
async def test_no_process_outlives_the_hold_when_ours_are_killed(stack, task, witness, dispatch, victims):
    def scenario():
        dispatch(1)
        processes = lineage(witness)
        dispatch(2)
        for harm in (signal.SIGSTOP, signal.SIGKILL)[len(victims) == 1 :]:
            for index in victims:
                with suppress(psutil.NoSuchProcess):
                    processes[index].send_signal(harm)
        stack.send(command("stop", task, try_number=1))
        eventually(lambda: witness.events("success", "overlap"))

    await with_a_worker(stack, task, scenario)
    assert [(it.name, it.try_number) for it in witness.events("success", "overlap")] == [("success", 2)]


async def test_a_workload_of_another_shape_fails_without_showing_its_token(stack, task, dispatch):
    def scenario():
        dispatch(1, argv=None)
        error = stack.wait_for(task, "failed")["error"]
        assert "another version" in error
        assert TOKEN not in error

    await with_a_worker(stack, task, scenario)


@pytest.mark.parametrize(
    ("python", "variables", "words"),
    [
        ("/nowhere/python", {}, "cannot run /nowhere/python"),
        (sys.executable, {"PYTHONPATH": ""}, "could not import Airflow"),
        (sys.executable, {"STAND_IN_VERSION": "3.1.8"}, "not with 3.1.8"),
    ],
)
async def test_a_python_that_cannot_serve_is_refused_at_the_start(stack, monkeypatch, python, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(BadInput, match=words):
        await forks.ForkServer(python, print).start()
