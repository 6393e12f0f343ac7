"""Commands published straight to Kafka, timed from the first send until the tables have them all."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from benchmarks.deployment import Deployment, Queued, Record, record
from benchmarks.failure import expect
from benchmarks.http_load import CALLS_PER_ATTEMPT, HEARTBEATS, WORKER
from benchmarks.usage import CpuMeter, describe_cpu, progress

# Were an attempt's commands adjacent, the projector could always fold all five into one row write.
RUNNING_AT_ONCE = 1000


@dataclass(frozen=True)
class StreamRate:
    per_second: float
    commands: int
    cpu_microseconds: dict[str, float]


def worker_record(kind: str, attempt: Queued, **fields: object) -> Record:
    return record(kind, attempt.task, attempt_id=attempt.attempt_id, dispatch=1, **WORKER, **fields)


def life_cycles(attempts: Sequence[Queued]) -> list[Record]:
    records: list[Record] = []
    now = datetime.now(UTC)
    for first in range(0, len(attempts), RUNNING_AT_ONCE):
        wave = attempts[first : first + RUNNING_AT_ONCE]
        records += [worker_record("start", attempt) for attempt in wave]
        records += [worker_record("heartbeat", attempt) for attempt in wave] * HEARTBEATS
        records += [worker_record("finish", attempt, state="success", end_date=now) for attempt in wave]
    return records


def timed(deployment: Deployment, records: Sequence[Record]) -> StreamRate:
    meter, began = CpuMeter(deployment.pids()), time.perf_counter()
    deployment.publish(records)
    deployment.catch_up()
    per_second = round(len(records) / (time.perf_counter() - began), 1)
    return StreamRate(per_second, len(records), meter.microseconds_per(len(records)))


def run_life_cycles(deployment: Deployment, commands: float, label: str = "stream") -> StreamRate:
    attempts = deployment.queue_tasks(math.ceil(commands / CALLS_PER_ATTEMPT))
    rate = timed(deployment, life_cycles(attempts))
    rows = deployment.live_rows([attempt.task for attempt in attempts], "state, heartbeats")
    expect("states and heartbeats", Counter(row[4:] for row in rows), {("success", HEARTBEATS): len(attempts)})
    progress(f"{label}: {rate.commands:,} commands at {rate.per_second:,.0f}/s; {describe_cpu(rate.cpu_microseconds)}")
    return rate
