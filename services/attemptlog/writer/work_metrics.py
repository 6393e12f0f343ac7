"""Metrics about the work. Only the writer that put a decision on the chain counts it, and a restore counts nothing."""

from collections.abc import Iterable
from functools import cache
from typing import Final

from prometheus_client import Counter, Histogram

from attemptlog.base.metrics import MOST_QUEUES, OTHER_QUEUES
from attemptlog.state.sequencer import Step
from attemptlog_events.happenings import happenings
from attemptlog_events.policy import DEFAULT_QUEUE
from attemptlog_events.records import Decision
from attemptlog_events.state import TaskState

_FINAL: Final = frozenset({"succeeded", "failed", "skipped", "upstream_failed", "removed"})
_BUCKETS: Final = (0.1, 0.5, 1, 5, 15, 60, 300, 900, 1800, 3600, 3 * 3600, 12 * 3600)

OUTCOMES = Counter("attemptlog_task_outcomes", "Tasks that finished", ["queue", "outcome"])
RETRIES = Counter("attemptlog_task_retries", "Tries that failed and got another", ["queue", "cause"])
WAIT = Histogram("attemptlog_task_wait_seconds", "Time scheduled or queued", ["queue", "state"], buckets=_BUCKETS)
RUN_TIME = Histogram("attemptlog_task_run_seconds", "Time running", ["queue"], buckets=_BUCKETS)

_named_queues = {DEFAULT_QUEUE}
# Finding a labelled metric costs more than counting in it.
_outcomes, _wait, _run_time = cache(OUTCOMES.labels), cache(WAIT.labels), cache(RUN_TIME.labels)


def count_work(written: Iterable[Step]) -> None:
    for step in written:
        if type(decision := step.record) is Decision and step.before is not None and decision.events:
            _count(decision, step.before)


def _count(decision: Decision, before: TaskState) -> None:
    state = None if decision.live is None else decision.live.state
    # Another system may name an attempt's outcome after it has stopped, which need not change our state.
    if state == before.state and decision.type != "observe":
        return
    queue = _label(before.policy.queue or DEFAULT_QUEUE)
    seconds = max(0.0, (decision.at - before.state_since).total_seconds())
    if before.state == "running" and state != "running":
        _run_time(queue).observe(seconds)
    elif (before.state, state) in (("scheduled", "queued"), ("queued", "running")):
        _wait(queue, before.state).observe(seconds)
    for _, happening, data in happenings(decision):
        if happening in _FINAL:
            _outcomes(queue, happening).inc()
        elif happening == "retried":
            RETRIES.labels(queue, data.cause).inc()


def _label(queue: str) -> str:
    if len(_named_queues) < MOST_QUEUES:
        _named_queues.add(queue)
    return queue if queue in _named_queues else OTHER_QUEUES
