"""Runs attemptlog and its peers in turn on this machine, and prints the ratios beside their targets."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks import handover, http_suite, idle, report, stream_load
from benchmarks.deployment import deployed
from benchmarks.failure import BenchmarkFailed
from benchmarks.peers import airflow_api, pgbench, temporal_server
from benchmarks.peers.environments import NotInstalled
from benchmarks.stack import Servers, real_servers

_EACH_APART = "writer,projector,api,scheduler"


def over_http(servers: Servers, options: argparse.Namespace) -> dict[str, Any]:
    with deployed(servers, options.layout, partitions=options.partitions) as deployment:
        suite = http_suite.HttpSuite("attemptlog", deployment)
        # The broker's compiler needs a long warm-up, and learns fastest from many small batches.
        suite.warm_up(4, 18 * options.seconds)
        return http_suite.measure(suite, options.connections, options.seconds, warm_up=3 * options.seconds)


def over_kafka(servers: Servers, options: argparse.Namespace) -> dict[str, Any]:
    with deployed(servers, options.stream_layout, partitions=options.partitions) as deployment:
        return stream_load.measure(deployment, options.seconds)


def handovers(servers: Servers, options: argparse.Namespace) -> dict[str, Any]:
    with deployed(servers, _EACH_APART) as deployment:
        return handover.measure(deployment, rounds=max(3, round(4 * options.seconds)))


def at_rest(servers: Servers, options: argparse.Namespace) -> dict[str, Any]:
    with deployed(servers, _EACH_APART) as deployment:
        stream_load.run_life_cycles(deployment, 5000, "idle, filling the tables")
        return idle.measure(deployment, 3 * options.seconds)


# The peers come first, so that no broker runs beside them.
PARTS: dict[str, Callable[[Servers, argparse.Namespace], dict[str, Any] | None]] = {
    "airflow": lambda servers, options: airflow_api.measure(servers, options.seconds),
    "temporal": lambda servers, options: temporal_server.measure(servers, options.seconds),
    "pgbench": lambda servers, options: pgbench.measure(servers, options.seconds),
    "http": over_http,
    "stream": over_kafka,
    "handover": handovers,
    "idle": at_rest,
}


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    add("--seconds", type=float, default=5, help="the length of one measurement")
    add("--output", type=Path, help="a file for the results, as JSON")
    add("--layout", default="api,writer,projector", help="processes for `http`; api+writer would share one")
    add("--stream-layout", default="writer,projector", help="processes for `stream`")
    add("--partitions", type=int, default=12, help="for `http` and `stream`")
    add("--connections", type=int, nargs="+", default=[32, 128, 256], help="the counts that `http` tries")
    options = parser.parse_args(arguments)
    if min(options.seconds, options.partitions, *options.connections) <= 0:
        parser.error("--seconds, --partitions and --connections must be positive")
    for layout, needed in ((options.layout, "api writer projector"), (options.stream_layout, "writer projector")):
        if lacking := set(needed.split()) - set(layout.replace("+", ",").split(",")):
            parser.error(f"the layout {layout} lacks {' and '.join(sorted(lacking))}")
    return options


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    settings = {name: value for name, value in vars(options).items() if name != "output"}
    results: dict[str, Any] = {"machine": report.machine(), "settings": settings}
    with real_servers() as servers:
        for name, measure in PARTS.items():
            if name in options.only:
                results[name] = measure(servers, options)
                report.save(results, options.output)
    report.print_comparison(results)


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkFailed, NotInstalled) as error:
        sys.exit(f"The benchmark failed: {error}")
