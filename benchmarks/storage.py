"""The disk that running tasks take in the broker's files: `python -m benchmarks.storage`, about 2 minutes."""

import argparse
import asyncio
import math
import statistics
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, TopicPartition

from attemptlog.base.settings import Settings
from attemptlog.client.pace import SECONDS_WITH_NEWS
from benchmarks import report
from benchmarks.deployment import Deployment, deployed
from benchmarks.failure import BenchmarkFailed, expect
from benchmarks.fleet import fleet
from benchmarks.http_load import back_to_back
from benchmarks.http_suite import HttpSuite
from benchmarks.stack import Servers, real_servers
from benchmarks.usage import progress

# One connection makes every record a batch of its own, which is the worst case. Many share framing, and compress.
_CONNECTIONS = (1, 256)
_DAY = 86400


def measure(servers: Servers, heartbeats: int) -> list[dict[str, Any]]:
    """For one replica, index files aside. The heartbeats come through the Execution API."""
    if servers.kafka is None:
        progress("Leaving out the bytes per heartbeat: the files of a broker that was started elsewhere are unknown")
        return []
    results = []
    for compression in ("none", "auto", "zstd"):
        with deployed(servers, "api+writer+projector", kafka_compression=compression) as deployment:
            suite = HttpSuite("storage", deployment)
            topics = {"commands": deployment.stack.commands_topic, "decisions": deployment.stack.decisions_topic}
            for connections in _CONNECTIONS:
                wanted = heartbeats // 10 if connections == 1 else heartbeats
                each = math.ceil(wanted / connections)
                scripts = [back_to_back([attempt.heartbeat] * each) for attempt in suite.start(connections)]
                before = {name: _stored(servers.kafka.folder, topic) for name, topic in topics.items()}
                sent = suite.run(connections, scripts).calls
                after = {name: _stored(servers.kafka.folder, topic) for name, topic in topics.items()}
                sizes = {name: round((after[name] - before[name]) / sent) for name in topics}
                progress(f"bytes per heartbeat, compression {compression}, {connections} connection(s): {sizes}")
                results.append({"compression": compression, "connections": connections, **sizes})
            suite.check()
    return results


async def _daily(
    deployment: Deployment, broker: Path, tasks: int, per_worker: int, interval: float | None, rounds: int
) -> list[dict[str, float]]:
    """Each round lasts one interval, in which every task must have sent one heartbeat."""
    prefix, seconds = deployment.stack.settings.prefix, interval or SECONDS_WITH_NEWS
    results: list[dict[str, float]] = []

    def sizes() -> dict[str, int]:
        return {name: _stored(broker, f"{prefix}.{name}") for name in ("commands", "decisions")}

    async with fleet(deployment, tasks, per_worker, interval) as workers:
        progress(f"{tasks} tasks are running, {per_worker} to a worker")
        began = asyncio.get_running_loop().time()
        for number in range(1, rounds + 1):
            before, sent = sizes(), workers.heartbeats
            await asyncio.sleep(began + number * seconds - asyncio.get_running_loop().time())
            if (sent := workers.heartbeats - sent) < 0.9 * tasks:
                raise BenchmarkFailed(f"{tasks} tasks sent only {sent} heartbeats in {seconds:g} s")
            # A worker at the round's edge must not flatter the figure by falling into the next one.
            daily = max(sent, tasks) * _DAY / seconds
            each = {name: (size - before[name]) / sent for name, size in sizes().items()}
            results.append(each | {"heartbeats_a_day": daily})
    await asyncio.to_thread(_check, deployment, tasks, workers.heartbeats)
    snapshot = _snapshot_bytes(deployment, broker)
    for it in results:
        # At default settings a partition takes one after so many decisions, or after an hour.
        often = it["heartbeats_a_day"] / Settings.model_fields["snapshot_every"].default
        it["snapshots"] = snapshot * max(often, 24 * deployment.stack.settings.partitions) / it["heartbeats_a_day"]
        it["gb_a_day"] = (it["commands"] + it["decisions"] + it["snapshots"]) * it["heartbeats_a_day"] / 1e9
    return results


