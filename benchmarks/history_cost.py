"""Whether a command costs more on a task that has a long history."""

import uuid
from typing import Any

from attemptlog_events import Task
from benchmarks.deployment import Deployment, Record, record
from benchmarks.failure import expect
from benchmarks.stream_load import timed
from benchmarks.usage import describe_cpu, progress

_ROUNDS = 9


def measure(deployment: Deployment, tries: int) -> dict[str, Any]:
    """The best of a few rounds, in microseconds for each command, since a snapshot may fall within one."""
    tasks = dict(zip((1, tries), deployment.new_tasks(2), strict=True))
    for count, task in tasks.items():
        deployment.publish(_tried(task, count))
        deployment.catch_up()
        expect("tries", deployment.live_rows([task], "try_number")[0][4], count)
    rounds = [{count: timed(deployment, _probes(task, tries)) for count, task in tasks.items()} for _ in range(_ROUNDS)]
    costs = []
    for count in tasks:
        best = max((each[count] for each in rounds), key=lambda run: run.per_second)
        elapsed = round(1e6 / best.per_second, 1)
        progress(f"a command on a task with {count:,} tries: {elapsed} µs; {describe_cpu(best.cpu_microseconds)}")
        costs.append({"tries": count, "microseconds": elapsed, "cpu_microseconds": best.cpu_microseconds})
    return {"short": costs[0], "long": costs[1]}


def _tried(task: Task, tries: int) -> list[Record]:
    rerun = [record("clear", task), record("schedule", task)]
    return [record("register", task), record("schedule", task), *rerun * (tries - 1)]


def _probes(task: Task, count: int) -> list[Record]:
    """They leave the number of tries alone. Two change the task; the third has the writer search its archive."""
    marks = [record("mark", task, state=state) for state in ("success", "failed")]
    return [each for _ in range(count // 2) for each in (*marks, record("clear", task, attempt_id=uuid.uuid4()))]
