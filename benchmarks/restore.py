"""How long a new writer with an empty disk takes to answer, at the worst moment: just before snapshots are due."""

import asyncio
import itertools
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import aclosing
from typing import Any

from attemptlog.base.settings import Settings
from attemptlog.client.client import Client
from attemptlog.log import open_log
from attemptlog.log.placement import partition_of
from attemptlog.state.snapshots import ROWS_PER_DECISION, manifests
from attemptlog_events.commands import Heartbeat
from benchmarks.deployment import Deployment, Queued, Record
from benchmarks.failure import expect
from benchmarks.http_load import WORKER
from benchmarks.stream_load import worker_record
from benchmarks.usage import progress

_RUNNING_PER_PARTITION = 200
# The writer's count of its rows trails the tables', so a snapshot can be due a little sooner than they suggest.
_SHARE_OF_INTERVAL = 0.95
_ROWS = """SELECT log_partition, count(*) FROM (
    SELECT log_partition FROM task_instance UNION ALL SELECT log_partition FROM task_instance_history
) stored GROUP BY 1"""


def measure(deployment: Deployment) -> dict[str, Any]:
    """Replaces the process named `writer`. The time runs from its launch until every partition has answered."""
    stack = deployment.stack
    attempts = deployment.queue_tasks(_RUNNING_PER_PARTITION * stack.settings.partitions)
    running: dict[int, list[Queued]] = {}
    for attempt in attempts:
        running.setdefault(partition_of(attempt.task.key, stack.settings.partitions), []).append(attempt)
    deployment.publish(worker_record("start", attempt) for attempt in attempts)
    deployment.catch_up()
    deployment.publish(_heartbeats_until_nearly_due(deployment, running))
    deployment.catch_up()

    old_peak = deployment.stop("writer")
    tail = sum(_tails(deployment).values())
    shutil.rmtree(stack.folder / "writer")
    seconds = asyncio.run(_launch_and_ask(deployment, [each[0] for each in running.values()]))
    deployment.publish(worker_record("finish", attempt, state="success") for attempt in attempts)
    deployment.catch_up()
    progress(f"a new writer answered on {len(running)} partitions after {seconds:.1f} s, with {tail:,} to replay")
    return {"seconds": round(seconds, 1), "decisions_after_snapshots": tail, "old_writer_peak_mb": round(old_peak)}


def _heartbeats_until_nearly_due(deployment: Deployment, running: dict[int, list[Queued]]) -> Iterator[Record]:
    rows = dict(deployment.tables.rows(_ROWS))
    for partition, tail in _tails(deployment).items():
        interval = max(deployment.stack.settings.snapshot_every, rows[partition] // ROWS_PER_DECISION)
        beats = itertools.cycle([worker_record("heartbeat", attempt) for attempt in running[partition]])
        yield from itertools.islice(beats, max(0, int(_SHARE_OF_INTERVAL * interval) - tail))


def _tails(deployment: Deployment) -> dict[int, int]:
    """The number of decisions after each partition's last snapshot."""
    snapshots = asyncio.run(_snapshot_sequences(deployment.stack.settings))
    return {partition: count - snapshots[partition] for partition, count in deployment.published().items()}


async def _snapshot_sequences(settings: Settings) -> list[int]:
    sequences = []
    async with open_log(settings) as log:
        for partition in range(log.partitions):
            async with aclosing(manifests(log, partition)) as found:
                last = await anext(found, None)
            sequences.append(0 if last is None else last[1].progress.head.sequence)
    return sequences


async def _launch_and_ask(deployment: Deployment, attempts: Sequence[Queued]) -> float:
    """Only a writer that has the attempts' state can accept their heartbeats."""
    beats = [Heartbeat.model_validate({"task": task, "attempt_id": known, **WORKER}) for task, known in attempts]
    async with Client(settings=deployment.stack.settings, timeout=600) as client:
        began = time.perf_counter()
        deployment.processes["writer"] = deployment.stack.serve("writer", wait=False)
        decisions = await client.send_all(beats)
        seconds = time.perf_counter() - began
    expect("the new writer's answers", {decision.outcome for decision in decisions}, {"applied"})
    return seconds
