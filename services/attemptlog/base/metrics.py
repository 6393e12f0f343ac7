"""Exposing a process's Prometheus metrics. Each service defines its own, but for the one that they share."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from prometheus_client import REGISTRY, Gauge, Metric, generate_latest

PARTITION_HALTED = Gauge(
    "attemptlog_partition_halted",
    "1 while this process has the partition and cannot go on with it until someone acts",
    ["service", "partition"],
)

# Anyone who registers a task can make up a queue, so only this many get series of their own.
MOST_QUEUES = 50
OTHER_QUEUES = "(other)"

Source = Callable[[], Awaitable[list[Metric]]]
# The registry takes only collectors that do not wait.
_sources: list[Source] = []


@contextmanager
def also_exporting(source: Source) -> Iterator[None]:
    _sources.append(source)
    try:
        yield
    finally:
        _sources.remove(source)


async def exposition() -> bytes:
    """Every metric of this process, in Prometheus's text format."""
    read_now = [metric for source in _sources for metric in await source()]
    return generate_latest(_Collected([*REGISTRY.collect(), *read_now]))


@dataclass
class _Collected:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics
