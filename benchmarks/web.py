"""How fast the web page's requests are answered when PostgreSQL holds a million tasks.

The tables are filled with SQL (see web_tables.py). The task whose page is measured goes through Kafka, the writer and
the projector. Requests go over HTTP to a real API process, one at a time. It exits 1 if any is over the target.
"""

import argparse
import asyncio
import hashlib
import statistics
import time
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from attemptlog.api.web.task_list import cursor_at
from attemptlog.tables.database import open_database
from attemptlog.testing.stack import Stack
from attemptlog_events.task import Task
from attemptlog_events.times import parse_time
from attemptlog_projections.listing import Place
from benchmarks.stack import real_servers
from benchmarks.web_tables import fill

TARGET_MS = 200
_FLAKY = Task("flaky", "run", "load")
Requests = dict[str, tuple[str, dict[str, Any]]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    parser.add_argument("--tries", type=int, default=500, help="of the task whose page is measured")
    parser.add_argument("--repeats", type=int, default=20)
    sizes = parser.parse_args()
    if sizes.tasks < 1000 or sizes.tries < 1 or sizes.repeats < 1:
        parser.error("--tasks must be 1000 or more, and --tries and --repeats 1 or more")
    with real_servers() as servers, servers.stack() as stack:
        # No scheduler: the writer does not know the tasks that were filled in.
        stack.serve("writer", "projector", "api")
        prepare(stack, sizes.tasks, sizes.tries)
        requests = list_requests(stack, sizes.tasks) | decision_requests(sizes.tasks) | other_requests()
        slowest = measure(stack, requests, sizes.repeats)
    print(f"slowest request: {slowest:.0f} ms; target: {TARGET_MS} ms")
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


def list_requests(stack: Stack, tasks: int) -> Requests:
    deep_run = f"run_{tasks // 70:07}"
    [row] = stack.http.get("/ui/tasks", params={"q": f"archive/{deep_run}/step_07"}).json()["tasks"]
    deep = Task("archive", deep_run, "step_07")
    filters: dict[str, dict[str, Any]] = {
        "latest": {},
        "latest, deep page": {"cursor": cursor_at(Place(deep, parse_time(row["state_since"])))},
        "common state": {"state": "success"},
        "null state": {"state": "null"},
        "rare states": {"state": ["restarting", "up_for_retry"]},
        "unused state": {"state": "removed"},
        "one Dag": {"q": "dag_0001"},
        "one run": {"q": deep_run},
        "one task of a Dag": {"q": "dag_0001/*/step_07"},
        "an attempt's UUID": {"q": str(UUID(hashlib.md5(b"777").hexdigest()))},
        "no match": {"q": "nothing"},
        "no match, between ids": {"q": "run_00000000"},
        "huge Dag": {"q": "archive"},
        "huge Dag, deep page": {"q": "archive", "cursor": cursor_at(Place(deep, None))},
        "huge Dag as a path, deep page": {"q": "archive/", "cursor": cursor_at(Place(deep, None))},
        "huge Dag, a common state it lacks": {"q": "archive", "state": "failed"},
        "huge Dag, a rare state it lacks": {"q": "archive", "state": "up_for_retry"},
        "every run id": {"q": "run_"},
        "every run id, deep page": {"q": "run_", "cursor": cursor_at(Place(deep, None))},
        "every task id, a common state": {"q": "step", "state": "failed"},
        "a task id of every run": {"q": "step_07"},
        "every task id, deep page": {"q": "step", "cursor": cursor_at(Place(Task("dag_0900", "r", "step_19"), None))},
    }
    return {f"list: {name}": ("/ui/tasks", query) for name, query in filters.items()}


def decision_requests(tasks: int) -> Requests:
    halfway = (datetime.now(UTC) - timedelta(seconds=tasks)).isoformat()
    filters: dict[str, dict[str, Any]] = {
        "latest": {},
        "long ago": {"until": halfway},
        "rare actor": {"actor": "bob"},
        "rare type, recently": {"type": "clear", "since": halfway},
        "huge old Dag": {"dag_id": "archive"},
        "common actor, a type it lacks": {"actor": "worker", "type": "clear"},
        "huge Dag, an actor it lacks": {"dag_id": "archive", "actor": "bob"},
        "every filter": {"dag_id": "dag_0001", "actor": "worker", "type": "start", "until": halfway},
    }
    return {f"decisions: {name}": ("/v1/decisions/search", query) for name, query in filters.items()}


def other_requests() -> Requests:
    flaky = asdict(_FLAKY)
    return {
        "overview": ("/ui/overview", {}),
        "overview: partitions": ("/v1/status", {}),
        "task: latest tries": ("/ui/task", flaky),
        "task: first tries": ("/ui/task", flaky | {"try_number": 1}),
        "task: decisions": ("/ui/decisions", flaky),
        "task: end of a 50 MB log": ("/v1/logs", flaky | {"offset": -65536}),
    }


def measure(stack: Stack, requests: Requests, repeats: int) -> float:
    """Nothing is warmed up, so the slowest time includes each request's first."""
    print(f"{'request':42}{'tasks':>6}{'median ms':>11}{'slowest ms':>12}")
    slowest = 0.0
    for name, (path, query) in requests.items():
        times = []
        for _ in range(repeats):
            began = time.perf_counter()
            response = stack.http.get(path, params=query).raise_for_status()
            times.append((time.perf_counter() - began) * 1000)
        found = len(response.json()["tasks"]) if path == "/ui/tasks" else ""
        print(f"{name:42}{found:>6}{statistics.median(times):11.1f}{max(times):12.1f}")
        slowest = max(slowest, *times)
    return slowest


if __name__ == "__main__":
    raise SystemExit(main())
