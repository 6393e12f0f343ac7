"""Results beside their targets."""

import json
import operator
import os
import platform
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import psutil

_RELATIONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


class Target(NamedTuple):
    what: str
    figure: float
    relation: Literal["at least", "at most", "under"]
    limit: float

    def __str__(self) -> str:
        verdict = "met   " if _RELATIONS[self.relation](self.figure, self.limit) else "MISSED"
        return f"{verdict}  {self.what}: {self.figure:,.2f} ({self.relation} {self.limit:g})"


def machine() -> dict[str, Any]:
    return {
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "load_average_before": round(os.getloadavg()[0], 2),
    }


def save(results: Mapping[str, Any], output: Path | None) -> None:
    if output is not None:
        output.write_text(json.dumps(results, indent=2) + "\n")


def print_targets(targets: Iterable[Target]) -> None:
    print("", *targets, sep="\n")


def print_comparison(results: Mapping[str, Any]) -> None:
    print(f"\n{'':38}{'mixed/s':>9}{'heartbeats/s':>14}  medians on one connection, ms")
    for part, name in {"airflow": "Airflow", "temporal": "Temporal", "http": "attemptlog over HTTP"}.items():
        if found := results.get(part):
            medians = ", ".join(f"{call} {ms}" for call, ms in found.get("one_connection_ms", {}).items())
            print(f"{name:38}{found['mixed']['per_second']:9,.0f}{found['heartbeats']['per_second']:14,.0f}  {medians}")
    if found := results.get("stream"):
        print(f"{'attemptlog, published to Kafka':38}{found['per_second']:9,.0f}")
    if found := results.get("pgbench"):
        print(f"{'pgbench, a bare row update':38}{'':9}{found['per_second']:14,.0f}")
    print_targets(comparison_targets(results))
    if "airflow" in results:
        print("\nAirflow's start also loads Dag-run context that attemptlog lacks.")
    print("PostgreSQL syncs each commit to disk; Kafka acknowledges without an fsync.")


def comparison_targets(results: Mapping[str, Any]) -> Iterator[Target]:
    """Those for which this run has the figures."""
    ours, airflow = results.get("http"), results.get("airflow")
    if ours and airflow:
        mixed = ours["mixed"]["per_second"] / airflow["mixed"]["per_second"]
        yield Target("mixed rate, times Airflow's", mixed, "at least", 10)
        for call, limit in {"heartbeat": 2, "start": 1, "finish": 1}.items():
            ratio = ours["one_connection_ms"][call] / airflow["one_connection_ms"][call]
            yield Target(f"median {call} on one connection, times Airflow's", ratio, "at most", limit)
    if ours:
        yield Target("p99 at half of peak load, ms", ours["half_load"]["p99_ms"], "under", 100)
    if "stream" in results and "pgbench" in results:
        ratio = results["stream"]["per_second"] / results["pgbench"]["per_second"]
        yield Target("commands decided and projected, times pgbench's updates", ratio, "at least", 0.6)
    if handover := results.get("handover"):
        yield Target("acknowledgement to the replacement's start, median ms", handover["median_ms"], "under", 250)
    if idle := results.get("idle"):
        caveat = "" if "postgres" in idle["by_process"] else ", PostgreSQL not measured"
        yield Target(f"idle CPU without the broker{caveat}, % of a core", idle["percent"], "under", 5)
