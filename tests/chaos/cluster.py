"""Three brokers, PostgreSQL, a scheduler, and two each of writer, projector, API and worker, as real processes."""

import asyncio
import copy
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from attemptlog.base.errors import Unavailable
from attemptlog.launcher import Child, LocalKafka, LocalPostgres, free_port
from attemptlog.launcher.java import find_java
from attemptlog.launcher.kafka_jars import kafka_class_path
from attemptlog.launcher.kafka_probe import brokers_known_to
from attemptlog.launcher.postgres_programs import find_postgres
from attemptlog.log.kafka.connection import admin_client
from attemptlog.testing import Stack
from tests.chaos.machine import Machine

PARTITIONS = 4
BROKERS = 3
JOBS = 3
PATIENCE_SECONDS = 300
_REPLICAS = {"writer": 2, "projector": 2, "api": 2, "scheduler": 1, "worker": 2}
# Frequent snapshots put them in the way of the faults too.
_SETTINGS = {"partitions": PARTITIONS, "replication": BROKERS, "snapshot_every": 20, "kafka_session_timeout": 3}


class ChaosFailure(AssertionError):
    pass


@dataclass(eq=False)
class Replica:
    role: str
    number: int
    port: int = field(default_factory=free_port)
    disk: Path | None = None
    # None while we keep it down.
    child: Child | None = None

    @property
    def name(self):
        return f"{self.role}-{self.number}"

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


class Brokers(LocalKafka):
    """Each node is a host of its own to the packet filter."""

    def __init__(self, folder, machine):
        super().__init__(folder, brokers=BROKERS)
        self._prefixes = {node: machine.as_host(node) for node in self.nodes}

    def ports(self, *nodes):
        return [self._port(listener, node) for node in nodes for listener in ("PLAINTEXT", "CONTROLLER")]

    def known_to(self, node):
        return brokers_known_to(self._port("PLAINTEXT", node), self._cluster_id)

    def _run_java(self, claim, node, *arguments):
        host = copy.copy(self)
        host._java, *host._jvm_options = *self._prefixes[node], self._java, *self._jvm_options
        return LocalKafka._run_java(host, claim, node, *arguments)


class Cluster:
    def __init__(self, machine, kafka, postgres, stack):
        self.machine, self.kafka, self.postgres, self.stack = machine, kafka, postgres, stack
        self.replicas = [Replica(role, number) for role, count in _REPLICAS.items() for number in range(count)]
        # What went wrong without breaking a promise.
        self.mishaps = []
        for writer in self.of_role("writer"):
            writer.disk = machine.new_disk(stack.folder / writer.name)
            shutil.copy(stack.folder / "env", writer.disk)

    def of_role(self, *roles):
        return [replica for replica in self.replicas if replica.role in roles]

    def start(self, replica):
        arguments = ["serve", replica.role, "--port", str(replica.port)]
        if replica.role == "worker":
            arguments = ["worker", "--allow", sys.executable, "--concurrency", str(JOBS), "--grace", "1"]
        env = {"ATTEMPTLOG_URL": self.of_role("api")[replica.number].url}
        env["ATTEMPTLOG_DATA"] = str(replica.disk or self.stack.folder)
        argv = [*self.machine.as_host(replica.name), sys.executable, "-m", "attemptlog", *arguments]
        log = self.stack.folder / f"{replica.name}.log"
        replica.child = Child(argv, log=log, env=self.stack.env | env, name=replica.name, grace=30)

    async def kill(self, replica):
        child, replica.child = replica.child, None
        await asyncio.to_thread(child.kill)

    async def terminate(self, replica):
        child, replica.child = replica.child, None
        if (code := await asyncio.to_thread(child.stop)) != 0:
            self.mishaps.append(f"{replica.name} answered SIGTERM with exit code {code}")

    def end(self):
        for replica in self.replicas:
            if replica.child is not None:
                replica.child.kill()

    async def within(self, seconds, condition):
        """Whether an async condition came true. Meanwhile we restart what exits, as a supervisor would."""
        deadline = time.monotonic() + seconds
        while True:
            for replica in self.replicas:
                if replica.child is not None and (code := replica.child.poll()) is not None:
                    self.mishaps.append(f"{replica.name} exited by itself with {code}: {replica.child.log_tail(1)}")
                    self.start(replica)
            with suppress(Unavailable):
                if await condition():
                    return True
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.25)

    async def until(self, what, condition):
        if not await self.within(PATIENCE_SECONDS, condition):
            answers = {it.name: await self.ask(it, "/readyz") for it in self.replicas if it.role != "worker"}
            problems = {name: answer and answer.text for name, answer in answers.items()}
            raise ChaosFailure(f"waited {PATIENCE_SECONDS} s for {what}; {problems}; {self.mishaps[-3:]}")

    async def ready(self, replicas):
        for replica in replicas:

            async def is_ready(replica=replica):
                return (answer := await self.ask(replica, "/readyz")) is not None and answer.is_success

            await self.until(f"{replica.name} to be ready", is_ready)

    async def ask(self, replica, path):
        with suppress(httpx.TransportError):
            return await asyncio.to_thread(self.stack.http.get, f"{replica.url}{path}", timeout=5)

    async def brokers_in_sync(self):
        await self.until("every broker to be in sync", self._fully_replicated)

    async def _fully_replicated(self):
        # For a moment after its death, the others still list a broker as in sync.
        for node in self.kafka.nodes:
            if await asyncio.to_thread(self.kafka.known_to, node) != BROKERS:
                return False
        async with admin_client(self.stack.settings, "a request for the replicas") as admin:
            topics = await admin.describe_topics()
        partitions = [partition for topic in topics for partition in topic["partitions"]]
        return bool(partitions) and all(len(partition["isr"]) == BROKERS for partition in partitions)


@contextmanager
def started_cluster(folder):
    """The calling thread stays in the cluster's namespaces."""
    # Nothing can be downloaded from within them.
    for fetch in (find_java, kafka_class_path, find_postgres):
        fetch()
    machine = Machine()
    with ExitStack() as servers:
        kafka, postgres = Brokers(folder / "kafka", machine), LocalPostgres(folder / "postgres")
        servers.callback(kafka.stop)
        servers.callback(postgres.stop)
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda server: server.start(), (kafka, postgres)))
        # Under these names the stack leaves its topics and tables for whoever looks into a failure.
        settings = _SETTINGS | {"prefix": "chaos", "database_schema": "chaos"}
        # A frozen projector's locks go as soon as its partitions do.
        database = f"{postgres.url}?idle_in_transaction_session_timeout=3s"
        stack = servers.enter_context(Stack(folder / "services", kafka.bootstrap_servers, database, **settings))
        cluster = Cluster(machine, kafka, postgres, stack)
        servers.callback(cluster.end)
        yield cluster
