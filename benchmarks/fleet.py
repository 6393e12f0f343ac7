"""Many workers in one process. They run the real worker's code for heartbeats and news of stops, and no processes."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from attemptlog import Client
from attemptlog.base.aio import task_group
from attemptlog.client.lease import lease_clock
from attemptlog.client.pace import SECONDS_WITH_NEWS, Pace
from attemptlog.worker.claims import Claim, Executor
from attemptlog.worker.execution_client import ExecutionClient
from attemptlog.worker.heartbeats import Heartbeats
from benchmarks.deployment import Deployment, Queued
from benchmarks.failure import BenchmarkFailed

_STARTING_AT_ONCE = 16
_PATIENCE = 30


@dataclass
class Fleet:
    # Accepted so far.
    heartbeats: int = 0


@asynccontextmanager
async def fleet(deployment: Deployment, tasks: int, per_worker: int, interval: float | None) -> AsyncIterator[Fleet]:
    """As after a while: each worker's tasks are in step, and the workers are spread at random over the interval."""
    queued = await asyncio.to_thread(deployment.queue_tasks, tasks)
    counts, starting = Fleet(), asyncio.Semaphore(_STARTING_AT_ONCE)

    async def start(executor: Executor, attempt: Queued) -> ExecutionClient:
        client = ExecutionClient(executor, Claim(attempt.task, attempt.attempt_id, 1, 1))
        async with starting:
            await client.sign_in()
            if not (answer := await client.start(random.randrange(1000, 4_000_000))).accepted:
                raise BenchmarkFailed(f"a start was refused: {answer.message}")
        return client

    async def beat(worker: Heartbeats, attempt: Queued, client: ExecutionClient, last_sent_at: float) -> None:
        pace = Pace(interval)
        with worker.stops.watching(attempt.attempt_id, 1, pace):
            pace.started(lease_clock(), client.heartbeat_timeout)
            pace.answered(last_sent_at, accepted=True)
            while (answer := (await worker.send_next(client, pace))[1]).accepted:
                counts.heartbeats += 1
        raise BenchmarkFailed(f"a heartbeat was refused: {answer.message}")

    async with AsyncExitStack() as resources, task_group() as group:
        workers = []
        for first in range(0, tasks, per_worker):
            executor = Executor(await resources.enter_async_context(Client.through_api(deployment.stack.settings)))
            await resources.enter_async_context((worker := Heartbeats(executor)).watching())
            own = {it: group.create_task(start(executor, it)) for it in queued[first : first + per_worker]}
            await asyncio.gather(*own.values())
            workers.append((worker, own))
        deadline = lease_clock() + _PATIENCE
        while not all(worker.stops.has_news for worker, _ in workers):
            if lease_clock() > deadline:
                raise BenchmarkFailed(f"some workers got no news of stops within {_PATIENCE} s")
            await asyncio.sleep(0.1)
        beating = []
        for worker, own in workers:
            last_sent_at = lease_clock() - random.uniform(0, interval or SECONDS_WITH_NEWS)
            beating += [
                group.create_task(beat(worker, it, client.result(), last_sent_at)) for it, client in own.items()
            ]
        yield counts
        for each in beating:
            each.cancel()
