"""Jobs a second through `attemptlog worker`, against Celery on Redis. Each job runs `true` as a process.

A round lasts from the first submission until every outcome can be read. Both workers are running before it begins.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

from attemptlog.base.tokens import Tokens
from benchmarks import report
from benchmarks.deployment import DEV_LAYOUT, TOKEN_SECONDS, Deployment, deployed
from benchmarks.failure import BenchmarkFailed, expect
from benchmarks.peers.celery_worker import VERSION, celery_jobs
from benchmarks.peers.environments import NotInstalled
from benchmarks.report import Target
from benchmarks.stack import real_servers
from benchmarks.usage import CpuMeter, describe_cpu, progress

_STALL_SECONDS = 60
_UNFINISHED = "SELECT count(*) FROM task_instance WHERE state IS NULL OR state IN ('scheduled', 'queued', 'running')"
_SUCCEEDED = "SELECT count(*) FROM task_instance WHERE state = 'success' AND stop_evidence = 'worker_report'"


class Side(Protocol):
    pids: dict[str, int]

    def run(self, count: int) -> None:
        """Returns once so many more jobs have succeeded."""


class OurJobs:
    def __init__(self, deployment: Deployment, concurrency: int) -> None:
        token = Tokens.from_settings(deployment.stack.settings).mint("worker", "worker", TOKEN_SECONDS)
        arguments = "worker", "--allow", "true", "--concurrency", str(concurrency)
        deployment.processes["worker"] = deployment.stack.spawn(*arguments, env={"ATTEMPTLOG_TOKEN": token})
        self.pids = deployment.pids()
        self._deployment = deployment

    def run(self, count: int) -> None:
        deployment, tables = self._deployment, self._deployment.tables
        tasks = deployment.new_tasks(count)
        deployment.stack.send_all([{"type": "register", "task": asdict(it), "run": {"argv": ["true"]}} for it in tasks])
        deployment.catch_up()
        left, moved_at = count, time.monotonic()
        while left:
            time.sleep(0.02 if left < 100 else 0.2)
            if (now_left := tables.value(_UNFINISHED)) < left:
                left, moved_at = now_left, time.monotonic()
            if (
                worker := deployment.processes["worker"]
            ).poll() is not None or time.monotonic() - moved_at > _STALL_SECONDS:
                raise worker.failure(f"has not run {left} jobs")
        expect("jobs that succeeded", tables.value(_SUCCEEDED), deployment.tasks)


def one_round(name: str, side: Side, count: int) -> dict[str, Any]:
    meter, began = CpuMeter(side.pids), time.perf_counter()
    side.run(count)
    rate, cpu = count / (time.perf_counter() - began), meter.microseconds_per(count)
    progress(f"{name}: {rate:,.0f} jobs/s; {describe_cpu(cpu)}")
    return {"per_second": rate, "cpu_microseconds": cpu}


def take_turns(sides: Mapping[str, Side], options: argparse.Namespace) -> dict[str, list[float]]:
    """Each side's rate in each round, and the ratios."""
    for name, side in sides.items():
        one_round(f"{name}, warming up", side, options.warm_up)
    rounds = [{name: one_round(name, it, options.jobs) for name, it in sides.items()} for _ in range(options.rounds)]
    rates = {name: [each[name]["per_second"] for each in rounds] for name in sides}
    return rates | {"ratio": report.ratios(rates["attemptlog"], rates["celery"])}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--jobs", type=int, default=2000, help="in each round")
    parser.add_argument("--warm-up", type=int, default=1500, help="jobs before the first round")
    parser.add_argument("--rounds", type=int, default=3, help="for each side")
    parser.add_argument("--concurrency", type=int, default=16, help="of each side's one worker")
    parser.add_argument(
        "--layout", default=DEV_LAYOUT, help="our processes: commas part them, plus signs join services"
    )
    parser.add_argument("--partitions", type=int, default=12, help="of the stream")
    parser.add_argument("--output", type=Path, help="a file for the results, as JSON")
    options = parser.parse_args(arguments)
    if min(options.jobs, options.warm_up, options.rounds, options.concurrency, options.partitions) < 1:
        parser.error("every number must be positive")

    settings = {name: value for name, value in vars(options).items() if name != "output"}
    results = {"machine": report.machine(), "settings": settings | {"celery": VERSION}}
    with (
        real_servers() as servers,
        celery_jobs(servers.folder, options.concurrency) as celery,
        deployed(servers, options.layout, partitions=options.partitions) as deployment,
    ):
        found = take_turns({"attemptlog": OurJobs(deployment, options.concurrency), "celery": celery}, options)
    report.save(results | found, options.output)
    for name, each in found.items():
        print(f"{'times Celery' if name == 'ratio' else f'{name}, jobs a second':28}{report.spread(each)}")
    report.print_targets([Target("jobs a second, times Celery's", statistics.median(found["ratio"]), "at least", 0.5)])
    print("\nRedis keeps its default snapshots, so it acknowledges from memory. Celery stores no log.")


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkFailed, NotInstalled) as error:
        sys.exit(f"The benchmark failed: {error}")
