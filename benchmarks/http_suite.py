"""The measurements over HTTP, which are the same for Airflow and for attemptlog."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from benchmarks.http_load import CALLS_PER_ATTEMPT, Attempt, Script, Timings, back_to_back, on_schedule, run_scripts
from benchmarks.usage import CpuMeter, describe_cpu, progress


class ExecutionApi(Protocol):
    @property
    def ports(self) -> Sequence[int]: ...

    def pids(self) -> dict[str, int]: ...

    def queue(self, count: int) -> list[Attempt]:
        """Makes new attempts that are ready to start."""

    def catch_up(self) -> int:
        """Waits until the tables show everything that was answered, and returns how many calls they lacked."""

    def check(self, finished: int, heartbeats: int) -> None:
        """Raises unless the tables agree with the answers."""


@dataclass(frozen=True)
class Throughput:
    per_second: float
    connections: int
    requests: int
    median_ms: float
    lag_requests: int
    catch_up_seconds: float
    cpu_microseconds: dict[str, float]


class HttpSuite:
    def __init__(self, name: str, api: ExecutionApi, queue: Callable[[int], list[Attempt]] | None = None) -> None:
        self.name = name
        self.finished = self.heartbeats = 0
        self._api = api
        self._queue = queue or api.queue
        self._queued: deque[Attempt] = deque()
        self._fastest = 100.0

    def warm_up(self, connections: int, seconds: float) -> None:
        """In steps, because each shows how many attempts the next one needs."""
        deadline = time.monotonic() + seconds
        while True:
            self._life_cycles(connections, min(seconds, 2.0))
            if time.monotonic() > deadline:
                return

    def mixed(self, connections: int, seconds: float) -> Throughput:
        return self._show(self._life_cycles(connections, seconds))

    def one_connection(self, seconds: float) -> dict[str, float]:
        """The median of each call, in milliseconds."""
        self._stock(math.ceil(self._fastest * seconds / CALLS_PER_ATTEMPT))
        timings = self.run(1, self._life_cycles_for(seconds))
        medians = {name: timings.percentile_ms(50, name) for name in timings.latencies}
        progress(f"{self.name}: medians on one connection, in ms: {medians}")
        return medians

    def at_rate(self, rate: float, connections: int, seconds: float) -> dict[str, float]:
        attempts = self._take(math.ceil(rate * seconds / CALLS_PER_ATTEMPT))
        timings = self.run(connections, list(on_schedule(attempts, rate, connections)))
        median, p99 = timings.percentile_ms(50), timings.percentile_ms(99)
        progress(f"{self.name}: open loop at {rate:,.0f}/s: median {median} ms, p99 {p99} ms")
        return {"per_second": rate, "requests": timings.calls, "median_ms": median, "p99_ms": p99}

    def start(self, count: int) -> list[Attempt]:
        attempts = self._take(count)
        self.run(min(count, 64), (back_to_back([attempt.start]) for attempt in attempts))
        self._api.catch_up()
        return attempts

    def run(self, connections: int, scripts: Iterable[Script]) -> Timings:
        timings = run_scripts(self._api.ports, connections, scripts)
        self.finished += len(timings.latencies.get("finish", ()))
        self.heartbeats += len(timings.latencies.get("heartbeat", ()))
        return timings

    def check(self, *others: "HttpSuite") -> None:
        """`others` have used the same tables."""
        self._api.catch_up()
        suites = (self, *others)
        self._api.check(sum(it.finished for it in suites), sum(it.heartbeats for it in suites))

    def _life_cycles(self, connections: int, seconds: float) -> Throughput:
        self._stock(connections + math.ceil(1.5 * self._fastest * seconds / CALLS_PER_ATTEMPT))
        measured = self._throughput(connections, self._life_cycles_for(seconds))
        self._fastest = max(self._fastest, measured.per_second)
        return measured

    def _life_cycles_for(self, seconds: float) -> Iterator[Script]:
        deadline = time.monotonic() + seconds
        while self._queued and time.monotonic() < deadline:
            yield back_to_back(self._queued.popleft().life_cycle())

    def _throughput(self, connections: int, scripts: Iterable[Script]) -> Throughput:
        meter = CpuMeter(self._api.pids())
        timings = self.run(connections, scripts)
        answered = time.perf_counter()
        lag = self._api.catch_up()
        catch_up = time.perf_counter() - answered
        return Throughput(
            cpu_microseconds=meter.microseconds_per(timings.calls),
            per_second=round(timings.calls / (timings.seconds + catch_up), 1),
            connections=connections,
            requests=timings.calls,
            median_ms=timings.percentile_ms(50),
            lag_requests=lag,
            catch_up_seconds=round(catch_up, 3),
        )

    def _stock(self, count: int) -> None:
        if len(self._queued) < count:
            self._queued += self._queue(count - len(self._queued))

    def _take(self, count: int) -> list[Attempt]:
        self._stock(count)
        return [self._queued.popleft() for _ in range(count)]

    def _show(self, it: Throughput) -> Throughput:
        lag = f", tables {it.lag_requests} behind ({it.catch_up_seconds} s)" if it.lag_requests else ""
        progress(
            f"{self.name}: {it.connections} connections: {it.per_second:,.0f}/s, "
            f"median {it.median_ms} ms{lag}; {describe_cpu(it.cpu_microseconds)}"
        )
        return it
