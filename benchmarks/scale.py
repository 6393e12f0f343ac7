"""Grows a stream of each size, and measures on them what must stay bounded.

A finished task is made by one `import` command, which leaves the state of a task that ran once and succeeded.
"""

import argparse
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks import history_cost, report, restore, storage
from benchmarks.deployment import Deployment, deployed, nth_task, record
from benchmarks.failure import BenchmarkFailed, expect
from benchmarks.http_load import WORKER
from benchmarks.report import Target
from benchmarks.stack import real_servers
from benchmarks.stream_load import StreamRate, run_life_cycles
from benchmarks.usage import peak_megabytes, progress

_STEP = 100_000
_ROUNDS = 5
_FINISHED = {
    "try_number": 1,
    "state": "success",
    "queued_at": "2026-01-01T00:00:01.104729Z",
    "start_date": "2026-01-01T00:00:02.224737Z",
    "end_date": "2026-01-01T00:01:03.350377Z",
    "last_heartbeat_at": "2026-01-01T00:01:02.479909Z",
    **WORKER,
}


def grow(deployment: Deployment, tasks: int) -> None:
    while deployment.tasks < tasks:
        began, step = time.perf_counter(), min(_STEP, tasks - deployment.tasks)
        deployment.publish(record("import", task, live=_FINISHED) for task in deployment.new_tasks(step))
        deployment.catch_up()
        progress(f"{deployment.tasks:,} tasks, growing by {step / (time.perf_counter() - began):,.0f}/s")
    expect("tasks in the tables", deployment.tables.value("SELECT count(*) FROM task_instance"), deployment.tasks)
    # Otherwise PostgreSQL would do this for the bulk load during the measurements.
    for table in ("task_instance", "task_decision"):
        deployment.tables.rows(f"VACUUM ANALYZE {table}")
    deployment.tables.rows("CHECKPOINT")


def clear_oldest(deployment: Deployment) -> float:
    """The milliseconds until the tables show the new attempt. The task is then finished again."""
    task = nth_task(0)
    tries = deployment.live_rows([task], "try_number")[0][4]
    began = time.perf_counter()
    deployment.publish([record("clear", task)])
    deployment.catch_up()
    elapsed = time.perf_counter() - began
    expect("the oldest task after a clear", deployment.live_rows([task], "try_number, state")[0][4:], (tries + 1, None))
    deployment.publish([record("mark", task, state="success")])
    progress(f"the oldest task was cleared in {1000 * elapsed:.0f} ms")
    return round(1000 * elapsed, 1)


def throughputs(streams: Mapping[int, Deployment], commands: int) -> dict[int, list[StreamRate]]:
    """The sizes take turns, so that a machine whose speed drifts treats them alike. Slowest first."""
    rounds = [
        {tasks: run_life_cycles(stream, commands, f"{tasks:,} tasks") for tasks, stream in streams.items()}
        for _ in range(_ROUNDS)
    ]
    return {tasks: sorted((each[tasks] for each in rounds), key=lambda run: run.per_second) for tasks in streams}


def measure_at(deployment: Deployment, tasks: int, runs: Sequence[StreamRate], tries: int) -> dict[str, Any]:
    results = {
        "tasks": tasks,
        "stream": asdict(runs[len(runs) // 2]) | {"runs": [run.per_second for run in runs]},
        "history": history_cost.measure(deployment, tries),
        "restore": (restored := restore.measure(deployment)),
        "clear_oldest_ms": clear_oldest(deployment),
    }
    peak = max(restored["old_writer_peak_mb"], round(peak_megabytes(deployment.processes["writer"].pid)))
    # The measurements make tasks of their own.
    return results | {"writer_peak_mb": peak, "tasks_afterwards": deployment.tasks}


def targets(sizes: Sequence[Mapping[str, Any]]) -> Iterator[Target]:
    for size in sizes:
        at, history = f"{size['tasks']:,} tasks", size["history"]
        yield Target(f"{at}: the writer's peak memory, MB", size["writer_peak_mb"], "under", 500)
        yield Target(f"{at}: a new writer answers after, s", size["restore"]["seconds"], "at most", 30)
        growth = history["long"]["microseconds"] / history["short"]["microseconds"]
        yield Target(f"{at}: cost with {history['long']['tries']:,} tries, times that with 1", growth, "at most", 1.2)
        if size is not sizes[0]:
            kept = size["stream"]["per_second"] / sizes[0]["stream"]["per_second"]
            yield Target(f"{at}: throughput, times that with {sizes[0]['tasks']:,}", kept, "at least", 0.8)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--tasks", type=int, nargs="+", default=[100_000, 1_000_000], help="the sizes")
    parser.add_argument("--commands", type=int, default=50_000, help="in each throughput run")
    parser.add_argument("--tries", type=int, default=3000, help="of the task with a long history")
    parser.add_argument("--partitions", type=int, default=12, help="of the stream")
    parser.add_argument("--output", type=Path, help="a file for the results, as JSON")
    options = parser.parse_args(arguments)
    if min(*options.tasks, options.partitions) < 1 or min(options.commands, options.tries) < 100:
        parser.error("--tasks and --partitions must be positive, and --commands and --tries 100 or more")

    results: dict[str, Any] = {"machine": report.machine(), "partitions": options.partitions, "sizes": []}
    with real_servers() as servers:
        with ExitStack() as running:
            streams = {
                tasks: running.enter_context(deployed(servers, "writer,projector", partitions=options.partitions))
                for tasks in sorted(set(options.tasks))
            }
            for tasks, stream in streams.items():
                grow(stream, tasks)
            for tasks, runs in throughputs(streams, options.commands).items():
                results["sizes"].append(measure_at(streams[tasks], tasks, runs, options.tries))
                report.save(results, options.output)
        results["bytes_per_heartbeat"] = storage.measure(servers, max(100, options.commands // 10))
    report.save(results, options.output)
    report.print_targets(targets(results["sizes"]))


if __name__ == "__main__":
    try:
        main()
    except BenchmarkFailed as error:
        sys.exit(f"The benchmark failed: {error}")
