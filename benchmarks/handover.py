"""From a supervisor's acknowledgement that a cleared attempt has stopped, to its replacement's process starting."""

import argparse
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from attemptlog.base.tokens import Tokens
from benchmarks import report
from benchmarks.deployment import DEV_LAYOUT, TOKEN_SECONDS, Deployment, deployed, record
from benchmarks.failure import BenchmarkFailed, expect
from benchmarks.stack import real_servers
from benchmarks.usage import progress

_WORKERS = 2
_PATIENCE = 60
_RUNS_FOR = 0.1
# An attempt is archived at the log time of the acknowledgement.
_ARCHIVE = """SELECT archived_at, stop_evidence FROM task_instance_history WHERE run_id = $1 AND task_id = $2
ORDER BY try_number"""
# The task's own process notes the time, so all that it takes to start one is counted.
_NOTE_START = 'date +%s.%N >> "$0"; exec sleep 600'


def one_round(deployment: Deployment, clears: int) -> list[float]:
    """The milliseconds that each replacement took."""
    task = next(deployment.new_tasks(1))
    (starts := deployment.stack.folder / f"starts-{deployment.tasks}").touch()
    deployment.publish([record("register", task, run={"argv": ["sh", "-c", _NOTE_START, str(starts)]})])
    for try_number in range(1, clears + 1):
        _wait_for_starts(starts, try_number)
        # So that the services are at rest again, as they would be after a task that has run for a while.
        time.sleep(_RUNS_FOR)
        deployment.publish([record("clear", task, try_number=try_number)])
    replacements = _wait_for_starts(starts, clears + 1)[1:]
    deployment.publish([record("mark", task, state="removed")])
    deployment.catch_up()
    archive = deployment.tables.rows(_ARCHIVE, task.run_id, task.task_id)
    expect("stop evidence", [evidence for _, evidence in archive], ["supervisor_ack"] * clears)
    delays = [1000 * (started - at.timestamp()) for started, (at, _) in zip(replacements, archive, strict=True)]
    progress(f"{clears} clears, ms: {report.spread(delays)}")
    return delays


def start_workers(deployment: Deployment) -> None:
    token = Tokens.from_settings(deployment.stack.settings).mint("worker", "worker", TOKEN_SECONDS)
    for _ in range(_WORKERS):
        worker = deployment.stack.spawn("worker", "--allow", "sh", env={"ATTEMPTLOG_TOKEN": token})
    worker.wait_until(lambda: len(list(deployment.stack.client.workers())) == _WORKERS)


def _wait_for_starts(file: Path, count: int) -> list[float]:
    deadline = time.monotonic() + _PATIENCE
    while len(lines := file.read_text().split()) < count:
        if time.monotonic() > deadline:
            raise BenchmarkFailed(f"try {count} did not start within {_PATIENCE} s")
        time.sleep(0.05)
    return [float(line) for line in lines]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--clears", type=int, default=25, help="in each round, and in one before them to warm up")
    parser.add_argument("--rounds", type=int, default=3, help="each gives a median")
    parser.add_argument(
        "--layout", default=DEV_LAYOUT, help="our processes: commas part them, plus signs join services"
    )
    parser.add_argument("--output", type=Path, help="a file for the results, as JSON")
    options = parser.parse_args(arguments)
    if min(options.clears, options.rounds) < 1:
        parser.error("--clears and --rounds must be positive")
    machine = report.machine()
    with real_servers() as servers, deployed(servers, options.layout) as deployment:
        start_workers(deployment)
        rounds = [one_round(deployment, options.clears) for _ in range(1 + options.rounds)][1:]
    report.save({"machine": machine, "layout": options.layout, "milliseconds": rounds}, options.output)
    medians, what = [statistics.median(each) for each in rounds], "acknowledgement to the replacement's process, ms"
    print(f"{what}: {report.spread(medians)}; the longest was {max(map(max, rounds)):.0f}")
    report.print_targets([report.Target(what, statistics.median(medians), "at most", 50)])


if __name__ == "__main__":
    try:
        main()
    except BenchmarkFailed as error:
        sys.exit(f"The benchmark failed: {error}")
