"""Runs attemptlog and its peers in turn on this machine, and prints the ratios beside their targets."""

import argparse
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks import report, stream_load
from benchmarks.deployment import DEV_LAYOUT, Deployment, deployed
from benchmarks.failure import BenchmarkFailed
from benchmarks.http_suite import HttpSuite
from benchmarks.peers import airflow_api, pgbench, temporal_server
from benchmarks.peers.environments import NotInstalled
from benchmarks.stack import Servers, real_servers

ORDINARY = 16
_FOR_TOKENS = 64
_OURS_AT_BEST = (256, 768)
_AIRFLOW_AT_BEST = (4, ORDINARY)
_ROUNDS = 3
OURS_ORDINARY = f"attemptlog on {ORDINARY} connections, a second"
OURS_BEST = "attemptlog at its best, a second"
_OWN_TOKENS = f"attemptlog on {_FOR_TOKENS} connections, a second"
_AIRFLOW_TOKENS = "the same with Airflow's tokens"
AIRFLOW_ORDINARY = f"Airflow on {ORDINARY} connections, a second"
AIRFLOW_BEST = "Airflow at its best, a second"
TEMPORAL = "Temporal at its best, a second"
STREAM = "commands through Kafka, a second"
PGBENCH = "pgbench's updates, a second"
_RATIOS = {
    f"on {ORDINARY} connections, times Airflow": (OURS_ORDINARY, AIRFLOW_ORDINARY, 12),
    "each at its best, times Airflow": (OURS_BEST, AIRFLOW_BEST, 35),
    "with Airflow's tokens, times our own": (_AIRFLOW_TOKENS, _OWN_TOKENS, 0.7),
    "through Kafka, times pgbench": (STREAM, PGBENCH, 1.1),
}
Figures = Iterator[tuple[str, float]]


class Contest:
    def __init__(
        self, ours: Deployment, stream: Deployment, airflows: Mapping[int, airflow_api.ApiServer], seconds: float
    ) -> None:
        self._seconds = seconds
        self._ours = HttpSuite("attemptlog", ours)
        self._signed = HttpSuite("attemptlog with Airflow's tokens", ours, ours.queue_as_airflow)
        self._airflows = [HttpSuite(f"Airflow, {workers} worker(s)", api) for workers, api in airflows.items()]
        self._stream = stream
        for suite in (*self._airflows, self._signed):
            suite.warm_up(_FOR_TOKENS if suite is self._signed else ORDINARY, seconds)
        self._ours.warm_up(max(_OURS_AT_BEST), 2 * seconds)
        self._commands = seconds * stream_load.run_life_cycles(stream, 5000 * seconds, "warming up").per_second

    def over_http(self) -> Figures:
        ours, seconds = self._ours, self._seconds
        yield OURS_ORDINARY, ours.mixed(ORDINARY, seconds).per_second
        theirs = [suite.mixed(connections, seconds) for connections in _AIRFLOW_AT_BEST for suite in self._airflows]
        yield AIRFLOW_ORDINARY, max(run.per_second for run in theirs if run.connections == ORDINARY)
        yield AIRFLOW_BEST, max(run.per_second for run in theirs)
        yield OURS_BEST, (best := max(ours.mixed(connections, seconds).per_second for connections in _OURS_AT_BEST))
        yield _OWN_TOKENS, ours.mixed(_FOR_TOKENS, seconds).per_second
        yield _AIRFLOW_TOKENS, self._signed.mixed(_FOR_TOKENS, seconds).per_second
        yield "attemptlog's p99 at half its best rate, ms", ours.at_rate(best / 2, 256, seconds)["p99_ms"]
        for name, suite in (("attemptlog", ours), ("Airflow", self._airflows[0])):
            for call, milliseconds in suite.one_connection(seconds / 3).items():
                yield f"{name}'s {call} on one connection, ms", milliseconds

    def without_an_api(self, servers: Servers) -> Figures:
        yield PGBENCH, pgbench.measure(servers, self._seconds)
        yield STREAM, stream_load.run_life_cycles(self._stream, self._commands).per_second

    def check(self) -> None:
        self._ours.check(self._signed)
        for suite in self._airflows:
            suite.check()


def measure(options: argparse.Namespace) -> dict[str, list[float]]:
    figures: dict[str, list[float]] = defaultdict(list)
    with (
        real_servers(options.full_jit) as servers,
        airflow_api.api_servers(servers) as airflows,
        deployed(servers, options.layout, partitions=options.partitions) as ours,
        deployed(servers, "writer,projector", partitions=options.partitions) as stream,
    ):
        contest = Contest(ours, stream, airflows, options.seconds)
        for _ in range(_ROUNDS):
            for name, figure in (*contest.over_http(), *contest.without_an_api(servers)):
                figures[name].append(figure)
            if options.temporal and (rate := temporal_server.measure(servers, options.seconds)):
                figures[TEMPORAL].append(rate)
        contest.check()
    return figures


def print_results(figures: Mapping[str, Sequence[float]]) -> None:
    ratios = {name: report.ratios(figures[ours], figures[theirs]) for name, (ours, theirs, _) in _RATIOS.items()}
    print("", *(f"{name:56}{report.spread(rounds)}" for name, rounds in {**figures, **ratios}.items()), sep="\n")
    report.print_targets(
        report.Target(name, statistics.median(ratios[name]), "at least", least) for name, (*_, least) in _RATIOS.items()
    )


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--seconds", type=float, default=3, help="the length of one measurement")
    add("--output", type=Path, help="a file for the results, as JSON")
    add("--layout", default=DEV_LAYOUT, help="our processes: commas part them, and plus signs join services")
    add("--partitions", type=int, default=12, help="of our streams")
    add(
        "--full-jit",
        action="store_true",
        help="give the broker Java's optimising compiler; use with a longer --seconds",
    )
    add("--temporal", action=argparse.BooleanOptionalAction, default=True, help="measure Temporal too")
    options = parser.parse_args(arguments)
    if min(options.seconds, options.partitions) <= 0:
        parser.error("--seconds and --partitions must be positive")
    if lacking := {"api", "writer", "projector"} - set(options.layout.replace("+", ",").split(",")):
        parser.error(f"the layout {options.layout} lacks {' and '.join(sorted(lacking))}")
    return options


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    machine, settings = report.machine(), {name: value for name, value in vars(options).items() if name != "output"}
    figures = measure(options)
    report.save({"machine": machine, "settings": settings, "figures": figures}, options.output)
    print_results(figures)


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkFailed, NotInstalled) as error:
        sys.exit(f"The benchmark failed: {error}")
