"""The load generator. It shares the machine with what it measures, so it only writes bytes that were made earlier."""

import asyncio
import json
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple, cast
from uuid import UUID

import httptools
import uvloop

from benchmarks.failure import BenchmarkFailed

API_VERSION = "2026-10-30"
WORKER = {"hostname": "worker-17.cluster.internal", "pid": 41234}
HEARTBEATS = 3
CALLS_PER_ATTEMPT = HEARTBEATS + 2
_PATIENCE = 300


class Call(NamedTuple):
    name: str
    request: bytes
    status: int


class Attempt(NamedTuple):
    start: Call
    heartbeat: Call
    finish: Call

    def life_cycle(self) -> list[Call]:
        return [self.start, *[self.heartbeat] * HEARTBEATS, self.finish]


def attempt_calls(attempt_id: UUID, token: str) -> Attempt:
    """The requests that a Task SDK worker sends for an attempt that succeeds."""

    def request(method: str, route: str, body: object) -> bytes:
        content = json.dumps(body, separators=(",", ":"))
        return (
            f"{method} /execution/task-instances/{attempt_id}/{route} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            f"Authorization: Bearer {token}\r\nAirflow-API-Version: {API_VERSION}\r\nCorrelation-Id: {attempt_id}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}"
        ).encode()

    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    running = {"state": "running", **WORKER, "unixname": "airflow", "start_date": now}
    success = {"state": "success", "end_date": now, "task_outlets": [], "outlet_events": []}
    return Attempt(
        Call("start", request("PATCH", "run", running), 200),
        Call("heartbeat", request("PUT", "heartbeat", WORKER), 204),
        Call("finish", request("PATCH", "state", success), 204),
    )


@dataclass
class Timings:
    """Of the calls that succeeded. Any other ends the run."""

    seconds: float = 0.0
    latencies: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    @property
    def calls(self) -> int:
        return sum(map(len, self.latencies.values()))

    def percentile_ms(self, percent: float, name: str | None = None) -> float:
        ordered = sorted(value for each, values in self.latencies.items() if name in (None, each) for value in values)
        return round(1000 * ordered[math.ceil(len(ordered) * percent / 100) - 1], 2)


# Calls that are sent in order on one connection. Each may have a time, in seconds from the start of the run.
Script = Iterable[tuple[Call, float | None]]


def back_to_back(calls: Iterable[Call]) -> Script:
    return ((call, None) for call in calls)


def on_schedule(attempts: Sequence[Attempt], rate: float, connections: int) -> Iterator[Script]:
    """An open loop: calls are due evenly at `rate`, with enough attempts under way to fill half the connections."""
    # One more than a multiple of the calls per attempt, so that no two calls get the same slot.
    stride = CALLS_PER_ATTEMPT * (connections // (2 * CALLS_PER_ATTEMPT)) + 1
    for number, attempt in enumerate(attempts):
        first = number * CALLS_PER_ATTEMPT
        yield [(call, (first + step * stride) / rate) for step, call in enumerate(attempt.life_cycle())]


def run_scripts(ports: Sequence[int], connections: int, scripts: Iterable[Script]) -> Timings:
    """Each connection takes the next script when it is free. A late call's latency counts from when it was due."""
    return uvloop.run(_run(ports, connections, iter(scripts)))


async def _run(ports: Sequence[int], connections: int, scripts: Iterator[Script]) -> Timings:
    loop = asyncio.get_running_loop()
    opened = [await loop.create_connection(_Connection, "127.0.0.1", ports[n % len(ports)]) for n in range(connections)]
    timings, clock = Timings(), time.perf_counter
    began = clock()

    async def drive(connection: _Connection) -> None:
        for script in scripts:
            for call, due in script:
                if due is not None and (early := began + due - clock()) > 0:
                    await asyncio.sleep(early)
                sent = clock() if due is None else min(clock(), began + due)
                await connection.send(call)
                timings.latencies[call.name].append(clock() - sent)

    try:
        await asyncio.wait_for(asyncio.gather(*(drive(connection) for _, connection in opened)), _PATIENCE)
    except TimeoutError:
        raise BenchmarkFailed(f"the load did not end within {_PATIENCE} s") from None
    finally:
        for transport, _ in opened:
            transport.abort()
    timings.seconds = clock() - began
    return timings


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[None] | None = None
        self._body = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def send(self, call: Call) -> asyncio.Future[None]:
        self._call, self._body, self._answer = call, b"", self._loop.create_future()
        self._transport.write(call.request)
        return self._answer

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        if (status := self._parser.get_status_code()) != self._call.status:
            self._fail(f"{self._call.name} was answered {status}: {self._body[:500].decode(errors='replace')}")
        elif self._answer is not None and not self._answer.done():
            self._answer.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._fail("the server closed a connection")

    def _fail(self, message: str) -> None:
        if self._answer is not None and not self._answer.done():
            self._answer.set_exception(BenchmarkFailed(message))
