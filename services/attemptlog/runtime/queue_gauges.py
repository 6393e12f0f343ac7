"""Each queue's backlog and workers, as the tables show them now."""

from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from attemptlog.base import clock
from attemptlog.base.metrics import MOST_QUEUES, OTHER_QUEUES
from attemptlog.client.workers import Capacity
from attemptlog.tables.database import reading
from attemptlog_events.policy import DEFAULT_QUEUE
from attemptlog_projections.presence import live_executors
from attemptlog_projections.tables import TABLES


class _Queue(NamedTuple):
    name: str
    backlog: int
    longest_wait: float
    workers: int


async def queue_gauges(engine: AsyncEngine) -> list[Metric]:
    async with reading(engine) as connection:
        queues = _bounded(await _queues(connection))
    gauges: list[Metric] = []
    for field, name, documentation in (
        ("backlog", "attemptlog_queue_backlog", "Attempts that a worker could claim now"),
        ("longest_wait", "attemptlog_queue_longest_wait_seconds", "How long the oldest of them has waited"),
        ("workers", "attemptlog_queue_workers", "Live workers that take from the queue"),
    ):
        gauges.append(gauge := GaugeMetricFamily(name, documentation, labels=["queue"]))
        for queue in queues:
            gauge.add_metric([queue.name], getattr(queue, field))
    return gauges


async def _queues(connection: AsyncConnection) -> list[_Queue]:
    live, now = TABLES.live.c, clock.now()
    workers: Counter[str] = Counter()
    for executor in await live_executors(connection, datetime.now(UTC)):
        capacity = Capacity.model_validate_json(executor.capacity or "{}")
        if not capacity.draining:
            workers.update({DEFAULT_QUEUE} if capacity.queues is None else set(capacity.queues))
    queues = {name: _Queue(name, 0, 0, workers[name]) for name in (DEFAULT_QUEUE, *workers)}
    query = select(live.queue, func.count(), func.min(live.state_since)).where(live.claimable).group_by(live.queue)
    for name, count, since in await connection.execute(query):
        queues[name] = _Queue(name, count, max(0, (now - since).total_seconds()), workers[name])
    return list(queues.values())


def _bounded(queues: list[_Queue]) -> list[_Queue]:
    """The longest queues keep their names. The rest show as one, with the worst figures of those that have work."""
    ranked = sorted(queues, key=lambda it: (it.name == OTHER_QUEUES, -it.backlog, it.name))
    named, rest = ranked[:MOST_QUEUES], [it for it in ranked[MOST_QUEUES:] if it.backlog]
    if not rest:
        return named
    _, backlogs, waits, workers = zip(*rest, strict=True)
    return [*named, _Queue(OTHER_QUEUES, sum(backlogs), max(waits), min(workers))]
