"""From a supervisor's acknowledgement that a cleared attempt has stopped, to its replacement's process starting."""

import statistics
import time
from pathlib import Path
from typing import Any

from benchmarks.deployment import Deployment, record
from benchmarks.failure import BenchmarkFailed, expect
from benchmarks.usage import progress

_WORKERS = 2
_PATIENCE = 60
# The task's own process notes the time, so all that it takes to start one is counted.
_NOTE_START = 'date +%s.%N >> "$0"; exec sleep 600'


def measure(deployment: Deployment, rounds: int) -> dict[str, Any]:
    starts = deployment.stack.folder / "starts"
    starts.touch()
    for _ in range(_WORKERS):
        deployment.stack.spawn("worker", "--allow", "sh", "--heartbeat-interval", "0.5")
    task = next(deployment.new_tasks(1))
    deployment.publish([record("register", task, run={"argv": ["sh", "-c", _NOTE_START, str(starts)]})])
    for try_number in range(1, rounds + 1):
        _wait_for_starts(starts, try_number)
        deployment.publish([record("clear", task, try_number=try_number)])
    replacements = _wait_for_starts(starts, rounds + 1)[1:]
    deployment.catch_up()
    # An attempt is archived at the log time of the acknowledgement.
    archive = deployment.tables.rows("SELECT archived_at, stop_evidence FROM task_instance_history ORDER BY try_number")
    expect("stop evidence", [evidence for _, evidence in archive], ["supervisor_ack"] * rounds)
    delays = [1000 * (started - at.timestamp()) for started, (at, _) in zip(replacements, archive, strict=True)]
    median, longest = round(statistics.median(delays), 1), round(max(delays), 1)
    progress(f"handover: {rounds} clears, median {median} ms, longest {longest} ms")
    return {"median_ms": median, "longest_ms": longest, "rounds": rounds}


def _wait_for_starts(file: Path, count: int) -> list[float]:
    deadline = time.monotonic() + _PATIENCE
    while len(lines := file.read_text().split()) < count:
        if time.monotonic() > deadline:
            raise BenchmarkFailed(f"try {count} did not start within {_PATIENCE} s")
        time.sleep(0.05)
    return [float(line) for line in lines]
