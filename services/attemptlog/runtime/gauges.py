"""Gauges that are read from the log and the tables when scraped, so they show a dead writer and cost nothing idle."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncEngine

from attemptlog.base import clock
from attemptlog.base.aio import cancel
from attemptlog.base.errors import AttemptlogError
from attemptlog.log.gateway import Gateway
from attemptlog.log.interface import Log
from attemptlog.runtime.queue_gauges import queue_gauges
from attemptlog.tables.database import reading
from attemptlog.tables.status import StatusReader
from attemptlog_projections.tables import TABLES

# Within Prometheus's default scrape timeout of 10 s, and beyond the database's own 5 s.
_PATIENCE_SECONDS = 8
# /metrics needs no token, so asking often must not put load on Kafka or the database.
_REUSE_SECONDS = 1


class Gauges:
    def __init__(self, log: Log, engine: AsyncEngine, gateway: Gateway | None) -> None:
        self._status = StatusReader(log, engine, gateway)
        self._engine = engine
        self._gateway = gateway
        self._reading = asyncio.Lock()
        self._read_at = -float(_REUSE_SECONDS)
        self._last: list[Metric] = []

    async def collect(self) -> list[Metric]:
        async with self._reading:
            if time.monotonic() - self._read_at >= _REUSE_SECONDS:
                lag, restarting, queues = await asyncio.gather(
                    _if_answered(self._lag),
                    _if_answered(self._restarting),
                    _if_answered(partial(queue_gauges, self._engine)),
                )
                self._last = [
                    GaugeMetricFamily("attemptlog_log_up", "Whether the log answered", bool(lag)),
                    GaugeMetricFamily("attemptlog_database_up", "Whether the database answered", bool(restarting)),
                    *lag,
                    *restarting,
                    *queues,
                ]
                self._read_at = time.monotonic()
        if self._gateway is None:
            return self._last
        pending = GaugeMetricFamily("attemptlog_pending_commands", "Awaiting a decision here", self._gateway.pending)
        return [*self._last, pending]

    async def _lag(self) -> list[Metric]:
        partitions = (await self._status.read()).partitions
        stalled = GaugeMetricFamily("attemptlog_partition_stalled", "Why it is stalled", labels=["partition", "cause"])
        transactions = GaugeMetricFamily(
            "attemptlog_open_transaction", "Whose transaction holds it up", labels=["partition", "producer"]
        )
        for it in partitions:
            for stall in it.stalls:
                stalled.add_metric([str(it.partition), stall.cause], 1)
                if stall.producer is not None:
                    transactions.add_metric([str(it.partition), stall.producer], 1)
        undecided = {it.partition: it.writer_lag for it in partitions}
        unprojected = {it.partition: it.projector_lag for it in partitions}
        return [
            _by_partition("attemptlog_writer_lag", "Commands that have no decision yet", undecided),
            _by_partition("attemptlog_projector_lag", "Decisions that the tables do not show yet", unprojected),
            stalled,
            transactions,
        ]

    async def _restarting(self) -> list[Metric]:
        live = TABLES.live.c
        query = select(func.count(), func.min(live.state_since)).where(live.state == "restarting")
        async with reading(self._engine) as connection:
            count, since = (await connection.execute(query)).one()
        seconds = 0 if since is None else max(0, (clock.now() - since).total_seconds())
        return [
            GaugeMetricFamily("attemptlog_restarting_tasks", "Cleared tasks whose worker has not stopped yet", count),
            GaugeMetricFamily("attemptlog_restarting_longest_seconds", "How long the oldest has waited", seconds),
        ]


def _by_partition(name: str, documentation: str, values: Mapping[int, int | None]) -> Metric:
    gauge = GaugeMetricFamily(name, documentation, labels=["partition"])
    for partition, value in values.items():
        if value is not None:
            gauge.add_metric([str(partition)], value)
    return gauge


async def _if_answered(read: Callable[[], Awaitable[list[Metric]]]) -> list[Metric]:
    """A value that cannot be read is left out. An old one would look healthy."""
    task = asyncio.ensure_future(read())
    try:
        return await asyncio.wait_for(asyncio.shield(task), _PATIENCE_SECONDS)
    except (AttemptlogError, TimeoutError):
        return []
    finally:
        await cancel([task])
