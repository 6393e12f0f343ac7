"""Empty tasks on one Airflow, under LocalExecutor, CeleryExecutor on Redis and AttemptlogExecutor in turn.

Every time is Airflow's own. The rate is that of a wide Dag, from the first task's queueing to the last one's end.
The time from queued to running is that of a chain, in which one task runs at a time.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from attemptlog.testing.stack import Stack
from benchmarks import report
from benchmarks.database import Database, scratch_database
from benchmarks.deployment import DEV_LAYOUT, deployed
from benchmarks.failure import BenchmarkFailed, expect
from benchmarks.peers.airflow_deployment import EXECUTOR, PATIENCE, Airflow
from benchmarks.peers.environments import NotInstalled, python_with
from benchmarks.peers.redis_server import redis_server
from benchmarks.stack import Servers, real_servers
from benchmarks.usage import CpuMeter, progress

VERSION = "3.3.2"
# The provider imports a name that Celery 5.7 no longer has.
_REQUIREMENTS = (f"apache-airflow=={VERSION}", "apache-airflow-providers-celery==3.26.0", "celery==5.6.3")
_LOCAL, _CELERY, _OURS = _SIDES = ("LocalExecutor", "CeleryExecutor", "attemptlog")
_RATE, _CPU = "tasks a second", "machine's CPU a task, ms"
_START, _END = "queued to running, ms", "queued to success, ms"
_IDLE_SECONDS = 5
_DAG = """from airflow.sdk import DAG, chain, task

with DAG("{shape}-{side}", max_active_tasks={slots}, default_args={{"executor": "{side}"}}):

    @task
    def nothing():
        pass

    tasks = [nothing.override(task_id=f"nothing_{{number}}")() for number in range({count})]
    if "{shape}" == "chain":
        chain(*tasks)
"""
_RUN = "WHERE dag_id = $1 AND run_id = $2"
_TIMES = f"""SELECT queued_dttm, start_date, end_date FROM task_instance {_RUN}
AND executor = $3 AND state = 'success' AND try_number = 1"""

# For each figure and side, one value a round.
Figures = dict[str, dict[str, list[float]]]


@dataclass
class Contest:
    airflow: Airflow
    database: Database
    ours: Stack
    sizes: Mapping[str, int]
    pids: Mapping[str, int]

    def rate(self, side: str, run_id: str, shape: str = "wide") -> dict[str, float]:
        before = _busy_seconds()
        queued, _, ended = zip(*self._run(shape, side, run_id), strict=True)
        count, seconds = len(queued), (max(ended) - min(queued)).total_seconds()
        return {_RATE: count / seconds, _CPU: 1000 * (_busy_seconds() - before) / count}

    def delays(self, side: str, run_id: str) -> dict[str, float]:
        times = self._run("chain", side, run_id)
        return {
            name: statistics.median(1000 * (row[column] - row[0]).total_seconds() for row in times)
            for column, name in enumerate((_START, _END), start=1)
        }

    def idle(self) -> dict[str, float]:
        """Percent of a core. Every side runs beside all of it."""
        meter = CpuMeter(self.pids)
        time.sleep(_IDLE_SECONDS)
        return {name: 100 * it / _IDLE_SECONDS for name, it in meter.seconds().items() if name in self.pids}

    def _run(self, shape: str, side: str, run_id: str) -> list[Any]:
        dag_id, count = f"{shape}-{side}", self.sizes[shape]

        def has_ended() -> bool:
            time.sleep(0.1)
            return self.database.value(f"SELECT end_date FROM dag_run {_RUN}", dag_id, run_id) is not None

        def recorded() -> int:
            return sum(not it.held for it in self.ours.client.tasks(dag_id=dag_id, run_id=run_id, state="success"))

        self.airflow.trigger(dag_id, run_id)
        (scheduler := self.airflow.processes["scheduler"]).wait_until(has_ended, 60 + 5 * count)
        times = self.database.rows(_TIMES, dag_id, run_id, side)
        expect(f"tasks of {dag_id} that succeeded at their first try", len(times), count)
        if side == _OURS:
            scheduler.wait_until(lambda: recorded() == count)
        return times


def _busy_seconds() -> float:
    """Of the whole machine, because a fork server's children are charged to no parent."""
    times = psutil.cpu_times()
    return times.user + times.system


