"""Results beside their targets."""

import json
import operator
import os
import platform
import statistics
from collections.abc import Iterable, Mapping, Sequence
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


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    """One for each round, in which the two sides ran close together in time."""
    return [one / other for one, other in zip(ours, theirs, strict=True)]


def spread(figures: Sequence[float]) -> str:
    """The median and the range."""
    median = statistics.median(figures)
    shape = ",.0f" if median >= 100 else ".1f" if median >= 10 else ".2f"
    return f"{median:{shape}} ({min(figures):{shape}} to {max(figures):{shape}})"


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
