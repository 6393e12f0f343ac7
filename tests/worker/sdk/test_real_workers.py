"""Unmodified Task SDKs, started by `attemptlog worker` on Kafka and PostgreSQL."""

import shlex
import subprocess
import time
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path

import pytest

from attemptlog import Task
from attemptlog.testing import Stack
from attemptlog.worker import airflow_entry
from attemptlog_events.vocabulary import FINISHED
from tests.api.execution.attempts import started
from tests.support.commands import command
from tests.support.sdk import REQUIREMENTS, sdk_python

pytestmark = [pytest.mark.sdk, pytest.mark.timeout(1800)]

DAG_FILE = Path(__file__).parent / "dags" / "probe.py"
PATIENCE = 600
EVENT = {"status": "done", "files": [{"name": "a"}]}


@dataclass
class Probe:
    """One run of the probe Dag."""

    stack: Stack
    folder: Path
    run_id: str

    def task(self, task_id):
        return Task("probe", self.run_id, task_id)

    def register(self, task_id, sdk, **policy):
        run = {"airflow": {"python": str(sdk_python(sdk)), "dag_file": str(DAG_FILE)}}
        assert self.stack.send(command("register", self.task(task_id), run=run, **policy)).accepted

    def wait_for(self, task_id, state, **columns):
        """Fails at once, with the log, if the task ends in any other way."""

        def settled():
            row = self.stack.http.get("/v1/tries", params=asdict(self.task(task_id))).json()["task"]
            return row if row["state"] == state or row["state"] in FINISHED else None

        row = eventually(settled)
        assert (columns | {"state": state}).items() <= row.items(), self.log(task_id)
        return row

    def tries(self, task_id, *columns):
        return [tuple(attempt[name] for name in columns) for attempt in self.stack.tries(self.task(task_id))]

    def xcom(self, task_id, key="return_value"):
        reader = started(self.stack, self.task(f"reader-{uuid.uuid4()}"))
        return reader.xcom("GET", key, of=self.task(task_id)).json().get("value")

    def marks(self, task_id):
        file = self.folder / f"{self.run_id}.{task_id}"
        return file.read_text().split() if file.exists() else []

    def log(self, task_id, *flags):
        return self.stack.cli("logs", str(self.task(task_id)), *flags).stdout


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"nothing happened within {PATIENCE} s"
        time.sleep(0.25)
    return result


@pytest.fixture(scope="module")
def new_probe(attemptlog_stack, tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    environment = {"PROBE_FOLDER": str(folder), "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1"}
    flags = ["--concurrency", "3", "--grace", "60", "--allow", f"*/bin/python {shlex.quote(str(DAG_FILE))}"]
    worker = attemptlog_stack.spawn("worker", *flags, env=environment)
    yield lambda: Probe(attemptlog_stack, folder, f"run-{uuid.uuid4().hex[:12]}")
    worker.stop()


@pytest.fixture(scope="module", params=REQUIREMENTS)
def sdk(request):
    return request.param


@pytest.fixture(scope="module")
def probe(new_probe, sdk):
    """Submits all of one SDK's tasks at once, since each run spends seconds on importing Airflow."""
    probe = new_probe()
    started(probe.stack, probe.task("upstream")).xcom("POST", "return_value", json={"answer": 42}).raise_for_status()
    for task_id in ("linger", "defer", "sensor", "skip"):
        probe.register(task_id, sdk)
    probe.register("flaky", sdk, retries=1, retry_delay=0)
    submitted = probe.stack.cli(
        "submit", str(probe.task("exchange")), "--dag-file", DAG_FILE, "--python", sdk_python(sdk)
    )
    assert submitted.returncode == 0, submitted.stderr
    return probe


def test_a_running_clear_replaces_the_attempt_only_after_its_process_has_gone(probe, sdk):
    eventually(lambda: probe.marks("linger") or probe.tries("linger", "state") == [("failed",)])

    assert probe.stack.send(command("clear", probe.task("linger"))).live.state == "restarting"

    probe.wait_for("linger", "success")
    assert probe.marks("linger") == ["began-1", "cleaned-up", "began-2"]
    evidence = "supervisor_ack" if sdk == "1.4.0" else "executor_event"
    assert probe.tries("linger", "try_number", "archive_reason", "stop_evidence") == [
        (1, "clear", evidence),
        (2, None, "worker_report"),
    ]


def test_a_deferred_task_resumes_in_the_same_attempt(probe):
    deferred = probe.wait_for("defer", "deferred")
    assert deferred["deferred_until"] is not None

    probe.stack.send(command("resume", probe.task("defer"), event=EVENT))

    probe.wait_for("defer", "success", attempt_id=deferred["attempt_id"], dispatch=2)
    assert probe.xcom("defer") == {"carried_intact": True, "event": EVENT}


def test_a_task_succeeds_with_xcoms_and_a_readable_log(probe):
    probe.wait_for("exchange", "success", try_number=1)

    assert probe.xcom("exchange") == {
        "upstream": {"answer": 42},
        "own": ["not", "for", "the-log"],
        "absent": None,
        "variable": "fallback",
        "sees_token": False,
    }
    log = probe.log("exchange")
    assert f"INFO hello from run {probe.run_id}" in log
    assert "the-log" not in log


def test_a_failed_task_is_retried_as_a_new_attempt(probe):
    probe.wait_for("flaky", "success")

    assert probe.tries("flaky", "try_number", "state", "archive_reason", "stop_evidence") == [
        (1, "failed", "retry", "worker_report"),
        (2, "success", None, "worker_report"),
    ]
    assert (probe.xcom("flaky"), probe.xcom("flaky", "from_first_try")) == (2, None)
    assert "RuntimeError: the first try fails" in probe.log("flaky", "--try", "1")


def test_a_task_skips_itself(probe):
    probe.wait_for("skip", "skipped", try_number=1, stop_evidence="worker_report")


def test_a_sensor_is_rescheduled_in_the_same_attempt(probe):
    probe.wait_for("sensor", "success", try_number=1, dispatch=2, reschedule_count=1)

    assert probe.marks("sensor") == ["poke", "poke"]


def test_an_old_and_a_new_sdk_resume_each_others_deferrals(new_probe):
    handovers = [(new_probe(), "1.4.0", "1.0.0"), (new_probe(), "1.0.0", "1.4.0")]
    for probe, first, _ in handovers:
        probe.register("defer", first)
    for probe, _, second in handovers:
        probe.wait_for("defer", "deferred")
        probe.register("defer", second)
        probe.stack.send(command("resume", probe.task("defer"), event=EVENT))
    for probe, _, _ in handovers:
        probe.wait_for("defer", "success", try_number=1)
        assert probe.xcom("defer") == {"carried_intact": True, "event": EVENT}


def test_a_workload_that_loses_the_start_says_so_and_leaves_the_winner_alone(new_probe):
    probe = new_probe()
    winner = started(probe.stack, probe.task("skip"))
    identity = asdict(winner.task) | {"attempt_id": winner.id, "try_number": 1, "attempt_token": winner.token}
    identity["execution_url"] = f"{probe.stack.url}/execution/"
    environment = probe.stack.env | {f"ATTEMPTLOG_{name.upper()}": str(value) for name, value in identity.items()}

    # The newest SDK, since it is the one that swallows some refusals.
    argv = [sdk_python("1.4.0"), airflow_entry.__file__, DAG_FILE]
    loser = subprocess.run(argv, env=environment, capture_output=True, text=True, timeout=PATIENCE)

    assert loser.returncode == airflow_entry.NEVER_STARTED
    assert "AlreadyRunning" in loser.stderr
    assert winner.heartbeat().status_code == 204