@contextmanager
def contest(servers: Servers, slots: int, tasks: int, chain: int) -> Iterator[Contest]:
    python, sizes = python_with(f"airflow-{VERSION}-celery", _REQUIREMENTS), {"wide": tasks, "chain": chain}
    # Each of a pool's processes imports more during its first task.
    sizes["warm"] = slots
    with ExitStack() as resources:
        database = resources.enter_context(scratch_database(servers.database_url))
        redis = resources.enter_context(redis_server(servers.folder))
        deployment = resources.enter_context(deployed(servers, DEV_LAYOUT))
        ours = deployment.stack
        airflow = resources.enter_context(Airflow(python, servers.folder / "airflow", database.url, ours))
        for side in _SIDES:
            for shape, count in sizes.items():
                text = _DAG.format(shape=shape, side=side, slots=slots, count=count)
                (airflow.dags / f"{shape}_{side}.py").write_text(text)
        # A task checks that the executor which its Dag names is configured.
        airflow.workers_env["AIRFLOW__CORE__EXECUTOR"] = executors = f"{_LOCAL},{_CELERY},{_OURS}:{EXECUTOR}"
        # On a busy machine, Airflow's supervisor often notices a task's exit only after this long. The default is 5.
        airflow.workers_env["AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL"] = "1"
        airflow.env |= {
            "AIRFLOW__CORE__EXECUTOR": executors,
            "AIRFLOW__CORE__PARALLELISM": str(slots),
            "AIRFLOW__CELERY__BROKER_URL": redis.url,
            # These two spare Celery a database, and a pool of processes for each batch that it sends.
            "AIRFLOW__CELERY__RESULT_BACKEND": redis.url,
            "AIRFLOW__CELERY__SYNC_PARALLELISM": "1",
            # On a busy machine, the default of 1 s can fail a send.
            "AIRFLOW__CELERY__OPERATION_TIMEOUT": "60",
        }
        airflow.serve("--concurrency", str(slots))
        celery = airflow.start("celery", "worker", "--concurrency", str(slots), "--skip-serve-logs")
        celery.wait_until(lambda: " ready." in celery.log.read_text(), PATIENCE)
        pids = {
            "Airflow's scheduler": airflow.processes["scheduler"].pid,
            "Airflow's API server": airflow.processes["api-server"].pid,
            "Celery's worker": celery.pid,
            "redis": redis.pid,
            "attemptlog's worker": airflow.processes["worker"].pid,
        }
        yield Contest(airflow, database, ours, sizes, pids | deployment.pids())


def measure(contest: Contest, rounds: int) -> Figures:
    figures: Figures = {name: {side: [] for side in _SIDES} for name in (_RATE, _CPU, _START, _END)}
    for side in _SIDES:
        progress(f"{side}, warming up: {contest.rate(side, 'warm-up', 'warm')[_RATE]:.2f} {_RATE}")
    for number in range(rounds):
        first, run_id = number % len(_SIDES), f"round-{number + 1}"
        for side in _SIDES[first:] + _SIDES[:first]:
            found = contest.rate(side, run_id) | contest.delays(side, run_id)
            progress(f"{side}, {run_id}: {'; '.join(f'{it:.2f} {name}' for name, it in found.items())}")
            for name, value in found.items():
                figures[name][side].append(value)
    return figures


def print_results(figures: Figures, idle: Mapping[str, float]) -> None:
    def ratios(name: str, peer: str) -> list[float]:
        return report.ratios(figures[name][_OURS], figures[name][peer])

    rows = {side: [figures[name][side] for name in figures] for side in _SIDES}
    rows |= {f"{_OURS} / {peer}": [ratios(name, peer) for name in figures] for peer in (_LOCAL, _CELERY)}
    print(f"\n{'median (range)':28}", *(f"{name:>25}" for name in figures))
    for title, row in rows.items():
        print(f"{title:28}", *(f"{report.spread(it):>25}" for it in row))
    print("\nIdle, in % of a core:", ", ".join(f"{name} {it:.1f}" for name, it in idle.items()))
    median = statistics.median
    report.print_targets(
        [
            report.Target(f"{_RATE}, times {_LOCAL}'s", median(ratios(_RATE, _LOCAL)), "at least", 0.9),
            report.Target(f"{_RATE}, times {_CELERY}'s", median(ratios(_RATE, _CELERY)), "at least", 1),
            report.Target(f"queued to running, times {_CELERY}'s", median(ratios(_START, _CELERY)), "at most", 1),
        ]
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--slots", type=int, default=16, help="how many tasks each side may run at once")
    add("--tasks", type=int, default=32, help="the width of the wide Dag")
    add("--chain", type=int, default=5, help="the length of the chain")
    add("--rounds", type=int, default=3, help="how many turns each side gets")
    add("--output", type=Path, help="a file for the results, as JSON")
    options = parser.parse_args(arguments)
    settings = {name: value for name, value in vars(options).items() if name != "output"}
    if min(settings.values()) <= 0:
        parser.error("--slots, --tasks, --chain and --rounds must be positive")
    results: dict[str, Any] = {"machine": report.machine(), "settings": settings, "airflow": VERSION}
    progress(f"Starting Airflow {VERSION}, Celery and attemptlog")
    with real_servers() as servers, contest(servers, options.slots, options.tasks, options.chain) as it:
        results |= {"figures": measure(it, options.rounds), "idle_percent": it.idle()}
        report.save(results, options.output)
        print_results(results["figures"], results["idle_percent"])


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkFailed, NotInstalled) as error:
        sys.exit(f"The benchmark failed: {error}")
