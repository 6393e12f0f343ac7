"""How fast the web page's requests are answered when PostgreSQL holds a million tasks.

The tables are filled with SQL (see web_tables.py). The task whose page is measured goes through Kafka, the writer and
the projector. Requests go over HTTP to a real API process, one at a time. It exits 1 if any is over the target.
"""

import argparse
import asyncio
import gc
import statistics
import time
from dataclasses import asdict
from typing import Any

from attemptlog.base.tokens import Tokens
from attemptlog.tables.database import open_database
from attemptlog.testing.stack import Stack
from attemptlog_events.task import Task
from benchmarks.stack import real_servers
from benchmarks.web_requests import Request, page_requests
from benchmarks.web_tables import fill

TARGET_MS = 200
_FLAKY = Task("flaky", "run", "load")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    parser.add_argument("--tries", type=int, default=500, help="of the task whose page is measured")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", default="", help="the requests whose names hold this text")
    sizes = parser.parse_args()
    if sizes.tasks < 50_000 or sizes.tries < 1 or sizes.repeats < 1:
        parser.error("--tasks must be 50000 or more, and --tries and --repeats 1 or more")
    with real_servers() as servers, servers.stack() as stack:
        # No scheduler: the writer does not know the tasks that were filled in.
        stack.serve("writer", "projector", "api")
        prepare(stack, sizes.tasks, sizes.tries)
        requests = [it for it in page_requests(stack, _FLAKY) if sizes.only in it.name]
        slowest = measure(stack, requests, sizes.repeats)
    print(f"slowest of {len(requests)} kinds of request: {slowest:.0f} ms; target: {TARGET_MS} ms")
    return int(slowest > TARGET_MS)


def prepare(stack: Stack, tasks: int, tries: int) -> None:
    commands: list[dict[str, Any]] = [{"type": "register", "retries": tries, "retry_delay": 0}]
    for number in range(1, tries + 1):
        start = {"type": "start", "try_number": number, "hostname": "worker", "pid": 1}
        finish = {"type": "finish", "try_number": number, "state": "up_for_retry"}
        commands += [{"type": "schedule"}, {"type": "queue"}, start, finish]
    stack.send_all([command | {"task": asdict(_FLAKY)} for command in commands])
    log = b"a line of a long log, which is about as long as most\n" * 19_000
    attempt = stack.tries(_FLAKY)[-2]["attempt_id"]
    for chunk in range(50):
        stack.http.put(f"/v1/logs/{attempt}/1/{chunk * len(log)}", content=log).raise_for_status()

    async def load() -> None:
        async with open_database(stack.settings) as engine:
            await fill(engine, _FLAKY, tasks)

    began = time.perf_counter()
    asyncio.run(load())
    held = sum(stack.http.get("/ui/overview").raise_for_status().json()["counts"].values())
    print(f"{held:,} tasks, filled in {time.perf_counter() - began:.0f} s")


def measure(stack: Stack, requests: list[Request], repeats: int) -> float:
    """Nothing is warmed up, so the slowest time includes each request's first."""
    print(f"{'request':72}{'rows':>6}{'median ms':>11}{'slowest ms':>12}")
    # Or a collection of our own imports would count as the API's time.
    gc.freeze()
    slowest = 0.0
    for request in requests:
        token = Tokens.from_settings(stack.settings).mint("benchmark", "worker", 3600, request.reach)
        headers, times = {"Authorization": f"Bearer {token}"}, []
        for _ in range(repeats):
            began = time.perf_counter()
            response = stack.http.get(request.path, params=request.query, headers=headers).raise_for_status()
            times.append((time.perf_counter() - began) * 1000)
        found = "" if request.rows is None else len(response.json()[request.rows])
        print(f"{request.name:72}{found:>6}{statistics.median(times):11.1f}{max(times):12.1f}", flush=True)
        if request.rows is not None and request.finds is not None and bool(found) != request.finds:
            raise SystemExit(f"{request.name}: it should find {'some' if request.finds else 'no'} {request.rows}")
        slowest = max(slowest, *times)
    return slowest


if __name__ == "__main__":
    raise SystemExit(main())
