"""Three brokers, PostgreSQL, and two each of writer, projector and API, as real processes."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import httpx

from attemptlog.base.errors import Unavailable
from attemptlog.launcher import Child, LocalKafka, LocalPostgres, free_port
from attemptlog.log.kafka.connection import admin_client
from attemptlog.testing import Stack

PARTITIONS = 6
BROKERS = 3
PATIENCE_SECONDS = 120


class ChaosFailure(AssertionError):
    pass


@dataclass
class Replica:
    role: str
    port: int
    # None while we keep it down.
    child: Child | None = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


class Cluster:
    def __init__(self, kafka, postgres, stack):
        self.kafka, self.postgres, self.stack = kafka, postgres, stack
        self.replicas = [Replica(role, free_port()) for role in ("writer", "projector", "api") for _ in range(2)]

    def of_role(self, role):
        return [replica for replica in self.replicas if replica.role == role]

    def start(self, replica):
        replica.child = self.stack.serve(replica.role, port=replica.port, wait=False)

    async def kill(self, replica):
        child, replica.child = replica.child, None
        await asyncio.to_thread(child.kill)

    async def terminate(self, replica):
        child, replica.child = replica.child, None
        if (code := await asyncio.to_thread(child.stop)) != 0:
            raise ChaosFailure(child.failure(f"({replica.role}) answered SIGTERM with exit code {code}"))

    async def until(self, what, condition):
        """Waits for an async condition. Meanwhile, no service may exit by itself."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            for replica in self.replicas:
                if replica.child is not None and (code := replica.child.poll()) is not None:
                    raise ChaosFailure(replica.child.failure(f"({replica.role}) exited by itself with code {code}"))
            with suppress(Unavailable):
                if await condition():
                    return
            if time.monotonic() > deadline:
                raise ChaosFailure(f"waited {PATIENCE_SECONDS} s for {what}; {await asyncio.to_thread(self.unready)}")
            await asyncio.sleep(0.15)

    async def all_ready(self):
        return not await asyncio.to_thread(self.unready)

    def unready(self):
        problems = {}
        for replica in self.replicas:
            try:
                response = self.stack.http.get(f"{replica.url}/readyz", timeout=5)
                if not response.is_success:
                    problems[f"{replica.role}:{replica.port}"] = response.text
            except httpx.TransportError as error:
                problems[f"{replica.role}:{replica.port}"] = repr(error)
        return problems

    async def fully_replicated(self):
        async with admin_client(self.stack.settings, "a request for the replicas") as admin:
            topics = await admin.describe_topics()
        partitions = [partition for topic in topics for partition in topic["partitions"]]
        return bool(partitions) and all(len(partition["isr"]) == BROKERS for partition in partitions)


@contextmanager
def started_cluster(folder):
    with ExitStack() as servers:
        kafka, postgres = LocalKafka(folder / "kafka", brokers=BROKERS), LocalPostgres(folder / "postgres")
        servers.callback(kafka.stop)
        servers.callback(postgres.stop)
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda server: server.start(), (kafka, postgres)))
        # Frequent snapshots put them in the way of the faults too.
        settings = {"partitions": PARTITIONS, "replication": BROKERS, "snapshot_every": 200}
        stack = servers.enter_context(Stack(folder / "services", kafka.bootstrap_servers, postgres.url, **settings))
        cluster = Cluster(kafka, postgres, stack)
        for replica in cluster.replicas:
            cluster.start(replica)
        yield cluster
