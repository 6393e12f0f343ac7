"""What a stack costs while nothing happens, in percent of one core."""

import argparse
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks import report, stream_load
from benchmarks.deployment import DEV_LAYOUT, Deployment, deployed
from benchmarks.stack import real_servers
from benchmarks.usage import CpuMeter

_SETTLE_SECONDS = 3
_ROUNDS = 3
_NOT_OURS = ("kafka", "generator")


def one_round(deployment: Deployment, seconds: float) -> dict[str, float]:
    """By process. The total leaves out the broker."""
    meter = CpuMeter(deployment.pids())
    time.sleep(seconds)
    percent = {name: 100 * used / seconds for name, used in meter.seconds().items()}
    return percent | {"total": sum(share for name, share in percent.items() if name not in _NOT_OURS)}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--seconds", type=float, default=6, help="the length of each of three rounds")
    parser.add_argument(
        "--layout", default=DEV_LAYOUT, help="our processes: commas part them, plus signs join services"
    )
    parser.add_argument("--output", type=Path, help="a file for the results, as JSON")
    options = parser.parse_args(arguments)
    if options.seconds <= 0:
        parser.error("--seconds must be positive")
    machine = report.machine()
    with real_servers() as servers, deployed(servers, options.layout) as deployment:
        stream_load.run_life_cycles(deployment, 5000, "filling the tables")
        time.sleep(min(options.seconds, _SETTLE_SECONDS))
        rounds = [one_round(deployment, options.seconds) for _ in range(_ROUNDS)]
    report.save({"machine": machine, "layout": options.layout, "percent": rounds}, options.output)
    for name in rounds[0]:
        print(f"{name:32}{report.spread([each[name] for each in rounds])}")
    caveat = "" if "postgres" in rounds[0] else ", PostgreSQL not measured"
    total = statistics.median(each["total"] for each in rounds)
    report.print_targets([report.Target(f"idle CPU without the broker{caveat}, % of a core", total, "under", 5)])


if __name__ == "__main__":
    main()
