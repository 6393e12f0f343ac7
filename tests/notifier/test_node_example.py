"""The JavaScript example of docs/other-languages.md, on real Kafka."""

import shutil
import subprocess
from pathlib import Path

import pytest

from attemptlog import Task
from attemptlog.base.tokens import Tokens
from attemptlog.launcher import Child
from attemptlog.launcher.conda import install_from_conda_forge

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples/node"


@pytest.fixture
def node(attemptlog_stack, tmp_path):
    """Starts one of the example's programs."""
    stack, folder = attemptlog_stack, tmp_path / "example"
    env = stack.env | {
        "ATTEMPTLOG_KAFKA_BOOTSTRAP_SERVERS": stack.bootstrap_servers,
        "ATTEMPTLOG_PREFIX": stack.settings.prefix,
        "ATTEMPTLOG_URL": stack.url,
        "ATTEMPTLOG_TOKEN": Tokens.from_settings(stack.settings).mint("node", "worker", 3600),
    }
    if not (shutil.which("node") and shutil.which("npm")):
        env["PATH"] = f"{install_from_conda_forge('node', 'nodejs', '22')}:{env['PATH']}"
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("node_modules"))
    subprocess.run(["npm", "ci", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=folder, env=env, check=True)

    def start(program, *arguments, **more):
        return Child(["node", program, *arguments], log=tmp_path / f"{program}.log", cwd=folder, env=env | more)

    return start


def test_it_publishes_works_stops_when_cleared_and_follows_events_across_a_restart(attemptlog_stack, node, task):
    stack, run_id = attemptlog_stack, task.run_id
    greet, cheer = Task("shouting", run_id, "greet"), Task("shouting", run_id, "cheer")

    def has_heard(happening, about, try_number):
        return lambda: f"attemptlog.attempt.{happening} {about} try {try_number}\n" in orchestrator.log.read_text()

    with node("worker.js", SHOUT_MILLISECONDS="3600000"), node("orchestrator.js", run_id, "hello") as orchestrator:
        orchestrator.wait_until(has_heard("started", greet, 1))
        stack.client.send({"type": "register", "task": greet, "run": {"shout": "again"}, "queue": "parked"})
        stack.client.send({"type": "clear", "task": greet})
        orchestrator.wait_until(has_heard("restarted", greet, 1))
    stack.client.send({"type": "register", "task": greet, "run": {"shout": "again"}, "queue": "node"})
    with node("worker.js"):
        stack.wait_for(greet, "success", try_number=2)
        with node("orchestrator.js", run_id, "hello") as orchestrator:
            orchestrator.wait_until(has_heard("succeeded", cheer, 2))
    assert has_heard("retried", cheer, 1)()
    assert stack.tries(greet)[0]["stop_evidence"] == "supervisor_ack"
    assert (stack.client.result(greet), stack.client.result(cheer)) == ("AGAIN", "CHEER HELLO")
