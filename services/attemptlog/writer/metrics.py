"""What the writer counts."""

import time
from collections import Counter as Tally
from collections.abc import Sequence

from prometheus_client import Counter, Gauge, Histogram

from attemptlog.log.interface import Record
from attemptlog_events.records import ChainRecord, Decision

DECISIONS = Counter("attemptlog_decisions", "Decisions written", ["outcome", "reason"])
DECISION_LATENCY = Histogram(
    "attemptlog_decision_latency_seconds",
    "From the log time of a batch's oldest command until its decisions were stored",
    buckets=(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
)
DISK_FAILING = Gauge(
    "attemptlog_writer_disk_failing", "1 from a failure of the partition's file until it is restored", ["partition"]
)
REBUILDS = Counter("attemptlog_writer_rebuilds", "Files that were made again, being damaged or of no use")


def count_decided(written: Sequence[ChainRecord], commands: Sequence[Record]) -> None:
    tally = Tally((record.outcome, record.reason) for record in written if isinstance(record, Decision))
    for (outcome, reason), count in tally.items():
        DECISIONS.labels(outcome, reason or "").inc(count)
    if written:
        DECISION_LATENCY.observe(max(0.0, time.time() - commands[0].timestamp / 1000))