def _check(deployment: Deployment, tasks: int, heartbeats: int) -> None:
    deployment.catch_up()
    running, counted = deployment.tables.rows(
        "SELECT count(*) FILTER (WHERE state = 'running'), sum(heartbeats)::bigint FROM task_instance"
    )[0]
    expect("running tasks, and whether their heartbeats count", (running, counted >= heartbeats), (tasks, True))


def _snapshot_bytes(deployment: Deployment, broker: Path) -> float:
    """The mean size of one partition's snapshot, which at this size is two records."""
    settings = deployment.stack.settings
    topic = f"{settings.prefix}.snapshots"
    with closing(Consumer({"bootstrap.servers": settings.kafka_bootstrap_servers, "group.id": "unused"})) as consumer:
        records = sum(consumer.get_watermark_offsets(TopicPartition(topic, it))[1] for it in range(settings.partitions))
    if not records:
        raise BenchmarkFailed("the writer took no snapshot")
    return _stored(broker, topic) / (records / 2)


def _stored(broker: Path, topic: str) -> int:
    return sum(segment.stat().st_size for segment in broker.glob(f"node-1.data/{topic}-*/*.log"))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1000, help="that run at once")
    parser.add_argument("--per-worker", type=int, nargs="+", default=[4, 100], help="each gets a stream of its own")
    parser.add_argument("--rounds", type=int, default=2, help="of one heartbeat interval each")
    parser.add_argument("--heartbeat-interval", type=float, help="in place of the workers' default")
    parser.add_argument("--compression", help="in place of the default ATTEMPTLOG_KAFKA_COMPRESSION")
    parser.add_argument("--output", type=Path, help="a file for the results, as JSON")
    options = parser.parse_args(arguments)
    if min(options.rounds, *options.per_worker) < 1 or options.tasks < 100:
        parser.error("--rounds and --per-worker must be positive, and --tasks 100 or more")
    if options.heartbeat_interval is not None and not 1 <= options.heartbeat_interval <= SECONDS_WITH_NEWS:
        parser.error(f"--heartbeat-interval must be from 1 to {SECONDS_WITH_NEWS:g}")
    # Snapshots are taken early, so that there are some to measure.
    settings = {"snapshot_every": options.tasks // 6, "kafka_compression": options.compression}
    settings = {name: value for name, value in settings.items() if value is not None}

    results: dict[str, Any] = {"machine": report.machine(), "tasks": options.tasks}
    with real_servers() as servers, ExitStack() as running:
        streams = {
            size: running.enter_context(deployed(servers, "api+writer+projector", **settings))
            for size in options.per_worker
        }
        if (kafka := servers.kafka) is None:
            raise BenchmarkFailed("it reads the files of a broker of its own, so unset ATTEMPTLOG_TEST_KAFKA")

        async def side_by_side() -> list[list[dict[str, float]]]:
            how = options.heartbeat_interval, options.rounds
            return await asyncio.gather(
                *(_daily(it, kafka.folder, options.tasks, n, *how) for n, it in streams.items())
            )

        results["by_tasks_per_worker"] = dict(zip(streams, asyncio.run(side_by_side()), strict=True))
    report.save(results, options.output)
    targets = []
    for size, rounds in results["by_tasks_per_worker"].items():
        middle = {name: statistics.median(it[name] for it in rounds) for name in rounds[0]}
        parts = ", ".join(f"{name} {middle[name]:,.0f}" for name in ("commands", "decisions", "snapshots"))
        daily = report.spread([it["gb_a_day"] for it in rounds])
        print(f"Workers of {size}: {daily} GB a day. Bytes a heartbeat: {parts}")
        scaled = middle["gb_a_day"] * 1000 / options.tasks
        targets.append(report.Target(f"GB a day for 1,000 tasks, {size} to a worker", scaled, "at most", 2.4))
    report.print_targets(targets)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkFailed as error:
        sys.exit(f"The benchmark failed: {error}")
