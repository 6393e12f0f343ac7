"""The faults. Each one breaks something, puts it back, and returns whether it was seen to take effect."""

import asyncio
import re
import signal
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial

from tests.chaos.cluster import BROKERS, PARTITIONS
from tests.chaos.jobs import HEARTBEAT_TIMEOUT

# How long a fault lasts at most, if what it waits for is held up by another.
_HOLD_SECONDS = 12
_DISK_FAILING = re.compile(r"^attemptlog_writer_disk_failing\S* 1", re.MULTILINE)


class Faults:
    def __init__(self, cluster, load, jobs, log, random):
        self._cluster, self._load, self._jobs, self._log, self._random = cluster, load, jobs, log, random
        self._victims = set()
        machine, cut = cluster.machine, not cluster.machine.no_partitions
        # Faults on different lines may overlap. No two of one line do, so one writer and two brokers are left.
        lines = [
            {
                "writer killed": partial(self._replace, "writer", cluster.kill),
                "writer frozen and woken": partial(self._depose_writer, _frozen),
                "writer cut off": cut and partial(self._depose_writer, self._cut_from_brokers),
                "writer's disk full": machine.can_fill_disks and self._fill_disk,
            },
            {"writer stopped gracefully": partial(self._replace, "writer", cluster.terminate)},
            {"broker killed": self._kill_broker, "broker cut off": cut and self._cut_broker},
            {
                "projector killed": partial(self._replace, "projector", cluster.kill),
                "projector frozen and woken": self._freeze_projector,
                "PostgreSQL killed": partial(self._bounce_postgres, cluster.postgres.kill, cluster.postgres.start),
                "PostgreSQL restarted": partial(self._bounce_postgres, cluster.postgres.restart),
            },
            {"API killed": partial(self._replace, "api", cluster.kill), "API cut off": cut and self._cut_api},
            {
                "worker killed": self._kill_worker,
                "worker frozen and woken": partial(self._silence_worker, _frozen),
                "worker cut off": cut and partial(self._silence_worker, self._cut_from_apis),
            },
        ]
        self._lines = [[kind for kind, fault in line.items() if fault] for line in lines]
        self.kinds = {kind: fault for line in lines for kind, fault in line.items() if fault}

    def plan(self, count, overlapping):
        """Rounds of faults that come together. Every kind comes once before any comes again."""
        while count:
            rounds = [[] for _ in range(max(map(len, self._lines)))]
            for line in self._lines:
                for kind, together in zip(line, self._random.sample(rounds, len(line)), strict=True):
                    together.append(kind)
            for together in rounds if overlapping else [[kind] for it in rounds for kind in it]:
                if together := together[:count]:
                    count -= len(together)
                    yield together

    async def prepare(self, kinds):
        """A broker is slow to come back, so other faults go on meanwhile. Only the next broker's must wait."""
        if any(kind.startswith("broker") for kind in kinds):
            await self._cluster.brokers_in_sync()
        # The last round may have stopped every job, and a worker without one has nothing to get wrong.
        if any(kind.startswith("worker") for kind in kinds):
            workers = self._cluster.of_role("worker")
            await self._cluster.until("a job to run", _as_async(lambda: any(map(self._jobs.running_under, workers))))

    async def inject(self, kind):
        await asyncio.sleep(self._random.uniform(0, 1))
        return await self.kinds[kind]()

    async def recovery(self):
        self._victims.clear()
        await self._cluster.ready(self._cluster.of_role("writer", "projector", "api", "scheduler"))
        await self._cluster.until("both writers to have partitions", self._writers_share)
        await self._cluster.until("every partition to answer", self._answers())

    def _answers(self):
        moment = time.monotonic()
        return _as_async(lambda: self._load.answered_since(moment))

    async def _writers_share(self):
        return list(Counter((await self._log.owners("writer")).values()).values()) == [PARTITIONS // 2] * 2

    def _pick(self, role):
        victim = self._random.choice([it for it in self._cluster.of_role(role) if it not in self._victims])
        self._victims.add(victim)
        return victim

    def _cut_from_brokers(self, replica):
        kafka = self._cluster.kafka
        return self._cluster.machine.partition((replica.name, kafka.ports(*kafka.nodes)))

    def _cut_from_apis(self, replica):
        return self._cluster.machine.partition((replica.name, [api.port for api in self._cluster.of_role("api")]))

    async def _replace(self, role, end):
        replica = self._pick(role)
        await end(replica)
        # A supervisor may start the next writer at once, or leave the other to take over.
        if role == "writer" and self._random.random() < 0.5:
            await self._cluster.within(_HOLD_SECONDS / 2, self._answers())
        self._cluster.start(replica)
        return True

    async def _depose_writer(self, silenced):
        """Its partitions answer again only once the group has given up on it, so it returns as a replaced writer."""
        with silenced(self._pick("writer")) as took_effect:
            await self._cluster.until("the other writer to take over", self._answers())
            return bool(took_effect())

    async def _fill_disk(self):
        writer = self._pick("writer")
        child = writer.child
        with self._cluster.machine.full_disk(writer.disk, child.pid) as top_up:

            async def felt():
                top_up()
                metrics = await self._cluster.ask(writer, "/metrics")
                return writer.child is not child or (metrics is not None and _DISK_FAILING.search(metrics.text))

            took_effect = await self._cluster.within(_HOLD_SECONDS, felt)
            await asyncio.sleep(self._random.uniform(0, 1))
        return took_effect

    async def _kill_broker(self):
        kafka = self._cluster.kafka
        node = self._random.choice(kafka.nodes)
        await asyncio.to_thread(kafka.kill, node)
        # Until its session has run out it cannot register again, so its partitions fail over even if it starts now.
        await asyncio.to_thread(kafka.start, node, wait=False)
        return True

    async def _cut_broker(self):
        """From the other brokers, until they have replaced it. Half the time, clients can still reach it."""
        kafka = self._cluster.kafka
        node, *others = self._random.sample(kafka.nodes, BROKERS)
        callers = self._random.choice([others, [None]])
        links = [(node, kafka.ports(*others)), *((caller, kafka.ports(node)) for caller in callers)]

        async def replaced():
            return await asyncio.to_thread(kafka.known_to, others[0]) == BROKERS - 1

        with self._cluster.machine.partition(*links):
            return await self._cluster.within(_HOLD_SECONDS, replaced)

    async def _cut_api(self):
        with self._cut_from_brokers(self._pick("api")) as dropped:
            await asyncio.sleep(self._random.uniform(1, 3))
            return dropped() > 0

    async def _freeze_projector(self):
        async def replaced():
            return len(set((await self._log.owners("projector")).values())) == 1

        with _frozen(self._pick("projector")):
            return await self._cluster.within(_HOLD_SECONDS, replaced)

    async def _bounce_postgres(self, *steps):
        for step in steps:
            await asyncio.to_thread(step)
        return True

    async def _busiest_worker(self):
        """With the jobs that it runs."""
        workers = self._random.sample(self._cluster.of_role("worker"), 2)
        await self._cluster.within(HEARTBEAT_TIMEOUT, _as_async(lambda: any(map(self._jobs.running_under, workers))))
        return max(((it, self._jobs.running_under(it)) for it in workers), key=lambda pair: len(pair[1]))

    async def _kill_worker(self):
        worker, held = await self._busiest_worker()
        await self._cluster.kill(worker)
        self._cluster.start(worker)
        return bool(held)

    async def _silence_worker(self, silenced):
        """Until the other has been given one of its jobs, which is when two attempts could overlap."""
        (worker, held), earlier = await self._busiest_worker(), self._jobs.latest()
        with silenced(worker):
            replaced = _as_async(lambda: held.keys() & self._jobs.started_since(earlier))
            return bool(held) and await self._cluster.within(_HOLD_SECONDS + HEARTBEAT_TIMEOUT, replaced)


@contextmanager
def _frozen(replica):
    child = replica.child
    child.send_signal(signal.SIGSTOP)
    try:
        yield lambda: True
    finally:
        child.send_signal(signal.SIGCONT)


def _as_async(condition):
    async def ask():
        return condition()

    return ask
