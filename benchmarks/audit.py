"""How fast `attemptlog audit` verifies a stream on real Kafka and PostgreSQL, and in how much memory.

python -m benchmarks.audit [--commands 100000 1000000]
"""

import argparse
import asyncio
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import psutil

from attemptlog.base.settings import Settings
from attemptlog.log import open_log
from attemptlog.log.interface import Message, in_batches
from attemptlog.log.placement import partition_of
from attemptlog.tables.database import open_database, reading
from attemptlog.testing.stack import Stack
from attemptlog_events.task import Task
from attemptlog_projections.projection import read_checkpoints
from benchmarks.stack import real_servers
from benchmarks.usage import peak_megabytes, progress

TARGET_RATE = 20_000
TARGET_MEGABYTES = 500
# The most that the time per command may grow from the smallest size to the largest.
LINEAR_WITHIN = 1.25
_TASKS_IN_FLIGHT = 10_000
_PUBLISHED_AT_ONCE = 20_000
_STALLED_SECONDS = 120
_OWNER = {"hostname": "worker-17.example.net", "pid": 4711}


class Measurement(NamedTuple):
    commands: int
    rows: int
    seconds: float
    cpu_seconds: float
    megabytes: float


def life_of(number: int) -> list[dict[str, Any]]:
    """One task in five retries, one in ten is cleared while it runs, and one in a hundred is presumed stopped."""

    def run(attempt: int) -> list[dict[str, Any]]:
        guard = {"try_number": attempt, **_OWNER}
        beat = {"type": "heartbeat", **guard}
        return [{"type": "schedule"}, {"type": "queue"}, {"type": "start", **guard}, beat, beat, beat]

    steps = [{"type": "register", "retries": 2, "retry_delay": 0}, *run(1)]
    first = len(steps)
    if number % 5 == 0:
        steps += [{"type": "finish", "try_number": 1, "state": "up_for_retry", "error": "exit status 1"}]
    elif number % 10 == 1:
        steps += [{"type": "clear"}, {"type": "finish", "try_number": 1, "state": "server_terminated", **_OWNER}]
    elif number % 100 == 2:
        steps += [{"type": "orphan"}, {"type": "heartbeat", "try_number": 1, **_OWNER}]
    last = 1 if len(steps) == first else 2
    return [*steps, *(run(2) if last == 2 else ()), {"type": "finish", "try_number": last, "state": "success"}]


def workload() -> Iterator[Message]:
    """Many tasks advance side by side, as in production, so that no cache holds them all by luck."""
    ids = itertools.count()
    for first in itertools.count(0, _TASKS_IN_FLIGHT):
        numbers = range(first, first + _TASKS_IN_FLIGHT)
        tasks = [Task(f"dag_{n % 100}", f"scheduled__{n // 2000:06}", f"task_{n // 100 % 20}") for n in numbers]
        for steps in itertools.zip_longest(*map(life_of, numbers)):
            for task, step in zip(tasks, steps, strict=True):
                if step is not None:
                    command = {**step, "task": task, "command_id": f"{next(ids):032x}"}
                    yield Message(msgspec.json.encode(command), task.key.encode())


async def publish(settings: Settings, messages: Iterator[Message]) -> None:
    async with open_log(settings) as log:
        while some := list(itertools.islice(messages, _PUBLISHED_AT_ONCE)):
            placed: dict[int, list[Message]] = {}
            for message in some:
                placed.setdefault(partition_of((message.key or b"").decode(), log.partitions), []).append(message)
            for partition, own in placed.items():
                for batch in in_batches(own):
                    await log.append("commands", partition, batch)


async def wait_until_projected(settings: Settings, total: int) -> None:
    done, moved_at = 0, time.monotonic()
    async with open_database(settings) as engine:
        while done < total:
            await asyncio.sleep(1)
            async with reading(engine) as connection:
                now = sum(checkpoint.sequence for checkpoint in (await read_checkpoints(connection)).values())
            if now > done:
                done, moved_at = now, time.monotonic()
            elif time.monotonic() - moved_at > _STALLED_SECONDS:
                raise TimeoutError(f"the tables stopped at {done} of {total} commands")


def measure(stack: Stack, commands: int) -> Measurement:
    """Times the command from start to exit. Memory is the sum of each process's own peak, so it errs high."""
    peaks: dict[int, float] = {}
    with tempfile.TemporaryFile() as output:
        before, started = psutil.Process().cpu_times(), time.perf_counter()
        argv = [sys.executable, "-m", "attemptlog", "audit", "-o", "json"]
        with subprocess.Popen(argv, env=stack.env, stdout=output) as audit:
            while audit.poll() is None:
                with suppress(psutil.Error, OSError, IndexError):
                    root = psutil.Process(audit.pid)
                    for process in (root, *root.children(recursive=True)):
                        peaks[process.pid] = peak_megabytes(process.pid)
                time.sleep(0.1)
        seconds, after = time.perf_counter() - started, psutil.Process().cpu_times()
        output.seek(0)
        report = json.load(output)
    behind = [partition["tables_behind"] for partition in report["partitions"]]
    if audit.returncode != 0 or report["commands"] != commands or set(behind) != {0}:
        raise RuntimeError(f"the audit did not verify all {commands} commands: {report['findings']}")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Measurement(commands, report["rows"], seconds, cpu, sum(peaks.values()))


def run(sizes: list[int]) -> Iterator[Measurement]:
    messages, published = workload(), 0
    with real_servers() as servers, servers.stack(partitions=12) as stack:
        for size in sizes:
            progress(f"publishing, deciding and projecting up to {size:,} commands")
            services = [stack.serve("writer"), stack.serve("projector")]
            asyncio.run(publish(stack.settings, itertools.islice(messages, size - published)))
            asyncio.run(wait_until_projected(stack.settings, size))
            for service in services:
                service.stop()
            published = size
            yield measure(stack, size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", type=int, nargs="+", default=[100_000, 1_000_000], help="the stream's sizes")
    sizes = sorted(set(parser.parse_args().commands))
    if sizes[0] < 1:
        parser.error("--commands must be positive")
    results = []
    for it in run(sizes):
        results.append(it)
        print(
            f"{it.commands:,} commands, {it.rows:,} rows: {it.seconds:.1f} s, {it.commands / it.seconds:,.0f} a second,"
            f" {it.cpu_seconds * 1e6 / it.commands:.0f} CPU µs each, {it.megabytes:.0f} MB in all processes",
            flush=True,
        )
    first, last = results[0], results[-1]
    growth = (last.seconds / last.commands) / (first.seconds / first.commands)
    targets = {
        f"at least {TARGET_RATE:,} a second at {last.commands:,}": last.commands / last.seconds >= TARGET_RATE,
        f"within {TARGET_MEGABYTES} MB": all(it.megabytes <= TARGET_MEGABYTES for it in results),
    }
    if len(results) > 1:
        targets[f"linear (time per command is {growth:.2f} of that at {first.commands:,})"] = growth <= LINEAR_WITHIN
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED'}: {target}")
    sys.exit(0 if all(targets.values()) else 1)


if __name__ == "__main__":
    main()
