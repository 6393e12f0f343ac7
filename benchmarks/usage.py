"""The CPU time and memory of the processes under test."""

import contextlib
import re
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import psutil


class CpuMeter:
    """Counts from its creation. Each process includes its descendants; "generator" is this process alone."""

    def __init__(self, pids: Mapping[str, int]) -> None:
        self._pids = dict(pids)
        self._before = {name: _tree_seconds(pid) for name, pid in pids.items()}
        self._own_before = time.process_time()

    def seconds(self) -> dict[str, float]:
        own = time.process_time() - self._own_before
        return {name: _tree_seconds(pid) - self._before[name] for name, pid in self._pids.items()} | {"generator": own}

    def microseconds_per(self, count: int) -> dict[str, float]:
        return {name: round(seconds * 1e6 / count, 1) for name, seconds in self.seconds().items()}


def _tree_seconds(pid: int) -> float:
    root = psutil.Process(pid)
    total = 0.0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def peak_megabytes(pid: int) -> float:
    """The most that the process has had resident since it started. Only Linux keeps this."""
    return int(re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def describe_cpu(microseconds: Mapping[str, float]) -> str:
    parts = ", ".join(f"{name} {value:,.0f}" for name, value in microseconds.items())
    return f"CPU µs each: {parts} = {sum(microseconds.values()):,.0f}"


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
