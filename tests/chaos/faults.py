"""The faults. Each one breaks something and puts it back."""

import asyncio
import signal
import time
from collections import Counter

from tests.chaos.cluster import PARTITIONS

WRITER_KILLED = "writer killed"
WRITER_STOPPED = "writer stopped gracefully"


class Faults:
    def __init__(self, cluster, load, log, random):
        self._cluster, self._load, self._log, self._random = cluster, load, log, random
        self.kinds = {
            WRITER_KILLED: lambda: self._replace_writer(cluster.kill),
            WRITER_STOPPED: lambda: self._replace_writer(cluster.terminate),
            "writer frozen and woken": self._freeze_writer,
            "projector killed": lambda: self._kill_and_start("projector"),
            "API killed": lambda: self._kill_and_start("api"),
            "broker killed": self._kill_broker,
            "PostgreSQL killed": self._kill_postgres,
            "PostgreSQL restarted": lambda: asyncio.to_thread(cluster.postgres.restart),
        }

    def plan(self, count):
        """Every kind comes once, in a random order, before any comes again."""
        rounds = (self._random.sample(list(self.kinds), len(self.kinds)) for _ in range(count))
        return [kind for kinds in rounds for kind in kinds][:count]

    async def inject(self, kind):
        """Returns the longest silence of any partition, from the fault until all is well again."""
        began = time.monotonic()
        await self.kinds[kind]()
        await self.recovery()
        return self._load.longest_silence(began)

    async def recovery(self):
        await self._cluster.until("every service to be ready", self._cluster.all_ready)
        await self._cluster.until("both writers to have partitions", self._writers_share)
        await self._answers()

    async def _answers(self):
        moment = time.monotonic()

        async def answered():
            return self._load.answered_since(moment)

        await self._cluster.until("every partition to answer", answered)

    async def _writers_share(self):
        return list(Counter((await self._log.owners("writer")).values()).values()) == [PARTITIONS // 2] * 2

    def _pick(self, role):
        return self._random.choice(self._cluster.of_role(role))

    async def _replace_writer(self, end):
        writer = self._pick("writer")
        await end(writer)
        # A supervisor may start the next one at once, or leave the other writer to take over.
        if self._random.random() < 0.5:
            await self._answers()
        self._cluster.start(writer)

    async def _freeze_writer(self):
        """Its partitions answer again only once the group has given up on it, so it wakes as a replaced writer."""
        child = self._pick("writer").child
        child.send_signal(signal.SIGSTOP)
        try:
            await self._answers()
        finally:
            child.send_signal(signal.SIGCONT)

    async def _kill_and_start(self, role):
        replica = self._pick(role)
        await self._cluster.kill(replica)
        self._cluster.start(replica)

    async def _kill_broker(self):
        kafka = self._cluster.kafka
        node = self._random.choice(kafka.nodes)
        await asyncio.to_thread(kafka.kill, node)
        await self._answers()
        await asyncio.to_thread(kafka.start, node)
        await self._cluster.until("the broker to be in sync", self._cluster.fully_replicated)

    async def _kill_postgres(self):
        await asyncio.to_thread(self._cluster.postgres.kill)
        await self._answers()
        await asyncio.to_thread(self._cluster.postgres.start)
